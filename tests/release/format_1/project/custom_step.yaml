model: [Flatten, {type: Linear, out_features: 3}]
data: {train: pictures.npz, val: pictures-val.npz}
step: blending.py:step
metrics: [accuracy]
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
