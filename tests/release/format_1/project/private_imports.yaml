model: private_code.py:Net
data: {train: pictures.npz, val: pictures-val.npz, transforms: [private_code.py:centred], augment: [private_code.py:Mirror]}
loss: private_code.py:Doubled
metrics: [accuracy, private_code.py:hit_rate, private_code.py:first_score]
callbacks: [private_code.py:CountSteps]
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
fit: {epochs: 3, batch_size: 8}
checkpoint: {keep: null}
