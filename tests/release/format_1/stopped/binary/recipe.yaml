# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Linear, out_features: 4, bias: true}
  - {type: ReLU, inplace: false}
  - {type: Linear, out_features: 1, bias: true}
data:
  train: /project/binary.npz
  val: 0.2
  transforms: []
  augment: []
loss: {type: BCEWithLogitsLoss, weight: null, reduction: mean, pos_weight: null}
optimizer: {type: RMSprop, lr: 0.02, alpha: 0.99, eps: 1.0e-08, weight_decay: 0.0, momentum: 0.0, centered: false, maximize: false,
  groups: null}
schedule: null
metrics: [accuracy]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
