# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Flatten, start_dim: 1, end_dim: -1}
  - {type: Linear, out_features: 2, bias: true}
  - {type: Linear, out_features: 36, bias: true}
  - type: Unflatten
    dim: 1
    unflattened_size: [1, 6, 6]
data:
  train: /project/pictures.npz
  val: /project/pictures-val.npz
  transforms: []
  augment: []
loss: {type: ReconstructionLoss, reduction: mean}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: null
metrics: [mae]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
