# The small AlexNet of demo.yaml on all 60,000 pictures of Fashion-MNIST.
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
  train: fashion-mnist:train
  val: fashion-mnist:test
  transforms: [{type: Normalize, mean: 0.286, std: 0.353}]
  augment: [RandomHorizontalFlip]
optimizer: {type: AdamW, lr: 3e-3, weight_decay: 0.05}
schedule: OneCycleLR
fit: {epochs: 10, batch_size: 128}
