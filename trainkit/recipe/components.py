"""This module reads a recipe's components: `Name`, `{type: Name, ...arguments}`, or the user's `file.py:Name`."""

import functools
import inspect
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from trainkit import callbacks, models, nn  # noqa: F401  (importing registers the built-in components)
from trainkit.checkpoint.objects import import_file
from trainkit.data.opening import missing_file
from trainkit.errors import InputError, brief, suggestion
from trainkit.nn.input_spec import InputSpec, input_spec_of
from trainkit.recipe.text.document import Document, describe_failure
from trainkit.recipe.text.hints import meant_by, nearest, respelling
from trainkit.recipe.text.yaml_text import Key
from trainkit.support import registry
from trainkit.support.arguments import problems_with, rules_of
from trainkit.support.signatures import signature_of
from trainkit.tasks.metrics.own import is_metric_object

# A function of these kinds is the component itself, and this many of its arguments come with each call.
_CALLED_WITH = {"loss": 2, "transform": 1, "metric": 2}
# A class of these kinds gets its first argument from the recipe's other parts.
_BUILT_ON_ANOTHER = "optimizer", "schedule"
# The user's own layers state no `input_spec`, so an argument with one of these names is taken for the input's size.
_USUAL_SIZE_ARGUMENTS = "in_channels", "in_features", "num_features", "num_channels"


@dataclass
class Component:
    """This is a layer, loss or other part that a recipe names. `target` is its class or function, not yet called."""

    key: Key
    kind: str
    name: str  # as the filled-in recipe spells it
    target: Callable[..., Any]
    arguments: dict[str, Any]
    extras: dict[str, Any]  # the recipe's own keys, such as `repeat`

    @property
    def is_built_in(self) -> bool:
        """Tell whether it is trainkit's, as opposed to the user's own."""
        return ":" not in self.name

    @property
    def label(self) -> str:
        """Give its name with no file, for messages."""
        return self.name.rpartition(":")[2]

    @property
    def is_balanced(self) -> bool:
        """Tell whether it is a loss whose class weights come from the data."""
        return self.kind == "loss" and str(self.arguments.get("weight")).lower() == "balanced"

    @property
    def _is_function(self) -> bool:
        return self.kind in _CALLED_WITH and not isinstance(self.target, type)

    @functools.cached_property
    def _signature(self) -> list[inspect.Parameter]:
        skipped = _CALLED_WITH[self.kind] if self._is_function else int(self.kind in _BUILT_ON_ANOTHER)
        return list(signature_of(self.target).parameters.values())[skipped:]

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Give the parameters that a recipe may set, by name."""
        named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        hidden = "last_epoch", *getattr(self.target, "_never_stored", ())
        return {item.name: item for item in self._signature if item.kind in named and item.name not in hidden}

    @property
    def input_spec(self) -> InputSpec | None:
        """This is what a built-in layer says of its input. The user's subclass may take something else."""
        return input_spec_of(self.target) if self.is_built_in else None

    @property
    def size_arguments(self) -> tuple[str, ...]:
        """An argument with one of these names is the size of the layer's input along one axis."""
        return (self.input_spec.size_argument,) if self.input_spec else _USUAL_SIZE_ARGUMENTS

    @property
    def inferable(self) -> list[str]:
        """A recipe may leave out these arguments of a model or layer, as they follow from its input or the labels."""
        names = *self.size_arguments, "normalized_shape", "num_classes", "image_size"
        names += ("batch_first", *getattr(self.target, "_taken_from_data", ())) if self.is_built_in else ()
        return [name for name in names if name in self.parameters] if self.kind in ("model", "layer") else []

    def problems(self, supplied: Collection[str]) -> dict[str, str]:
        """Return a message for each wrong or missing argument. Those in `supplied` need not be given."""
        parameters = self.parameters
        takes_any = not self.is_built_in and any(item.kind is item.VAR_KEYWORD for item in self._signature)
        found = problems_with(rules_of(self.target), self.arguments)
        found = {name: message + respelling(self.arguments[name]) for name, message in found.items()}
        if self.is_balanced:
            found.pop("weight", None)
        unknown = [] if takes_any else [name for name in self.arguments if name not in parameters]
        choices = [*parameters, *self.extras]
        for name in unknown:
            if name in ("weights", "trainable") and self.kind == "layer":
                found[name] = f"is for the whole model; write it as model.{name}, beside `layers`"
            else:
                hint = nearest(name, [*choices, "type"] if name.lower() in ("type", "name") else choices)
                found[name] = f"is not an argument of {self.label}. {hint}"
        given = {*self.arguments, *supplied, *(meant_by(name, choices) for name in unknown)}  # a slip is one mistake
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in given and name not in self.inferable:
                found[name] = f"is required by {self.label}; {self._how_to_give(name)}"
        return found

    def _how_to_give(self, name: str) -> str:
        if self.kind in ("model", "layer") and not isinstance(self.target, type) and name in ("x", "input", "inputs"):
            return "a function here builds a module, so to compute with it, call it in an nn.Module's forward"
        return f"write {{type: {os.path.basename(self.name)}, {name}: ...}}"

    def build(self, *first: Any, **more: Any) -> Any:
        """Build the component from the recipe's arguments, with `first` before them and `more` on top."""
        arguments = self.arguments | more
        if self._is_function:
            return functools.partial(self.target, **arguments) if arguments else self.target
        built = self.target(*first, **arguments)
        if (
            self.kind in _CALLED_WITH
            and not callable(built)
            and not (self.kind == "metric" and is_metric_object(built))
        ):
            raise InputError(f"{self.label} is no {self.kind}, as it cannot be called; give it a __call__ method")
        return built

    def filled(self) -> dict[str, Any]:
        """Return the component as the filled-in recipe writes it, with the defaults of a built-in one."""
        parameters = self.parameters.items() if self.is_built_in else ()
        left_out = set(self.inferable) - self.arguments.keys()
        defaults = {name: item.default for name, item in parameters if name not in left_out}
        return {"type": self.name, **defaults, **self.arguments, **self.extras}


