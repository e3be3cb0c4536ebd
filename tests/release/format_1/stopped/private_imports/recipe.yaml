# This run's recipe, with every default filled in.
seed: 0
model:
  type: /project/private_code.py:Net
  weights: null
  trainable: ['*']
data:
  train: /project/pictures.npz
  val: /project/pictures-val.npz
  transforms:
  - {type: '/project/private_code.py:centred'}
  augment:
  - {type: '/project/private_code.py:Mirror'}
loss: {type: '/project/private_code.py:Doubled'}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9, dampening: 0.0, weight_decay: 0.0, nesterov: false, maximize: false, groups: null}
schedule: null
metrics:
- accuracy
- {type: '/project/private_code.py:hit_rate'}
- {type: '/project/private_code.py:first_score'}
precision: {policy: float32, loss_scale: auto}
step: null
fit: {epochs: 3, batch_size: 8, micro_batch_size: null, clip_grad_norm: null, shuffle: true, deterministic: true}
checkpoint: {every_steps: null, every_minutes: null, keep: null, monitor: null, mode: null}
callbacks:
- {type: '/project/private_code.py:CountSteps'}
