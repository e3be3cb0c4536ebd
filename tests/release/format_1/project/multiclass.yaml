model:
  - {type: Conv2d, out_channels: 2, kernel_size: 3, padding: 1}
  - BatchNorm2d
  - ReLU
  - {type: MaxPool2d, kernel_size: 2}
  - Flatten
  - {type: Dropout, p: 0.2}
  - {type: Linear, out_features: 3}
data:
  train: pictures.npz
  val: pictures-val.npz
  transforms: [{type: Normalize, mean: 0.5, std: 0.25}]
  augment: [RandomHorizontalFlip, {type: RandomCrop, size: 6, padding: 1}]
optimizer: {type: AdamW, lr: 0.05, groups: [{match: "*.bias", weight_decay: 0}]}
schedule: {type: CosineAnnealingLR, warmup_steps: 2}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
