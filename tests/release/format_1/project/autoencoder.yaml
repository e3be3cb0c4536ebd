model:
  - Flatten
  - {type: Linear, out_features: 2}
  - {type: Linear, out_features: 36}
  - {type: Unflatten, dim: 1, unflattened_size: [1, 6, 6]}
data: {train: pictures.npz, val: pictures-val.npz}
loss: ReconstructionLoss
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
