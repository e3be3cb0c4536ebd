model: [{type: Linear, out_features: 4}, ReLU, {type: Linear, out_features: 3}]
data: {train: plants.csv, val: 0.2}
loss: {type: CrossEntropyLoss, weight: balanced}
metrics: [accuracy, f1, balanced_accuracy]
optimizer: {type: Adam, lr: 0.05}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
