# Squeezes each 28 x 28 picture into 32 numbers, and draws it again from them.
model:
  layers:
    - {type: Conv2d, out_channels: 16, kernel_size: 4, stride: 2, padding: 1}
    - ReLU
    - {type: Conv2d, out_channels: 32, kernel_size: 4, stride: 2, padding: 1}
    - ReLU
    - Flatten
    - {type: Linear, out_features: 32}
    - {type: Linear, out_features: 1568}
    - ReLU
    - {type: Unflatten, dim: 1, unflattened_size: [32, 7, 7]}
    - {type: ConvTranspose2d, out_channels: 16, kernel_size: 4, stride: 2, padding: 1}
    - ReLU
    - {type: ConvTranspose2d, out_channels: 1, kernel_size: 4, stride: 2, padding: 1}
    - Sigmoid
data:
  train: fashion-mnist-mini:train
  val: fashion-mnist-mini:test
loss: ReconstructionLoss  # the input is the target, and the labels go unused
optimizer: {type: Adam, lr: 3e-3}
fit: {epochs: 5, batch_size: 32}
