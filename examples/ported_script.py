"""A script in PyTorch's usual idiom. With `torch` for `trainkit` in the imports, it runs under PyTorch too."""

import argparse

import numpy as np

import trainkit as torch
import trainkit.nn as nn
import trainkit.nn.functional as F
import trainkit.optim as optim
from trainkit.optim.lr_scheduler import StepLR
from trainkit.utils.data import DataLoader, TensorDataset, random_split


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 16, 3, 1)
        self.drop = nn.Dropout2d(0.1)
        self.head = nn.Linear(16 * 2 * 2, 4)

    def forward(self, x):
        x = self.drop(F.max_pool2d(F.relu(self.conv(x)), 5))
        return F.log_softmax(self.head(torch.flatten(x, 1)), dim=1)


def strokes(count):
    """Noisy pictures of a stroke, whose direction is the class."""
    random = np.random.default_rng(0)
    pictures, labels = random.normal(0, 0.4, (count, 1, 12, 12)), random.integers(0, 4, count)
    for picture, label in zip(pictures, labels, strict=True):
        down, across = np.outer([(0, 1), (1, 0), (1, 1), (1, -1)][label], np.arange(-3, 4))
        picture[0, random.integers(3, 9) + down, random.integers(3, 9) + across] += 1.5
    return TensorDataset(torch.from_numpy(pictures).float(), torch.LongTensor(labels))


def train(model, loader, optimizer, device):
    model.train()
    for data, target in loader:
        data, target = data.to(device), target.to(device, non_blocking=True)
        optimizer.zero_grad()
        F.nll_loss(model(data), target).backward()
        optimizer.step()


def evaluate(model, loader, device):
    model.eval()
    loss = correct = 0
    with torch.no_grad():
        for data, target in loader:
            output = model(data.to(device))
            loss += F.nll_loss(output, target.to(device), reduction="sum").item()
            pred = output.argmax(dim=1, keepdim=True).cpu()
            correct += pred.eq(target.view_as(pred)).sum().item()
    return loss / len(loader.dataset), correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    train_set, test_set = random_split(strokes(2000), [0.8, 0.2])
    train_loader = DataLoader(train_set, batch_size=32, shuffle=True, pin_memory=device.type == "cuda")
    test_loader = DataLoader(test_set, batch_size=128)

    model = Net().to(device)
    optimizer = optim.Adadelta(model.parameters(), lr=1.0)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.7)
    for epoch in range(1, args.epochs + 1):
        train(model, train_loader, optimizer, device)
        loss, _ = evaluate(model, test_loader, device)
        print(f"epoch {epoch}: {len(train_loader)} batches at rate {scheduler.get_last_lr()[0]:.3f}, loss {loss:.3f}")
        scheduler.step()

    torch.save(model.state_dict(), "strokes.pt")
    restored = Net().to(device)
    restored.load_state_dict(torch.load("strokes.pt", map_location=device, weights_only=True))
    print(f"accuracy {evaluate(restored, test_loader, device)[1]:.3f}")


if __name__ == "__main__":
    main()
