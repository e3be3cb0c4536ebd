import trainkit.nn.functional as F
from trainkit import nn

MIDDLE = 0.5


def centered(image):
    return image - MIDDLE


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.hidden, self.out = nn.Linear(64, width), nn.Linear(width, 3)
        self.squash, self.steps = lambda x: F.relu(x) + x / 8, 0

    def forward(self, x):
        self.steps += self.training
        return self.out(self.squash(self.hidden(x.flatten(1))))
