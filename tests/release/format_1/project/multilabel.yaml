model: [{type: Linear, out_features: 4}, ReLU, {type: Linear, out_features: 3}]
data: {train: multilabel.npz, val: 0.2}
optimizer: {type: Adam, lr: 0.05}
schedule: {type: StepLR, step_size: 1, gamma: 0.5}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
