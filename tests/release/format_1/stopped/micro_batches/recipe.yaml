# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Conv2d, out_channels: 2, kernel_size: 3, stride: 1, padding: 1, dilation: 1, groups: 1, bias: true, padding_mode: zeros}
  - {type: BatchNorm2d, eps: 1.0e-05, momentum: 0.1, affine: true, track_running_stats: true}
  - {type: ReLU, inplace: false}
  - {type: MaxPool2d, kernel_size: 2, stride: null, padding: 0, dilation: 1, return_indices: false, ceil_mode: false}
  - {type: Flatten, start_dim: 1, end_dim: -1}
  - {type: Dropout, p: 0.2, inplace: false}
  - {type: Linear, out_features: 3, bias: true}
data:
  train: /project/pictures.npz
  val: /project/pictures-val.npz
  transforms: []
  augment: []
loss:
  type: CrossEntropyLoss
  weight: [1, 2, 0.5]
  ignore_index: -100
  reduction: mean
  label_smoothing: 0.1
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: null
metrics: [accuracy]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: 3, clip_grad_norm: 0.5, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
