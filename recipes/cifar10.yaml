# CIFAR-10 for under 0.15 PFLOP, with the methods of Keller Jordan's airbench: see docs/fast-training.md.
# Give the data's place with data.train=... data.val=...
seed: 0
model:
  init: identity
  layers:
    - PatchWhitening
    - GELU

    # The pools overlap, so they leave out no edge of the odd sides 31, 15 and 7.
    - {type: Conv2d, out_channels: 48, kernel_size: 3, padding: 1, bias: false}
    - {type: MaxPool2d, kernel_size: 3, stride: 2}
    - {type: BatchNorm2d, momentum: 0.2}
    - GELU
    - {type: Conv2d, out_channels: 48, kernel_size: 3, padding: 1, bias: false}
    - {type: BatchNorm2d, momentum: 0.2}
    - GELU

    - {type: Conv2d, out_channels: 128, kernel_size: 3, padding: 1, bias: false}
    - {type: MaxPool2d, kernel_size: 3, stride: 2}
    - {type: BatchNorm2d, momentum: 0.2}
    - GELU
    - {type: Conv2d, out_channels: 128, kernel_size: 3, padding: 1, bias: false}
    - {type: BatchNorm2d, momentum: 0.2}
    - GELU

    - {type: Conv2d, out_channels: 256, kernel_size: 3, padding: 1, bias: false}
    - {type: MaxPool2d, kernel_size: 3, stride: 2}
    - {type: BatchNorm2d, momentum: 0.2}
    - GELU
    - {type: Conv2d, out_channels: 256, kernel_size: 3, padding: 1, bias: false}
    - {type: BatchNorm2d, momentum: 0.2}
    - GELU

    - {type: AdaptiveMaxPool2d, output_size: 1}
    - Flatten
    - {type: Linear, out_features: 10}
data:
  train: cifar10/train  # a subfolder for each class
  val: cifar10/test
  transforms: [{type: Normalize, mean: 0.47, std: 0.25}]
  augment: [{type: RandomCrop, size: 32, padding: 2, padding_mode: reflect}, AlternatingFlip]
  views: mirror
loss: {type: CrossEntropyLoss, label_smoothing: 0.2}
optimizer:
  type: Muon
  lr: 0.08
  momentum: 0.7
  ns_steps: 3
  weight_decay: 0
  orthogonalize: filters
  normalize_filters: true
  adamw_lr_ratio: 0.04
  groups: [{match: "*.bias", adamw_lr_ratio: 0.25}]
schedule: {type: OneCycleLR, pct_start: 0.05, div_factor: 5, anneal_strategy: linear, cycle_momentum: false}
fit: {epochs: 9, batch_size: 250}