class Components:
    """This reads the components of one recipe. A resumed run's own code comes from `stored`, never from the disk."""

    def __init__(self, document: Document, stored: dict[str, Any] | None = None) -> None:
        self.document, self._stored = document, stored
        self.definitions: dict[str, Any] = {}
        document.runs_own_code = stored is not None

    def read(
        self, given: Any, key: Key, kinds: tuple[str, ...], extras: dict[str, Any], supplied: Collection[str] = ()
    ) -> Component | None:
        """Return the component at `key`, or report its mistakes and return None.

        `extras` are the recipe's own keys beside its arguments, with their defaults. Arguments in `supplied` need not
        be given.
        """
        entries = {"type": given} if isinstance(given, str) else given
        if not isinstance(entries, dict) or not isinstance(entries.get("type"), str):
            self.document.report(key, _not_a_component(given, kinds[0]))
            return None
        with self.document.blaming((*key, "type") if entries is given else key):
            name, target = self.find(entries["type"], (*key, "type"), kinds)
            if isinstance(target, nn.Module) and kinds[0] in ("model", "layer"):
                raise InputError(f"{entries['type']} is built already; name its class, or a function that builds it")
            arguments = {word: value for word, value in entries.items() if word != "type" and word not in extras}
            own = {word: entries.get(word, default) for word, default in extras.items()}
            component = Component(key, kinds[0], name, target, arguments, own)
            problems = component.problems(supplied)
            self.document.report_arguments(key, problems)
            return None if problems else component
        return None

    def read_list(self, given: list[Any], key: Key, kind: str) -> list[Component]:
        """Return those components of a list that have no mistakes, and report the others."""
        found = (self.read(item, (*key, place), (kind,), {}) for place, item in enumerate(given))
        return [component for component in found if component is not None]

    def find(self, name: str, key: Key, kinds: tuple[str, ...]) -> tuple[str, Any]:
        """Return the full spelling of `name`, and the class or function that it stands for."""
        if ":" not in name:
            if name.endswith(".py") or not kinds:
                raise InputError(f'name the file and what is in it, as in "file.py:name"; got {brief(name)}')
            known = {cls.__name__.lower(): cls for cls in registry.classes_of(*kinds)}
            if name.lower() not in known:
                hint = nearest(name, [cls.__name__ for cls in known.values()], ' For your own, write "file.py:Name".')
                raise InputError(f"there is no {kinds[0]} named {brief(name)}. {hint}")
            return known[name.lower()].__name__, known[name.lower()]
        self.document.runs_own_code = True
        if self._stored is not None and not self.document.is_overridden(key):
            if name not in self._stored:
                raise InputError(f"the checkpoint does not hold the code of {name}")
            found = self._stored[name]
        else:
            file, _, attribute = name.rpartition(":")
            path = self.document.path(file, key)
            name, found = f"{os.path.abspath(path)}:{attribute}", _from_file(path, attribute)
        if key[0] != "model":  # which is stored as it stands
            self.definitions[name] = found
        return name, found


def _not_a_component(given: Any, kind: str) -> str:
    first = next(iter(given), "") if isinstance(given, dict) and "type" not in given else ""
    if first.lower() in ("type", "name", "class"):
        return f"needs a `type`; write `type` in place of `{first}`"
    if first.startswith("type:"):
        return f"needs a `type`. {nearest(first, ())}"
    if first[:1].isupper():
        return f"write this {kind} as {{type: {first}, ...its arguments}}"
    found = "nothing" if given is None else brief(given)
    return f"must be the {kind}'s name, or {{type: Name, ...its arguments}}; got {found}"


def _from_file(path: Any, name: str) -> Any:
    if path.suffix != ".py" and not os.path.isfile(path):
        written = f"{path.name}:{name}"
        raise InputError(
            f'{brief(written)} names no Python file. Write "file.py:Name" for your own code, and a space after a '
            "key's colon"
        )
    if not os.path.isfile(path):
        raise missing_file(path)
    try:
        module = import_file(path)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"running {path} failed: {describe_failure(error)}") from error
    if not callable(getattr(module, name, None)):
        own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{path} defines no class or function {brief(name)}. {suggestion(name, own)}")
    return getattr(module, name)
