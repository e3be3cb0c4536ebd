"""Write kernels/usual_kernels.txt, the kernels that a training step of each common kind of model uses, in order."""

import multiprocessing
from collections.abc import Callable

import trainkit as tk
from trainkit import nn
from trainkit.kernels.jobs import Job
from trainkit.kernels.launch import Kernel
from trainkit.kernels.lookahead import USUAL_KERNELS

_PICTURES, _SEQUENCES = (4, 16, 8, 8), (4, 8, 16)

# Each has the shape of its input, and its layers before the classifier.
KINDS: dict[str, tuple[tuple[int, ...], Callable[[], list[nn.Module]]]] = {
    "dense": ((4, 16), lambda: [nn.Linear(16, 16), nn.ReLU()]),
    "dense with BatchNorm": ((4, 16), lambda: [nn.Linear(16, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout()]),
    "convolutional": (_PICTURES, lambda: [nn.Conv2d(16, 16, 3), nn.ReLU(), nn.MaxPool2d(2)]),
    "convolutional with BatchNorm": (
        _PICTURES,
        lambda: [nn.Conv2d(16, 16, 3, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)],
    ),
    "separable": (
        _PICTURES,
        lambda: [
            *(nn.Conv2d(16, 16, 3, groups=16, bias=False), nn.BatchNorm2d(16), nn.ReLU6()),
            *(nn.Conv2d(16, 16, 1), nn.AdaptiveAvgPool2d(1)),
        ],
    ),
    "transformer": (_SEQUENCES, lambda: [nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)]),
    "recurrent": (_SEQUENCES, lambda: [nn.LSTM(16, 16, batch_first=True)]),
}


def paragraph(kind: str) -> str:
    """Take a step with one kind of model, in which kernels only note their names, and return those."""
    jobs: list[Job] = []
    Kernel.__call__ = lambda self, tasks, *args: jobs.append(self.job_for_call(args))  # type: ignore[method-assign]
    shape, make_layers = KINDS[kind]
    output = nn.Sequential(*make_layers())(tk.zeros(shape))
    features = (output[0] if isinstance(output, tuple) else output).flatten(1)
    nn.functional.cross_entropy(nn.Linear(features.shape[1], 4)(features), tk.arange(4)).backward()
    return "\n".join([f"# {kind}", *dict.fromkeys(job.name for job in jobs)])


def text() -> str:
    """Return the file's text. Each kind needs a process that has used no kernel yet."""
    with multiprocessing.Pool(1, maxtasksperchild=1) as processes:
        paragraphs = processes.map(paragraph, KINDS, chunksize=1)
    return "# scripts/write_usual_kernels.py writes this file.\n" + "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    USUAL_KERNELS.write_text(text(), encoding="utf-8", newline="\n")
