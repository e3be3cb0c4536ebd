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
  train: /project/classes.npz
  val: 0.2
  transforms: []
  augment: []
loss: {type: CrossEntropyLoss, weight: null, ignore_index: -100, reduction: mean, label_smoothing: 0.0}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: null
metrics: [accuracy]
precision: {policy: bfloat16, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
