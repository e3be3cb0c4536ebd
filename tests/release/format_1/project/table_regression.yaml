model: [{type: Linear, out_features: 4}, ReLU, {type: Linear, out_features: 1}]
data: {train: rents.csv, val: rents-val.csv, target: rent}
metrics: [mae, rmse, r2]
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
schedule: {type: ReduceLROnPlateau, patience: 0, threshold: 0.9}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
