import json
import sys
import zipfile

import numpy as np
import pytest
from safetensors.numpy import save_file

import trainkit as tk
from trainkit import nn
from trainkit.checkpoint import file
from trainkit.models import LeNet, ResNet18, load_weights


def arrays(model):
    return {key: np.array(item.numpy(), order="C") for key, item in model.state_dict().items()}


def differing(one, other):
    return [key for key, array in arrays(one).items() if not np.array_equal(array, arrays(other)[key])]


@pytest.mark.parametrize("kind", ["foreign", "model", "state_dict", "run", "checkpoint"])
def test_every_kind_of_source(kind, tmp_path):
    trained, path = LeNet(), tmp_path / "weights.safetensors"
    if kind == "foreign":
        save_file(arrays(trained), path)
    elif kind in ("model", "state_dict"):
        tk.save(trained if kind == "model" else trained.state_dict(), path)
    else:
        trainer = tk.Trainer(trained, nn.CrossEntropyLoss(), tk.optim.Adam(trained.parameters()), out=tmp_path / "run")
        trainer.fit((np.ones((4, 1, 28, 28), np.float32), np.arange(4)))
        path = tmp_path / ("run" if kind == "run" else "run/checkpoints/last.safetensors")
    assert differing(LeNet(weights=path), trained) == []


def test_a_head_for_other_classes_starts_afresh(tmp_path, capsys):
    tk.save(trained := LeNet(), tmp_path / "ten")
    tk.manual_seed(1)
    model = LeNet(3, weights=tmp_path / "ten")
    tk.manual_seed(1)
    assert differing(model, trained) == ["classifier.4.weight", "classifier.4.bias"]
    assert differing(model.classifier[4], LeNet(3).classifier[4]) == []
    assert "has 10 outputs and the model has 3" in capsys.readouterr().err


def test_a_grey_image_gives_what_its_three_copies_gave(tmp_path):
    tk.save(colour := LeNet(in_channels=3), tmp_path / "colour")
    x = tk.randn(2, 1, 28, 28)
    assert tk.allclose(LeNet(weights=tmp_path / "colour")(x), colour(tk.cat([x] * 3, 1)), atol=1e-6)


def test_other_mismatches_are_listed_and_change_nothing(tmp_path):
    save_file(arrays(nn.Sequential(nn.Linear(2, 5), nn.Linear(5, 3))) | {"extra": np.ones(1)}, tmp_path / "file")
    model = nn.Sequential(nn.Linear(2, 4), nn.Linear(4, 3), nn.Linear(3, 3))
    before = arrays(model)
    with pytest.raises(tk.ShapeError) as caught:
        load_weights(model, tmp_path / "file")
    for part in "0.weight is (5, 2) where the model has (4, 2)", "missing keys: 2.weight", "unexpected keys: extra":
        assert part in str(caught.value)
    assert np.array_equal(before["1.bias"], arrays(model)["1.bias"])


def test_pickles_and_missing_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pth", "w") as archive:
        archive.writestr("data.pkl", b"")
    with pytest.raises(tk.InputError, match="is a pickle.*save_file"):
        LeNet(weights=tmp_path / "model.pth")
    with pytest.raises(tk.InputError, match="no weights at DEFAULT.*hf:timm"):
        LeNet(weights="DEFAULT")


def test_a_checkpoint_neither_stores_weights_nor_may_ask_for_them(tmp_path, hub):
    hub.publish("us/net", LeNet())
    tk.save(LeNet(weights="hf:us/net"), path := tmp_path / "model")
    stored, requests = file.Checkpoint(path), len(hub.requests)
    text = json.dumps(stored.metadata)
    assert "us/net" not in text and '["num_classes", 10]' in text
    forged = json.loads(text.replace('["num_classes", 10]', '["weights", "hf:us/net"]'))
    file.write(tmp_path / "forged", forged, dict(stored.arrays))
    with pytest.raises(tk.InputError, match="does not take weights from a file"):
        tk.load(tmp_path / "forged")
    assert len(hub.requests) == requests


def test_the_hub_and_its_failures(hub):
    hub.publish("us/net", trained := LeNet())
    hub.files["us/pickled"] = {"pytorch_model.bin": b"PK"}
    assert differing(LeNet(weights="hf:us/net"), trained) == []
    messages = {
        "hf:us/nothing": "not a repository.*spelling",
        "hf:us/pickled": "no model.safetensors.*pickle",
        "hf:resnet18": "write hf:OWNER/REPO",
    }
    for source, message in messages.items():
        with pytest.raises(tk.InputError, match=message):
            LeNet(weights=source)
    hub.disconnect()
    assert differing(LeNet(weights="hf:us/net"), trained) == []  # from the cache
    with pytest.raises(tk.InputError, match="not in the cache.*network.*give the file's path"):
        LeNet(weights="hf:us/other")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(tk.InputError, match="pip install huggingface_hub"):
        LeNet(weights="hf:us/net")


def test_a_resnet_loads_without_trust_and_stays_frozen(tmp_path):
    model, x = ResNet18(3), tk.randn(2, 3, 32, 32)
    nn.train_only(model, "fc")
    tk.save(model, tmp_path / "model")
    loaded = tk.load(tmp_path / "model").train()
    assert tk.equal(loaded(x), model.eval()(x))
    assert loaded.layer4[1].bn2.num_batches_tracked.item() == 0
    assert [name for name, item in loaded.named_parameters() if item.requires_grad] == ["fc.weight", "fc.bias"]
