"""An epoch of shuffled batches of Fashion-MNIST with ToTensor and Normalize, beside PyTorch's DataLoader.

PyTorch's data set does the least that any could: it scales a stored tensor, and makes no Pillow image.
A second race reads a data set that waits for each sample, as one on a network's disk does, with workers on both sides.
"""

import functools
import importlib
import tempfile
import time

from harness import Race, contenders, describe_machine

SAMPLES, BATCH_SIZE, MEAN, STD = 10_000, 64, 0.29, 0.35
SLOW_SAMPLES, WAIT_SECONDS, WORKERS = 1024, 0.002, 4


def ours(root):
    from trainkit import datasets, transforms
    from trainkit.utils.data import DataLoader

    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    loader = DataLoader(datasets.FashionMNIST(root, False, transform, download=True), BATCH_SIZE, shuffle=True)
    return lambda: sum(len(x) for x, _ in loader)


def theirs(pixels, labels):
    import torch

    class Clothes(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            return self.tensors[0][index].float().div_(255).sub_(MEAN).div_(STD), int(self.tensors[1][index])

    loader = torch.utils.data.DataLoader(Clothes(torch.tensor(pixels), torch.tensor(labels)), BATCH_SIZE, shuffle=True)
    return lambda: sum(len(x) for x, _ in loader)


class Slow:
    def __len__(self):
        return SLOW_SAMPLES

    def __getitem__(self, index):
        time.sleep(WAIT_SECONDS)
        return index


def with_workers(library):
    loader = importlib.import_module(f"{library}.utils.data").DataLoader(Slow(), 16, num_workers=WORKERS)
    return lambda: sum(map(len, loader))


def main():
    from trainkit.data import load

    print(describe_machine())
    with tempfile.TemporaryDirectory() as root, contenders("trainkit", "torch") as field:
        assert field["trainkit"].prepare(functools.partial(ours, root)) == SAMPLES
        assert field["torch"].prepare(functools.partial(theirs, *load("fashion-mnist:test").arrays)) == SAMPLES
        print("whole batches:", Race(field, rounds=7).against_peer())
        for library, contender in field.items():
            assert contender.prepare(functools.partial(with_workers, library)) == SLOW_SAMPLES
        print(f"{WORKERS} workers:", Race(field, rounds=7).against_peer())


if __name__ == "__main__":
    main()
