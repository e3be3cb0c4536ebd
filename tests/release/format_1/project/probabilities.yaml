model: [{type: Linear, out_features: 4}, ReLU, {type: Linear, out_features: 3}]
data: {train: probabilities.npz, val: 0.2}
optimizer: {type: Adam, lr: 0.05}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
