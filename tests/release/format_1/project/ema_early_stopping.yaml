model:
  - {type: Conv2d, out_channels: 2, kernel_size: 3, padding: 1}
  - BatchNorm2d
  - ReLU
  - {type: MaxPool2d, kernel_size: 2}
  - Flatten
  - {type: Dropout, p: 0.2}
  - {type: Linear, out_features: 3}
data: {train: pictures.npz, val: pictures-val.npz}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
# No epoch gains that much, so the run ends after its fourth, with the count half done at the stop.
callbacks:
  - {type: EMA, decay: 0.7}
  - {type: EarlyStopping, min_delta: 10, patience: 3, restore_best_weights: true}
fit: {epochs: 8, batch_size: 8}
checkpoint: {keep: null}
