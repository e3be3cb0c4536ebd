"""What PyTorch's samples cannot show of the composed layers: dtypes, random draws, threads and checkpoints."""

import copy

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.checkpoint.objects.support import reloaded
from tests.nn.same import bits, state_bits
from trainkit import nn, optim


@pytest.mark.parametrize("text", ["Linear(2, 3", "Conv3d(2, 2, 1", "BatchNorm1d(2", "Embedding(3, 2", "GRU(2, 2"])
def test_layers_take_a_device_and_a_dtype(text):
    layer = eval(f"{text}, device=tk.device('cpu'), dtype=tk.bfloat16)", vars(nn) | {"tk": tk})
    assert {parameter.dtype for parameter in reloaded(layer, trust_code=False).parameters()} == {tk.bfloat16}
    for wrong, message in ("device='cuda'", "CPU only"), ("dtype=tk.int64", "dtype of floats"):
        with pytest.raises(tk.InputError, match=message):
            eval(f"{text}, {wrong})", vars(nn) | {"tk": tk})


def test_small_and_huge_inputs_keep_their_digits():
    x = tk.tensor([-1e-7, -200.0, 200.0], requires_grad=True)
    np.testing.assert_allclose(F.elu(x).numpy(), [-1e-7, -1, 200], rtol=1e-6)
    (F.elu(x) + F.mish(x) + F.logsigmoid(x)).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [2.1, 1, 2], rtol=1e-6)


def test_bce_is_finite_at_certainty():
    wrong = tk.tensor([0.0, 1.0], requires_grad=True)
    loss = F.binary_cross_entropy(wrong, tk.tensor([1.0, 0.0]), reduction="sum")
    loss.backward()
    assert loss.item() == 200 and wrong.grad.tolist() == pytest.approx([-1e12, 1e12])


@pytest.mark.parametrize(("layer", "shape"), [(nn.Dropout1d(0.3), (40, 50, 3)), (nn.Dropout3d(0.3), (2000, 2, 1, 2))])
def test_whole_channels_are_dropped(layer, shape):
    channels = layer(tk.ones(shape)).reshape(2000, -1)
    assert channels.amax(1).equal(channels.amin(1))
    assert (channels == 0).float().mean().item() == pytest.approx(0.3, abs=0.04)
    assert channels.max().item() == pytest.approx(1 / 0.7)


@pytest.mark.parametrize("layer", [nn.AlphaDropout(0.3), nn.FeatureAlphaDropout(0.3)], ids=repr)
def test_alpha_dropout_keeps_the_mean_and_the_variance(layer):
    y = layer(tk.randn(100, 100, 2))
    assert (y.mean().item(), y.var().item()) == pytest.approx((0, 1), abs=0.04)
    assert np.unique(y.numpy(), return_counts=True)[1].max() / y.numel() == pytest.approx(0.3, abs=0.02)


def test_gumbel_softmax_draws_by_the_probabilities():
    scores = tk.tensor([0.1, 0.2, 0.7]).log().requires_grad_()
    draws = F.gumbel_softmax(scores.expand(4000, 3), 0.5, hard=True)
    assert draws.mean(0).tolist() == pytest.approx([0.1, 0.2, 0.7], abs=0.03)
    assert set(draws.flatten().tolist()) == {0, 1}
    draws[:, 0].sum().backward()
    assert scores.grad[0] > 0 > scores.grad[2]


def test_dirac_and_sparse():
    layer, x = nn.Conv1d(4, 4, 3, padding=1, groups=2, bias=False), tk.randn(1, 4, 5)
    nn.init.dirac_(layer.weight, 2)
    assert layer(x).equal(x)
    assert (nn.init.sparse_(tk.empty(10, 6), 0.25) == 0).sum(0).tolist() == [3] * 6


def test_pretrained_vectors_are_frozen_unless_asked():
    vectors = tk.randn(4, 3)
    frozen, free = nn.Embedding.from_pretrained(vectors), nn.EmbeddingBag.from_pretrained(vectors, False, mode="sum")
    assert frozen(tk.tensor([2])).equal(vectors[2:3]) and not frozen.weight.requires_grad
    assert free(tk.tensor([[0, 1]])).equal(vectors[:2].sum(0, True)) and free.weight.requires_grad


def test_parameters_go_to_a_vector_and_back():
    source, target = nn.Conv2d(2, 3, 2), nn.Conv2d(2, 3, 2)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(source.parameters()), target.parameters())
    assert state_bits(target) == state_bits(source)


def volume_model():
    tk.manual_seed(2)
    return nn.Sequential(
        *(nn.utils.weight_norm(nn.Conv3d(2, 4, 2)), nn.InstanceNorm3d(4, track_running_stats=True), nn.PReLU(4)),
        *(
            nn.MaxPool3d(2),
            nn.Mish(),
            nn.Flatten(),
            nn.utils.spectral_norm(nn.Linear(4, 4)),
            nn.ReLU(),
            nn.Linear(4, 1),
        ),
    )


def test_normalised_weights_need_no_trust_and_can_be_made_plain():
    model, x = volume_model(), tk.randn(3, 2, 3, 3, 3)
    before = model[6].weight_u.clone()
    model(x)
    assert not model[6].weight_u.equal(before)
    expected = bits(model.eval()(x))
    assert bits(reloaded(model, trust_code=False)(x)) == bits(copy.deepcopy(model)(x)) == expected
    nn.utils.remove_weight_norm(model[0])
    nn.utils.remove_spectral_norm(model[6])
    assert bits(model(x)) == expected and sorted(model[6].state_dict()) == ["bias", "weight"]


SCHEDULES = {
    "Adagrad": lambda optimizer: optim.PolynomialLR(optimizer, 8),
    "RAdam": lambda optimizer: optim.CyclicLR(optimizer, 0.001, 0.01, 2),
    "NAdam": lambda optimizer: optim.CosineAnnealingWarmRestarts(optimizer, 1, 2),
    "Adamax": lambda optimizer: optim.ChainedScheduler([optim.LinearLR(optimizer), optim.PolynomialLR(optimizer, 9)]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *((name, "float32") for name in SCHEDULES),
        *(("NAdam", p) for p in ("mixed_bfloat16", "mixed_float16", "bfloat16")),
    ],
)
def test_a_resume_on_other_threads_gives_the_same_bits(name, precision, tmp_path):
    x, y = tk.randn(8, 2, 3, 3, 3).numpy(), tk.randn(8, 1).numpy()

    def fit(folder, **options):
        model = volume_model()
        optimizer = getattr(optim, name)(model.parameters())
        settings = {"schedule": SCHEDULES[name](optimizer), "precision": precision, "out": tmp_path / folder}
        trainer = tk.Trainer(model, "SmoothL1Loss", optimizer, verbose=False, **settings)
        trainer.fit(x, y, epochs=3, batch_size=4, micro_batch_size=2, **options)
        return state_bits(model)

    whole, halfway = fit("whole"), fit("parts", stop_after=3)
    tk.set_num_threads(3)
    assert fit("parts", resume=True) == whole != halfway
