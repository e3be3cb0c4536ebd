"""Distillation from a teacher that is a moving average of its student (Tarvainen and Valpola, 2017).

The teacher is no part of the model, so `state=` puts it into the checkpoints.
"""

import copy

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn

DECAY = 0.95


class Distillation:
    """This is both the step and the callback that moves the teacher."""

    def __init__(self, teacher):
        self.teacher = teacher

    def step(self, student, batch):
        x, y = batch
        with tk.no_grad():
            advice = self.teacher(x).softmax(1)
        scores = student(x)
        from_teacher = F.cross_entropy(scores, advice)
        return {"loss": F.cross_entropy(scores, y) + from_teacher / 2, "output": scores, "from_teacher": from_teacher}

    def on_step_end(self, trainer):
        with tk.no_grad():
            for own, students in zip(self.teacher.parameters(), trainer.model.parameters(), strict=True):
                own.mul_(DECAY).add_(students, alpha=1 - DECAY)


def train(data, out=None, epochs=6, **options):
    tk.manual_seed(0)
    student = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10))
    distillation = Distillation(copy.deepcopy(student).eval())
    trainer = tk.Trainer(
        student,
        optimizer={"type": "AdamW", "lr": 2e-3},
        step=distillation.step,
        metrics=["accuracy"],
        callbacks=[distillation],
        state={"teacher": distillation.teacher},
        out=out,
    )
    trainer.fit(data, epochs=epochs, batch_size=64, **options)
    return trainer


if __name__ == "__main__":
    scores = train("fashion-mnist-mini:train").evaluate("fashion-mnist-mini:test")
    print(f"accuracy {scores['accuracy']:.3f}")
