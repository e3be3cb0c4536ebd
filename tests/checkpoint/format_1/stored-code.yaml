model: {type: "net.py:Net", width: 4}
data: {train: train.npz, val: 0.2, transforms: ["net.py:centered"]}
optimizer: {type: SGD, lr: 0.05, momentum: 0.9}
schedule: {type: StepLR, step_size: 1, gamma: 0.5}
fit: {epochs: 3, batch_size: 12}
