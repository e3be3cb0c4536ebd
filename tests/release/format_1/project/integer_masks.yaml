model: [{type: Conv2d, out_channels: 1, kernel_size: 3, padding: 1}]
data: {train: integer-masks.npz, val: 0.2}
optimizer: {type: Adam, lr: 0.05}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
