import weakref

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn


def network():
    tk.manual_seed(0)
    stages = (nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)) for _ in range(2))
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(18, 2))


def test_a_frozen_batch_norm_uses_and_keeps_its_statistics():
    model, x = network(), tk.randn(4, 2, 3, 3)
    nn.freeze(model, "0", "1.1.*")
    assert tk.equal(model.train()(x), model.eval()(x))
    nn.unfreeze(model, "1")
    model.train()(x)
    assert [model[place][1].num_batches_tracked.item() for place in (0, 1)] == [0, 1]


@pytest.mark.parametrize("trained", ["3", "0.0"])
def test_frozen_layers_keep_no_inputs_and_pass_the_same_gradient_back(trained):
    model, reference, x, inputs = network(), network().eval(), tk.randn(4, 2, 3, 3), []
    nn.train_only(model, trained)
    for layer in model[1]:
        layer.register_forward_pre_hook(lambda _, given: inputs.append(weakref.ref(given[0].numpy())))
    loss = model(x).square().sum()
    assert [held() is None for held in inputs] == [True, True]
    loss.backward()
    reference(x).square().sum().backward()
    found = {name: item.grad for name, item in model.named_parameters() if item.grad is not None}
    assert list(found) == [f"{trained}.weight", f"{trained}.bias"]
    assert all(tk.equal(grad, reference.get_parameter(name).grad) for name, grad in found.items())


def test_a_pattern_that_matches_nothing_changes_nothing():
    model = network()
    with pytest.raises(tk.InputError, match=r"'fc' matches no parameter.*3\.\*"):
        nn.train_only(model, "3", "fc")
    with pytest.raises(tk.InputError, match="no parameter to train"):
        nn.train_only(model, "*.running_mean")
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_unfreezing_in_a_callback_survives_a_resume(tmp_path):
    class Thaw:
        def on_epoch_end(self, trainer, *_):
            nn.unfreeze(trainer.model)

    def fit(out, **options):
        model = network()
        nn.train_only(model, "3")
        optimizer = tk.optim.AdamW(model.parameters())
        trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optimizer, callbacks=[Thaw()], out=tmp_path / out)
        trainer.fit((tk.randn(8, 2, 3, 3).numpy(), np.arange(8) % 2), epochs=2, batch_size=4, **options)
        return {key: item.tolist() for key, item in model.state_dict().items()}

    fit("paused", stop_after=3)
    whole = fit("whole")
    assert fit("paused", resume=True) == whole
    assert whole["0.1.num_batches_tracked"] == 2
