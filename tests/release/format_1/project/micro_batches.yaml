model:
  - {type: Conv2d, out_channels: 2, kernel_size: 3, padding: 1}
  - BatchNorm2d
  - ReLU
  - {type: MaxPool2d, kernel_size: 2}
  - Flatten
  - {type: Dropout, p: 0.2}
  - {type: Linear, out_features: 3}
data: {train: pictures.npz, val: pictures-val.npz}
loss: {type: CrossEntropyLoss, weight: [1, 2, 0.5], label_smoothing: 0.1}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
fit: {epochs: 3, batch_size: 8, micro_batch_size: 3, clip_grad_norm: 0.5}
checkpoint: {keep: null}
