# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Flatten, start_dim: 1, end_dim: -1}
  - {type: Linear, out_features: 3, bias: true}
data:
  train: /project/pictures.npz
  val: /project/pictures-val.npz
  transforms: []
  augment: []
loss: null
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: null
metrics: [accuracy]
precision: {policy: float32, loss_scale: auto}
step: /project/blending.py:step
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
