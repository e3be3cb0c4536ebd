"""All that the release offered is still there. The listings in interface/ are never written again, nor cut to pass."""

import enum
import pkgutil
import subprocess
import sys

import pytest
from safetensors import safe_open

import trainkit as tk
from tests.support import ROOT
from trainkit import nn

from . import components, listings
from .command_flags import describe_commands
from .comparison import incompatibilities
from .python_names import describe_python, public_objects, signature_of
from .recipe_keys import describe_recipe


def describe_registry():
    return {name: f"class{signature_of(cls)}" for name, cls in components.stored_classes().items()}


def released(listing):
    """An enum is called through Python's own metaclass, whose signature differs between Python's versions."""
    enums = {path: value for path, value in public_objects().items() if isinstance(value, enum.EnumType)}
    return {
        path: f"class{signature_of(enums[path])}" if path in enums and "names=None, *, module=None" in text else text
        for path, text in listings.read(listing).items()
    }


DESCRIBERS = {
    "python": describe_python,
    "registry": describe_registry,
    "recipe": describe_recipe,
    "commands": describe_commands,
}


@pytest.mark.parametrize("listing", DESCRIBERS)
def test_nothing_is_gone_or_has_changed_incompatibly(listing):
    problems = incompatibilities(released(listing), DESCRIBERS[listing]())
    assert not problems, "\n".join(problems)


def test_registered_classes_are_saved_under_the_same_kinds_and_names(tmp_path):
    holder, path = nn.Sequential(), tmp_path / "class.safetensors"
    for name, cls in components.stored_classes().items():
        holder.cls = cls
        tk.save(holder, path)
        with safe_open(path, "numpy") as file:
            header = "".join(file.metadata().values()).replace(" ", "")
        kind, _, class_name = name.partition(".")
        assert f'"builtin":["{kind}","{class_name}"]' in header


def test_stored_components_load_as_their_constructors_make_them():
    stored = tk.load(components.FILE)
    fresh = components.one_of_each(stored.classes)
    assert stored.instances.keys() == fresh.keys()
    for name, loaded in stored.instances.items():
        assert type(loaded) is type(fresh[name])
        assert repr(loaded) == repr(fresh[name])
        if isinstance(loaded, nn.Module) and "Lazy" not in name:
            fresh[name].load_state_dict(loaded.state_dict())  # it refuses other keys and shapes


def test_every_module_path_can_be_imported():
    """Stored code names private modules. A new process shows that no earlier import is needed, and keeps MPI out."""
    paths = [name for name, description in listings.read("modules").items() if description == "module"]
    script = "\n".join(f"import {path}" for path in paths)
    result = subprocess.run([sys.executable, "-"], input=script, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_public_names_are_still_in_the_modules_that_defined_them():
    lost = []
    for name, public_path in listings.read("modules").items():
        module, _, attribute = name.partition(" import ")
        if attribute:
            namespace, _, public_name = public_path.rpartition(".")
            found = getattr(pkgutil.resolve_name(f"{module}:"), attribute, None)
            if found is not pkgutil.resolve_name(f"{namespace}:{public_name}"):
                lost.append(f"from {name}")
    assert not lost, "\n".join(lost)


def test_a_change_to_a_real_class_is_noticed(monkeypatch):
    monkeypatch.setattr(nn.Linear, "eval", lambda self, mode: self)  # the listing has it only under Module
    monkeypatch.setattr(tk.Trainer, "stop", None)
    monkeypatch.delattr(tk.Trainer, "epoch")
    monkeypatch.setattr(nn.init, "__all__", [name for name in nn.init.__all__ if name != "eye_"])
    problems = "\n".join(incompatibilities(listings.read("python"), describe_python()))
    assert "trainkit.nn.Linear.eval: mode is new and required" in problems
    assert "trainkit.Trainer.stop: it is another kind of thing" in problems
    assert "trainkit.Trainer.epoch is gone" in problems
    assert "trainkit.nn.init.eye_ is gone" in problems
