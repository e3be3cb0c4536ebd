# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Linear, out_features: 4, bias: true}
  - {type: ReLU, inplace: false}
  - {type: Linear, out_features: 3, bias: true}
data:
  train: /project/probabilities.npz
  val: 0.2
  transforms: []
  augment: []
loss: {type: CrossEntropyLoss, weight: null, ignore_index: -100, reduction: mean, label_smoothing: 0.0}
optimizer:
  type: Adam
  lr: 0.05
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.0
  amsgrad: false
  maximize: false
  groups: null
schedule: null
metrics: [accuracy]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
