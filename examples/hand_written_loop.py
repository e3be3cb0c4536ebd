"""A training loop written out, as in PyTorch."""

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import optim

tk.manual_seed(0)
pixels, labels = tk.data.load("fashion-mnist-mini:train").arrays
x, y = tk.tensor(pixels) / 255, tk.tensor(labels)

model = tk.models.LeNet()
optimizer = optim.Adam(model.parameters(), lr=3e-3)
for epoch in range(5):
    for batch in tk.randperm(len(x)).split(64):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x[batch]), y[batch])
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch + 1}: the last batch's loss is {loss.item():.3f}")

pixels, labels = tk.data.load("fashion-mnist-mini:test").arrays
with tk.no_grad():
    predicted = model.eval()(tk.tensor(pixels) / 255).argmax(1)
print(f"accuracy {(predicted == tk.tensor(labels)).float().mean():.3f}")
