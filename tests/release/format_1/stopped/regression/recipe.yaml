# This run's recipe, with every default filled in.
seed: 0
model:
  type: Sequential
  weights: null
  trainable: ['*']
  layers:
  - {type: Linear, out_features: 4, bias: true}
  - {type: ReLU, inplace: false}
  - {type: Linear, out_features: 2, bias: true}
data:
  train: /project/regression.npz
  val: 0.2
  transforms: []
  augment: []
loss: {type: MSELoss, reduction: mean}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: {type: OneCycleLR, max_lr: null, total_steps: null, epochs: null, steps_per_epoch: null, pct_start: 0.3, anneal_strategy: cos,
  cycle_momentum: true, base_momentum: 0.85, max_momentum: 0.95, div_factor: 25.0, final_div_factor: 10000.0, three_phase: false,
  interval: step, warmup_steps: 0, monitor: null}
metrics: [mae]
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks: []
