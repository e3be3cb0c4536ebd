import copy

import numpy as np
import pytest

import trainkit as tk
from tests.nn.same import bits, state_bits
from trainkit import nn
from trainkit.core.eigenvectors import symmetric_eigen
from trainkit.errors import ArgumentError, InputError, ShapeError
from trainkit.utils.data import DataLoader, SubsetRandomSampler, TensorDataset


def smooth(count, seed=0, channels=3):
    """Images whose neighbouring pixels are alike, as in photos."""
    return np.random.default_rng(seed).normal(size=(count, channels, 8, 8)).cumsum(2).cumsum(3).astype(np.float32)


def network(*first):
    tk.manual_seed(0)
    return nn.Sequential(*first, nn.PatchWhitening(3), nn.ReLU(), nn.Flatten(), nn.LazyLinear(2))


def trainer(model, **settings):
    return tk.Trainer(model, "CrossEntropyLoss", "adam", verbose=False, **settings)


def labelled(count, seed=0):
    return smooth(count, seed), np.arange(count) % 2


@pytest.mark.parametrize("rank", [9, 4, 0])
def test_eigenvectors_agree_with_lapack(rank):
    factor = np.random.default_rng(rank).normal(size=(9, rank))
    values, vectors = symmetric_eigen(matrix := factor @ factor.T)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1], atol=1e-12)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(9), atol=1e-12)
    np.testing.assert_allclose(vectors.T * values @ vectors, matrix, atol=1e-12)


@pytest.mark.parametrize(
    ("channels", "settings", "scale", "shift"),
    [(3, {}, 1, 0), (1, {"kernel_size": (3, 2), "stride": 2}, 1e-3, 0), (2, {}, 1, 1000)],
)
def test_outputs_are_uncorrelated_with_variance_one_and_then_negated(channels, settings, scale, shift):
    images = tk.tensor(smooth(70, channels=channels) * scale + shift)
    layer = nn.PatchWhitening(channels, eps=1e-7, **settings).fit([images[:50], images[50:].numpy()])
    values, negatives = np.split(layer(images).transpose(0, 1).flatten(1).numpy(), 2)
    np.testing.assert_allclose(np.cov(values, bias=True), np.eye(layer.out_channels // 2), atol=2e-3)
    np.testing.assert_allclose(values.mean(1), 0, atol=2e-3)
    assert np.array_equal(negatives, -values) and layer.images_seen == 70


def test_grey_images_in_three_channels_get_bounded_filters():
    images = smooth(20, channels=1).repeat(3, 1)
    layer = nn.PatchWhitening(3).fit(images / images.std())
    assert layer.weight.flatten(1).norm(dim=1).max().item() == pytest.approx(5e-4**-0.5, 0.2)


def test_threads_and_autocast_do_not_move_the_bits():
    images = smooth(70)
    expected = state_bits(nn.PatchWhitening(3).fit(images))
    tk.set_num_threads(3)
    with tk.autocast("cpu", dtype=tk.bfloat16):
        assert state_bits(nn.PatchWhitening(3).fit(images)) == expected


def test_bad_input_is_refused_and_leaves_the_layer_unfitted():
    layer, images = nn.PatchWhitening(3), smooth(4)
    for wrong, message in (images * 0 + 2, "all the same"), (images * np.nan, "NaN"), ([], "no images"):
        with pytest.raises(InputError, match=message):
            layer.fit(wrong)
    for wrong in images[:, :2], images[0], images.astype(np.uint8), images[..., :1]:
        with pytest.raises(ShapeError):
            layer.fit(wrong)
    assert not layer.is_fitted
    with pytest.raises(ArgumentError, match="the limit is 192"):
        nn.PatchWhitening(64, 3)


def test_an_unfitted_layer_gives_no_result_but_has_a_summary(tmp_path):
    model, data = network(), labelled(4)
    assert "(N, 24, 7, 7)" in str(tk.summary(model, (3, 8, 8)))
    assert trainer(model).diagnose_float16(data).rows[0].largest_output > 1
    for use in (
        lambda: model(tk.tensor(data[0])),
        lambda: trainer(model).predict(data[0]),
        lambda: trainer(model).evaluate(data),
        lambda: tk.export.to_onnx(model, tmp_path / "model.onnx", (3, 8, 8)),
    ):
        with pytest.raises(InputError, match="no filters yet"):
            use()


def test_a_trainer_fits_it_once_to_what_reaches_it_and_weights_carry_it():
    model, data = network(nn.Tanh()), labelled(40)
    trainer(model, transforms=[tk.data.Normalize(1, 9)]).fit(data, labelled(8, 1))
    expected, fitted = nn.PatchWhitening(3).fit(np.tanh((data[0] - 1) / 9)), copy.deepcopy(model[1])
    np.testing.assert_allclose(fitted.weight.abs().numpy(), expected.weight.abs().numpy(), atol=0.05)
    (loaded := network(nn.Tanh())).load_state_dict(model.state_dict())
    trainer(loaded).fit(labelled(8, 2))
    assert state_bits(loaded[1]) == state_bits(fitted) and fitted.images_seen == 40


def test_samples_that_do_not_train_have_no_say():
    (x, y), found = labelled(24), []
    for factor in 1, 100:
        x[16:] *= factor
        loader = DataLoader(TensorDataset(tk.tensor(x), tk.tensor(y)), 8, sampler=SubsetRandomSampler(range(16)))
        trainer(model := network()).fit(loader, (x[16:], y[16:]))
        found.append(bits(model[0].weight))
    assert found[0] == found[1] and model[0].images_seen == 16


def test_two_layers_are_fitted_in_turn_under_a_step_of_the_users_own():
    model = network(nn.PatchWhitening(3, 1), nn.Conv2d(6, 3, 1))
    tk.Trainer(model, None, "adam", step=lambda model, batch: model(batch[0]).square().mean(), verbose=False).fit(
        data := labelled(40)
    )
    assert model[0].is_fitted and 0.8 < model[:3](tk.tensor(data[0])).std() < 1.2


def test_it_is_fitted_to_the_images_of_a_data_loader_with_labels():
    images = tk.rand(8, 3, 6, 6)
    batches = DataLoader(TensorDataset(images, tk.arange(8)), batch_size=4)
    assert tk.equal(nn.PatchWhitening(3).fit(batches).weight, nn.PatchWhitening(3).fit(images.split(4)).weight)
