# This run's recipe, with every default filled in.
seed: 7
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
  train: /project/photos
  val: 0.2
  transforms:
  - {type: Resize, size: 8, interpolation: bilinear, max_size: null, antialias: true}
  - {type: CenterCrop, size: 6}
  - {type: Normalize, mean: 0.4, std: 0.25}
  augment:
  - type: RandomResizedCrop
    size: 6
    scale: [0.5, 1]
    ratio: [0.75, 1.3333333333333333]
    interpolation: bilinear
    antialias: true
  - {type: RandomHorizontalFlip, p: 0.5}
  - {type: RandomVerticalFlip, p: 0.5}
  - {type: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.05}
  image_mode: null
  skip_damaged: false
  cache_mb: 1024
loss: {type: CrossEntropyLoss, weight: null, ignore_index: -100, reduction: mean, label_smoothing: 0.0}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: null
metrics: [accuracy]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
