import numpy as np
import pytest

import trainkit as tk
from tests.augmentation.support import pixels
from trainkit.data import AlternatingFlip, Arrays
from trainkit.data.loader import Loader
from trainkit.transforms import Compose

IMAGES = pixels(200)
ALL = np.arange(len(IMAGES))


def mirrored_in(epoch, transform, seed=0, indices=ALL):
    batch = Loader(Arrays(IMAGES, IMAGES[:, 0]), [transform], seed).load(indices, epoch)
    images = np.rint(batch.inputs.numpy() * 255)
    are_mirrored = (images != IMAGES[indices]).any((1, 2, 3))
    assert np.array_equal(images[are_mirrored], IMAGES[indices][are_mirrored][..., ::-1])
    assert np.array_equal(batch.targets.numpy(), images[:, 0])
    return are_mirrored


def test_each_sample_and_its_mask_are_mirrored_in_every_other_epoch():
    first = mirrored_in(0, AlternatingFlip())
    assert 70 < first.sum() < 130
    for epoch in 1, 2, 7:
        assert np.array_equal(mirrored_in(epoch, AlternatingFlip()), first ^ bool(epoch % 2))
    assert not np.array_equal(mirrored_in(0, AlternatingFlip(), seed=1), first)
    assert np.array_equal(mirrored_in(0, AlternatingFlip(), indices=ALL[::-3]), first[::-3])


def test_it_does_the_same_inside_a_compose():
    for epoch in 0, 1:
        inside = mirrored_in(epoch, Compose([AlternatingFlip()]), indices=ALL[:20])
        assert np.array_equal(inside, mirrored_in(epoch, AlternatingFlip())[:20])


def test_it_is_refused_where_no_epoch_is_known():
    class Flipped(tk.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return AlternatingFlip()(IMAGES[index]), 0

    with pytest.raises(tk.InputError, match="`augment` alone"):
        AlternatingFlip()(IMAGES[0])
    with pytest.raises(tk.InputError, match="`augment` alone"):
        tk.Trainer(tk.nn.Flatten()).predict(Flipped())
