import trainkit as tk
from tests.training.support import fit, make_trainer, weights
from trainkit import nn
from trainkit.core import observers
from trainkit.training.step_hashes import StepHashes


def test_each_value_of_a_step_is_listed_once_in_the_order_of_computation():
    hashes, model = StepHashes(), nn.Sequential(nn.Linear(2, 3, bias=False))
    trainer = make_trainer(model=model, callbacks=[hashes], augment=[], metrics=[])
    data = tk.rand(4, 2).numpy(), [0, 1, 2, 0]
    with hashes.recording():
        fit(trainer, train=data, val=data, epochs=1, micro_batch_size=2)
    micro_batch = [
        "the batch's inputs",
        "the batch's targets",
        "the output of layer 0 (Linear)",
        "the output of the model (Sequential)",
        "the loss",
        "the gradient of the output of layer 0 (Linear)",
    ]
    step = [*micro_batch, *micro_batch, "the gradient of 0.weight", "0.weight after the update"]
    step += [f"the epoch's {name}" for name in ("epoch", "step", "loss", "val_loss", "lr")]
    expected = [(0, "the initial value of 0.weight"), *((1, place) for place in step)]
    assert [entry[:2] for entry in hashes.entries] == expected
    assert not observers.active


def test_hashing_does_not_change_the_run():
    hashes = StepHashes()
    with hashes.recording():
        hashed = fit(make_trainer(callbacks=[hashes]), epochs=1)
    assert weights(hashed.model) == weights(fit(make_trainer(), epochs=1).model)
