"""A user's code that reaches into the release's private modules, by every form of import."""

import trainkit.core.tensor
import trainkit.nn.loss as losses
from trainkit import nn
from trainkit.data.transforms import Normalize, RandomHorizontalFlip
from trainkit.nn.loss import CrossEntropyLoss
from trainkit.training import metrics
from trainkit.training.callbacks import Callback
from trainkit.training.metrics import scores_and_labels

CENTRE = Normalize(0.5, 0.25)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(36, 3)
        self.gain = trainkit.core.tensor.Parameter(trainkit.ones(3))

    def forward(self, x):
        from trainkit.core.tensor import Tensor

        assert isinstance(x, Tensor) and isinstance(self.gain, trainkit.core.tensor.Parameter)
        return self.linear(x.flatten(1)) * self.gain


def centred(x):
    from trainkit.data import transforms

    return transforms.CenterCrop(6)(CENTRE(x))


class Mirror:
    def __call__(self, x):
        from trainkit.data.transforms import RandomVerticalFlip

        return RandomVerticalFlip()(RandomHorizontalFlip()(x))


class Doubled(CrossEntropyLoss):
    def forward(self, output, target):
        import trainkit.nn.loss

        size = trainkit.nn.loss.MSELoss()(output, output.detach() * 0) + losses.L1Loss()(output, output.detach() * 0)
        return 2 * super().forward(output, target) + 0.01 * size


def hit_rate(output, target):
    scores, labels = scores_and_labels(output, target)
    return (scores.argmax(1) == labels).mean()


def first_score(output, target):
    from trainkit.training.metrics import scores_and_labels as split

    return split(output, target)[0][0, 0] + metrics.scores_and_labels(output, target)[1][0]


class CountSteps(Callback):
    def __init__(self):
        self.steps = 0

    def on_step_end(self, trainer):
        self.steps += 1

    def on_epoch_end(self, trainer, logs):
        from trainkit.training.callbacks import EarlyStopping

        logs["counted"] = self.steps + EarlyStopping().patience

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]
