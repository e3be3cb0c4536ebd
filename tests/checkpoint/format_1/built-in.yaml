model:
  layers:
    - {type: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
    - {type: Residual, layers: [{type: Conv2d, out_channels: 4, kernel_size: 1}, BatchNorm2d, ReLU]}
    - {type: MaxPool2d, kernel_size: 2}
    - Flatten
    - {type: Dropout, p: 0.2}
    - {type: Linear, out_features: 3}
data:
  train: train.npz
  val: 0.2
  transforms: [{type: Normalize, mean: 0.5, std: 0.25}]
  augment: [RandomHorizontalFlip, {type: RandomCrop, size: 8, padding: 1}]
loss: {type: CrossEntropyLoss, weight: balanced}
optimizer: {type: AdamW, lr: 0.01, groups: [{match: "5.*", lr: 0.02}]}
schedule: {type: OneCycleLR, warmup_steps: 2}
metrics: [accuracy, f1]
callbacks: [EarlyStopping]
fit: {epochs: 3, batch_size: 12}
