# A step of one's own, from mixup.py, and a moving average of the weights.
model:
  layers:
    - type: Sequential
      repeat: 2
      layers:
        - {type: Conv2d, out_channels: 32, kernel_size: 3, padding: 1}
        - BatchNorm2d
        - ReLU
        - {type: MaxPool2d, kernel_size: 2}
    - Flatten
    - {type: Linear, out_features: 10}
data:
  train: fashion-mnist-mini:train
  val: fashion-mnist-mini:test
step: mixup.py:step
metrics: [accuracy]
optimizer: {type: AdamW, lr: 2e-3}
callbacks: [{type: EMA, decay: 0.99}]
fit: {epochs: 5, batch_size: 64}
