import numpy as np
import pytest

import trainkit as tk
from trainkit.data import CenterCrop, Normalize, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from trainkit.data.loader import Loader
from trainkit.data.opening import as_source
from trainkit.data.transforms.applying import with_augmentation
from trainkit.errors import InputError

IMAGE = np.arange(1, 41, dtype=np.float32).reshape(2, 4, 5)


def loaded(data, transforms, indices, epoch=0, seed=0):
    return Loader(as_source(data), transforms, seed).load(np.array(indices), epoch)[0].numpy()


def bordered(rows, columns, mode="constant", **fill):
    return np.pad(IMAGE, [(0, 0), rows, columns], mode, **fill)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (Normalize(1, 2), (IMAGE - 1) / 2),
        (Normalize([1, 3], [2, 4]), np.stack([(IMAGE[0] - 1) / 2, (IMAGE[1] - 3) / 4])),
        (RandomHorizontalFlip(1), IMAGE[:, :, ::-1]),
        (RandomHorizontalFlip(0), IMAGE),
        (RandomVerticalFlip(1), IMAGE[:, ::-1]),
        (CenterCrop((2, 3)), IMAGE[:, 1:3, 1:4]),
        (CenterCrop((7, 5)), bordered((1, 2), (0, 0))),
        (RandomCrop((6, 7), padding=1, fill=9), bordered((1, 1), (1, 1), constant_values=9)),
        (RandomCrop((8, 7), padding=(1, 2), padding_mode="reflect"), bordered((2, 2), (1, 1), "reflect")),
        (RandomCrop((9, 6), padding=(1, 2, 0, 3), padding_mode="edge"), bordered((2, 3), (1, 0), "edge")),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else repr(value),
)
def test_values_alone_and_in_a_batch(transform, expected):
    np.testing.assert_array_equal(transform(IMAGE).numpy(), expected)
    images = np.stack([IMAGE] * 3)
    np.testing.assert_array_equal(loaded(images, [transform], [2, 0]), [expected] * 2)
    assert (images == IMAGE).all()


def test_pixels_are_scaled_before_normalize():
    np.testing.assert_array_equal(loaded(np.array([[0, 255]], np.uint8), [Normalize(0.5, 0.25)], [0]), [[-2, 2]])


def test_crops_reach_every_place_and_flips_have_their_share():
    images = np.stack([IMAGE] * 600)
    crops = loaded(images, [RandomCrop(3)], range(600))
    corners, counts = np.unique(crops[:, 0, 0, 0], return_counts=True)
    assert corners.tolist() == [1, 2, 3, 6, 7, 8] and counts.min() > 70
    assert (crops - crops[:, :1, :1, :1] == IMAGE[:, :3, :3] - 1).all()
    assert 0.2 < np.mean(loaded(images, [RandomHorizontalFlip(0.25)], range(600))[:, 0, 0, 0] == 5) < 0.3


def test_a_sample_depends_on_seed_epoch_and_number_but_not_on_its_batch():
    images = np.stack([IMAGE] * 20)
    chain = [RandomCrop(4, padding=1), RandomHorizontalFlip(), lambda x: x + float(tk.rng().random())]
    whole = loaded(images, chain, range(20))
    assert len(np.unique(whole, axis=0)) == 20
    for data in images, list(images):
        for indices in [7], [19, 3, 7], list(range(19, -1, -1)):
            np.testing.assert_array_equal(loaded(data, chain, indices), whole[indices])
    for other in {"epoch": 1}, {"seed": 1}:
        assert not np.array_equal(loaded(images, chain[:2], range(20), **other), loaded(images, chain[:2], range(20)))


def test_each_epoch_has_its_own_order():
    loader = Loader(as_source(np.zeros((30, 1))), [], 0)
    first, second = (loader.order(epoch, shuffle=True).tolist() for epoch in (0, 1))
    assert first != second and sorted(first) == sorted(second) == loader.order(1, shuffle=False).tolist()


def test_augmentation_goes_before_normalize_and_a_random_crop_replaces_the_center_one():
    center, normalize, flip, crop = CenterCrop(3), Normalize(0, 1), RandomHorizontalFlip(), RandomCrop(3)
    assert with_augmentation([center, normalize], [flip]) == [center, flip, normalize]
    assert with_augmentation([center, normalize], [crop, flip]) == [crop, flip, normalize]


@pytest.mark.parametrize(
    ("transform", "sample", "message"),
    [
        (Normalize([0, 0, 0], 1), IMAGE, "one for each of the 2 channels"),
        (RandomCrop(5), IMAGE, "cannot take 5 x 5 pixels"),
        (RandomHorizontalFlip(), IMAGE[0, 0], "takes images"),
        (lambda x: None, IMAGE, "returns the new input"),
    ],
)
def test_mistakes(transform, sample, message):
    with pytest.raises(InputError, match=message):
        loaded(sample[None], [transform], [0])
