model: [{type: Linear, out_features: 4}, ReLU, {type: Linear, out_features: 2}]
data: {train: regression.npz, val: 0.2}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
schedule: OneCycleLR
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
