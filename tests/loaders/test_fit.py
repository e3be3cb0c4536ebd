import functools
import random
import sys
import types

import numpy as np
import pytest

import trainkit as tk
from tests.loaders import sentences
from tests.loaders.sentences import SENTENCES, pad
from tests.training.support import TRAIN, kept, make_trainer, weights
from trainkit import nn, optim
from trainkit.core.determinism import NondeterministicError
from trainkit.errors import InputError
from trainkit.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset, WeightedRandomSampler

PAIRS = list(zip(*TRAIN, strict=True))
NUMBERS = TensorDataset(tk.arange(12.0)[:, None])


def batches_seen(loader, seed=0, out=None, epochs=3, **options):
    seen, model = [], nn.Linear(1, 1)

    def step(model, batch):
        seen.append(batch[0].flatten().long().tolist())
        return model(batch[0]).mean()

    trainer = tk.Trainer(model, None, optim.SGD(model.parameters()), step=step, seed=seed, out=out, verbose=False)
    trainer.fit(loader, epochs=epochs, **options)
    return seen


class Uneven:
    def __iter__(self):
        order = tk.rng().permutation(12).tolist()
        while order:
            size = tk.rng().integers(1, 6)
            yield order[:size]
            order = order[size:]


class ByEpoch:
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(np.roll(np.arange(12), self.epoch))


class OwnGenerator:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __iter__(self):
        return iter(self.generator.permutation(12))


class Calls:
    def __init__(self, order):
        self.order = order

    def __iter__(self):
        return iter(self.order())


@pytest.mark.parametrize("val", [None, 0.2])
@pytest.mark.parametrize("shuffle", [True, False])
def test_a_plain_loader_trains_as_its_data_set_does(shuffle, val):
    dicts, tensors = [{"image": x, "label": y} for x, y in PAIRS], TensorDataset(*map(tk.tensor, TRAIN))
    for data, alone in (PAIRS, PAIRS), (dicts, PAIRS), (tensors, TRAIN):
        bare = make_trainer()
        expected = bare.fit(alone, val=val, epochs=2, batch_size=16, shuffle=shuffle)
        loaded = make_trainer()
        assert loaded.fit(DataLoader(data, 16, shuffle, num_workers=2), val=val, epochs=2) == expected
        assert weights(loaded.model) == weights(bare.model)


def test_a_weighted_sampler_resumes_on_other_threads_and_workers(tmp_path):
    history = sentences.run(tmp_path / "whole").history
    assert history["step"] == [6, 12, 18] and history["val_accuracy"][-1] == 1
    for stop, threads, workers in (2, 1, 3), (11, 3, 0), (None, 2, 1):  # step 11 is beyond the 30th sample
        tk.set_num_threads(threads)
        sentences.run(tmp_path / "parts", workers, resume=True, stop_after=stop)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")
    model, batch = tk.load(tmp_path / "whole/checkpoints/last.safetensors", trust_code=True), pad(SENTENCES)
    assert model.eval()(batch["tokens"], batch["mask"]).argmax(1).tolist() == batch["label"]
    loader = DataLoader(SENTENCES, 4, collate_fn=pad)
    assert list(map(int, tk.predict(tmp_path / "whole", loader, trust_code=True).labels)) == batch["label"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"batch_sampler": Uneven()},
        lambda: {"batch_size": 5, "sampler": ByEpoch(), "drop_last": True},
        lambda: {"batch_sampler": BatchSampler(OwnGenerator(), 5, False)},
        lambda: {"batch_size": 5, "shuffle": True, "generator": tk.Generator(3)},
        lambda: {"batch_size": 5, "sampler": WeightedRandomSampler([1] * 12, 12, generator=tk.Generator(3))},
    ],
)
def test_each_epoch_has_its_own_order_and_a_resume_finds_it(make, tmp_path):
    whole, loader = batches_seen(DataLoader(NUMBERS, **make())), DataLoader(NUMBERS, **make())
    parts = []
    for stop, given in (1, loader), (5, loader), (None, DataLoader(NUMBERS, **make())):
        tk.manual_seed(0)
        parts += batches_seen(given, out=tmp_path, resume=True, stop_after=stop)
    assert parts == whole
    first = batches_seen(loader, epochs=1)
    assert first == whole[: len(first)] != whole[len(first) : 2 * len(first)]


def test_the_loaders_settings_make_the_batches():
    assert batches_seen(DataLoader(NUMBERS, 5, drop_last=True), epochs=1) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert batches_seen(DataLoader(NUMBERS, 4, sampler=ByEpoch()))[::3] == [[0, 1, 2, 3], [11, 0, 1, 2], [10, 11, 0, 1]]
    loader = DataLoader(NUMBERS, batch_sampler=[[3], [1] * 40, [2, 0, 5]])
    assert batches_seen(loader, epochs=1) == loader.batch_sampler
    assert batches_seen(loader, epochs=1, micro_batch_size=35) == [[3], [1] * 35, [1] * 5, [2, 0, 5]]
    uneven = DataLoader(NUMBERS, batch_sampler=Uneven())
    assert batches_seen(uneven, seed=1) != batches_seen(uneven, seed=0)


