# AlexNet with the settings of Krizhevsky, Sutskever and Hinton (2012). It has not been trained to the end;
# docs/images.md lists how it differs from the paper. Give the data's place with data.train=... data.val=...
seed: 0
model: {type: AlexNet, variant: paper, dropout: 0.5}
data:
  train: imagenet/train  # a subfolder for each class
  val: imagenet/val
  transforms:
    - {type: Resize, size: 256}
    - {type: CenterCrop, size: 224}
    # The paper subtracts the mean from pixels of 0 to 255, and its initial weights suit that scale.
    - {type: Normalize, mean: [0.485, 0.456, 0.406], std: 0.00392157}
  augment: [{type: RandomCrop, size: 224}, RandomHorizontalFlip, {type: ColorNoise, std: 0.1}]
  views: ten_crop  # validation then takes ten times as long; data.views=none turns it off
optimizer: {type: SGD, lr: 0.01, momentum: 0.9, weight_decay: 5e-4}
# The paper divides the rate by 10 by hand, three times, when the validation error stops falling.
schedule: {type: ReduceLROnPlateau, monitor: val_accuracy, mode: max, factor: 0.1, patience: 3, min_lr: 1e-5}
metrics: [accuracy, top5_accuracy]
fit: {epochs: 90, batch_size: 128}
checkpoint: {every_minutes: 30, monitor: val_accuracy}
