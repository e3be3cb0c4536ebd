# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Conv2d, out_channels: 1, kernel_size: 3, stride: 1, padding: 1, dilation: 1, groups: 1, bias: true, padding_mode: zeros}
data:
  train: /project/integer-masks.npz
  val: 0.2
  transforms: []
  augment: []
loss: {type: BCEWithLogitsLoss, weight: null, reduction: mean, pos_weight: null}
optimizer:
  type: Adam
  lr: 0.05
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.0
  amsgrad: false
  maximize: false
  groups: null
schedule: null
metrics: [accuracy]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