def test_a_schedule_spans_the_real_steps():
    def last_rates(data, **options):
        return make_trainer(schedule=optim.CosineAnnealingLR).fit(data, **options)

    uneven = last_rates(DataLoader(PAIRS, batch_sampler=Uneven()), epochs=4)
    assert len(set(np.diff([0, *uneven["step"]]))) > 1
    assert uneven["lr"][-1] == last_rates(TRAIN, epochs=uneven["step"][-1], batch_size=70)["lr"][-1]


def test_a_sample_that_comes_again_is_augmented_anew():
    seen, model = [], nn.Linear(8, 1)
    step = lambda model, batch: seen.append(batch[0].numpy().tobytes()) or model(batch[0]).mean()  # noqa: E731
    options = {"step": step, "augment": [tk.data.RandomCrop(8, 3)], "verbose": False}
    tk.Trainer(model, None, optim.SGD(model.parameters()), **options).fit(DataLoader(PAIRS, sampler=[0] * 6))
    assert len(set(seen)) > 3


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (lambda: random.sample(range(12), 12), "sampler Calls drew from Python's"),
        (lambda: np.random.default_rng().permutation(12), "another order each time"),
    ],
)
def test_a_sampler_that_cannot_be_repeated_meets_the_switch(order, message, tmp_path):
    loader = DataLoader(NUMBERS, 4, sampler=Calls(order))
    with pytest.raises(NondeterministicError, match=message):
        batches_seen(loader)
    assert len(batches_seen(loader, out=tmp_path, deterministic=False, stop_after=2)) == 2
    assert len(batches_seen(loader, out=tmp_path, deterministic=False, resume=True)) == 7


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"batch_size": 4}, {"batch_size": 32}, "has batch_size=4"),
        ({}, {"shuffle": True}, "has shuffle=False"),
        ({"sampler": [1]}, {"shuffle": False}, "sets the order"),
        ({"batch_sampler": [[1]]}, {"batch_size": 1}, "has a batch_sampler"),
        ({"sampler": [1, 2]}, {"val": 0.5}, "Split the data set first"),
        ({"sampler": [12]}, {}, "asks for sample 12"),
        ({"sampler": ["a"]}, {}, "must give sample numbers"),
        ({"sampler": []}, {}, "gives no samples"),
        ({"sampler": iter([1])}, {}, "only once"),
        ({"sampler": Calls(lambda: iter(int, 1))}, {}, "does not end"),
        ({"batch_size": 13, "drop_last": True}, {}, "drops all 12"),
    ],
)
def test_what_cannot_work_is_refused(settings, options, message):
    with pytest.raises(InputError, match=message):
        batches_seen(DataLoader(NUMBERS, **settings), **options)


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"drop_last": True}, "train_loader.drop_last"),
        ({"sampler": range(29, -1, -1)}, "train_loader.sampler"),
        ({"collate_fn": functools.partial(pad, value=1)}, "train_loader.collate_fn"),
        ({"sampler": RandomSampler(SENTENCES)}, "shuffle: False -> True"),
    ],
)
def test_a_resume_notices_another_loader(change, key, tmp_path):
    usual = {"dataset": SENTENCES, "batch_size": 8, "collate_fn": pad}
    sentences.make_trainer(tmp_path).fit(DataLoader(**usual), stop_after=2)
    with pytest.raises(InputError, match=key):
        sentences.make_trainer(tmp_path).fit(DataLoader(**usual | change), resume=True)


def test_evaluate_predict_and_find_lr_follow_the_loader():
    trainer, (x, y) = make_trainer(), TRAIN
    assert len(trainer.find_lr(DataLoader(PAIRS, 16, shuffle=True), end=1e-3, steps=12).trials) == 12
    assert trainer.evaluate(DataLoader(PAIRS, 16, drop_last=True)) == trainer.evaluate((x[:64], y[:64]), 16)
    assert trainer.evaluate(DataLoader(PAIRS, 2, sampler=[5, 9])) == trainer.evaluate((x[[5, 9]], y[[5, 9]]))
    np.testing.assert_array_equal(trainer.predict(DataLoader(PAIRS, 16, shuffle=True)), trainer.predict(x))
    np.testing.assert_array_equal(trainer.predict(DataLoader(PAIRS, batch_sampler=Uneven())), trainer.predict(x[:12]))
    for method in trainer.evaluate, trainer.predict:
        with pytest.raises(InputError, match="has batch_size=16"):
            method(DataLoader(PAIRS, 16), batch_size=8)


def test_pytorchs_loader_is_refused_by_name():
    theirs = type("DataLoader", (), {"__module__": "torch.utils.data.dataloader"})
    with pytest.raises(InputError, match=r"from trainkit\.utils\.data import DataLoader"):
        make_trainer().fit(theirs())


@pytest.mark.parametrize("draws", [0, 1])
def test_drawing_from_pytorchs_generator_gets_one_warning(draws, monkeypatch, capsys):
    state = np.zeros(1)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(get_rng_state=state.copy))

    class Data(list):
        def __getitem__(self, index):
            state[0] += draws
            return PAIRS[index]

    make_trainer().fit(Data(PAIRS))
    assert capsys.readouterr().err.count("Warning: the data set Data draws from PyTorch's generator") == draws
