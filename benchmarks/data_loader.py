"""An epoch of shuffled batches of Fashion-MNIST with ToTensor and Normalize, beside PyTorch's DataLoader.

PyTorch's data set does the least that any could: it scales a stored tensor, and makes no Pillow image.
"""

import functools
import tempfile

from harness import Race, contenders, describe_machine

SAMPLES, BATCH_SIZE, MEAN, STD = 10_000, 64, 0.29, 0.35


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


def main():
    from trainkit.data import load

    print(describe_machine())
    with tempfile.TemporaryDirectory() as root, contenders("trainkit", "torch") as field:
        assert field["trainkit"].prepare(functools.partial(ours, root)) == SAMPLES
        assert field["torch"].prepare(functools.partial(theirs, *load("fashion-mnist:test").arrays)) == SAMPLES
        print(Race(field, rounds=7).against_peer())


if __name__ == "__main__":
    main()
