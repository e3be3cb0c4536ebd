seed: 7
model:
  - {type: Conv2d, out_channels: 2, kernel_size: 3, padding: 1}
  - BatchNorm2d
  - ReLU
  - {type: MaxPool2d, kernel_size: 2}
  - Flatten
  - {type: Dropout, p: 0.2}
  - {type: Linear, out_features: 3}
data:
  train: photos
  val: 0.2
  transforms: [{type: Resize, size: 8}, {type: CenterCrop, size: 6}, {type: Normalize, mean: 0.4, std: 0.25}]
  augment:
    - {type: RandomResizedCrop, size: 6, scale: [0.5, 1]}
    - RandomHorizontalFlip
    - RandomVerticalFlip
    - {type: ColorJitter, brightness: 0.2, contrast: 0.2, saturation: 0.2, hue: 0.05}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
