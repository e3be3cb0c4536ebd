model: [{type: Linear, out_features: 4}, ReLU, {type: Linear, out_features: 1}]
data: {train: binary.npz, val: 0.2}
optimizer: {type: RMSprop, lr: 0.02}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
