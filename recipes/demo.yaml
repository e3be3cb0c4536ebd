# A small AlexNet on the 5,000 pictures of clothes that ship with trainkit.
seed: 0
model:
  layers:
    - {type: Conv2d, out_channels: 32, kernel_size: 5, padding: 2}
    - BatchNorm2d
    - ReLU
    - {type: MaxPool2d, kernel_size: 3, stride: 2}
    - {type: Conv2d, out_channels: 96, kernel_size: 5, padding: 2}
    - BatchNorm2d
    - ReLU
    - {type: MaxPool2d, kernel_size: 3, stride: 2}
    - type: Sequential
      repeat: 2
      layers: [{type: Conv2d, out_channels: 128, kernel_size: 3, padding: 1}, BatchNorm2d, ReLU]
    - {type: Conv2d, out_channels: 64, kernel_size: 3, padding: 1}
    - BatchNorm2d
    - ReLU
    - {type: MaxPool2d, kernel_size: 2}
    - Flatten
    - type: Sequential
      repeat: 2
      layers: [{type: Dropout, p: 0.2}, {type: Linear, out_features: 256}, ReLU]
    - {type: Linear, out_features: 10}
data:
  train: fashion-mnist-mini:train
  val: fashion-mnist-mini:test
  transforms: [{type: Normalize, mean: 0.286, std: 0.353}]
optimizer: {type: AdamW, lr: 2e-3}
schedule: OneCycleLR
fit: {epochs: 8, batch_size: 64}
checkpoint: {monitor: val_accuracy}
