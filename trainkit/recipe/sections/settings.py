"""This module declares a recipe's keys. Their descriptions make the reference in docs/."""

from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from trainkit.data.kinds import all_kinds
from trainkit.data.transforms.views import ViewsName
from trainkit.errors import brief
from trainkit.recipe.text.document import Document, in_yaml_words
from trainkit.recipe.text.hints import nearest, respelling
from trainkit.recipe.text.yaml_text import Key

Count = Annotated[int, Field(ge=1, le=2**31 - 1), "a whole number from 1 to 2,147,483,647"]
Seed = Annotated[int, Field(ge=0, lt=2**64), "a whole number of 0 or more, below 2**64"]
Positive = Annotated[float, Field(gt=0, le=1e38), "a number above 0"]
Share = Annotated[float, Field(gt=0, lt=1), "a share between 0 and 1, such as 0.1"]
Location = Annotated[str, Field(min_length=1, max_length=4096), "the path or name of a data set"]
Text = Annotated[str, Field(min_length=1), "a name"]
Steps = Annotated[dict[str, Text], Field(min_length=1), "a mapping with one for each optimizer"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Data(Section):
    # Each kind of data adds its own keys to these: see `recipe_section`.
    train: Location = Field(
        description="A folder of classes or of `images` and `masks`, a table, a .npz file with `x` and `y`, or a name "
        "such as `fashion-mnist:train`. A .zip or .tar file stands for its folder."
    )
    val: Location | Share | None = Field(default=None, description="Likewise, or the share of `train` to set aside.")
    test: Location | None = Field(default=None, description="Scored once, when the run ends. Nothing else sees it.")
    transforms: list[Any] = Field(default=[], description="Applied to every input, and stored with the model.")
    augment: list[Any] = Field(default=[], description="Applied in training only, before `Normalize`.")
    views: ViewsName | None = Field(
        default=None,
        description="`mirror`, `five_crop` or `ten_crop`: outside training, outputs are averaged over these.",
    )


class Fit(Section):
    epochs: Count = Field(default=5, description="The total, also on resume.")
    batch_size: Count = Field(default=128, description="Samples for each update.")
    micro_batch_size: Count | None = Field(default=None, description="Samples for each forward pass, if fewer.")
    clip_grad_norm: Positive | None = Field(default=None, description="The largest norm of all gradients together.")
    shuffle: bool = Field(default=True, description="A new order of the samples in each epoch.")
    deterministic: Literal[True, "warn", False] = Field(
        default=True, description="Stop at code that would not reproduce."
    )


class Checkpoint(Section):
    every_steps: Count | None = Field(default=None, description="Save this often, as well as at each epoch's end.")
    every_minutes: Positive | None = Field(default=None, description="Likewise, by the clock.")
    keep: Count | None = Field(default=2, description="How many step files stay; `null` keeps all.")
    monitor: Text | None = Field(
        default=None, description="The score that picks `best`: `val_loss`, or `loss` with no `val`."
    )
    mode: Literal["min", "max"] | None = Field(
        default=None, description="Which way is better; known for built-in scores."
    )


class Recipe(Section):
    seed: Seed = Field(default=0, description="For all randomness, initial weights too.")
    model: Any = Field(
        description="`layers`, or the `type` of a model with its arguments. It also takes `weights` (a file, a run "
        "or `hf:OWNER/REPO`) and `trainable` (patterns of state_dict keys; the rest is frozen)."
    )
    data: Data
    loss: Any = Field(default=None, description="The default follows the targets. `weight: balanced` weighs classes.")
    optimizer: Any = Field(
        default="Adam",
        description="With `groups: [{match: PATTERN, lr: ...}]` for some parameters. Several go by name, "
        "and each trains what its `match` names, or else the part of the model that has its name.",
    )
    schedule: Any = Field(
        default=None, description="It also takes `interval` (step or epoch), `warmup_steps` and `monitor`."
    )
    metrics: list[Any] | None = Field(
        default=None, description="`accuracy` for classes and `mae` for numbers, by default."
    )
    precision: Any = Field(default="float32", description="A policy, or `{policy: ..., loss_scale: ...}`.")
    step: Text | Steps | None = Field(
        default=None,
        description="`file.py:fn`, where `fn(model, batch)` returns the loss; or one for each optimizer, by its name.",
    )
    fit: Fit = Fit()
    checkpoint: Checkpoint = Checkpoint()
    callbacks: list[Any] = Field(default=[], description="Components with methods such as `on_epoch_end`.")


def recipe_section() -> type[Recipe]:
    """Return the class of whole recipes, whose `data` has the keys of every kind of data."""
    keys: dict[str, Any] = {
        name: (key.annotation, Field(default=key.default, description=key.description))
        for kind in all_kinds()
        for name, key in kind.keys.items()
    }
    return create_model("Recipe", __base__=Recipe, data=(create_model("Data", __base__=Data, **keys), ...))


SomeSection = TypeVar("SomeSection", bound=Section)


def is_section(kind: Any) -> bool:
    """Say whether a field's annotation is a section with keys of its own."""
    return isinstance(kind, type) and issubclass(kind, Section)


def read_section(cls: type[SomeSection], given: Any, key: Key, document: Document) -> SomeSection:
    """Read a section and report its mistakes. A wrong value gets its default, or None, so that checks can go on."""
    fields = cls.model_fields
    if not isinstance(given, dict | None):
        first = next(iter(fields))
        message = f"must be a mapping, such as {{{first}: ...}}, got {brief(given)}{respelling(given)}"
        document.report(key, in_yaml_words(message))
        return cls.model_construct(**{name: None for name, field in fields.items() if field.is_required()})
    values = {name: _listed(cls, name, value) for name, value in (given or {}).items()}
    inner = {
        name: read_section(field.annotation, values.get(name), (*key, name), document)  # type: ignore[arg-type]
        for name, field in fields.items()
        if is_section(field.annotation)
    }
    try:
        return cls.model_validate(values | inner)
    except ValidationError as error:
        by_name: dict[str, list[Any]] = {}
        for detail in error.errors():
            by_name.setdefault(str(detail["loc"][0]), []).append(detail)
    for name, details in by_name.items():
        document.report((*key, name), _message(cls, name, details))
    sound = {name: value for name, value in (values | inner).items() if name not in by_name}
    return cls.model_construct(**{name: None for name, field in fields.items() if field.is_required()} | sound)


def _mentions_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_mentions_list, get_args(annotation)))


def _listed(cls: type[Section], name: str, value: Any) -> Any:
    """Where a key takes a list, let one item stand for a list of one, and nothing for an empty list."""
    field = cls.model_fields.get(name)
    if field is None or isinstance(value, list) or not _mentions_list(field.annotation):
        return value
    return field.default if value is None else [value]


def _message(cls: type[Section], name: str, details: list[Any]) -> str:
    if details[0]["type"] == "missing":
        return f"is missing, and every recipe needs it. {cls.model_fields[name].description}"
    if details[0]["type"] == "extra_forbidden":
        return f"is not a key. {_place_of(name) or nearest(name, cls.model_fields)}"
    value = details[0]["input"]
    return in_yaml_words(
        f"must be {_expected(get_type_hints(cls, include_extras=True)[name])}, got {brief(value)}{respelling(value)}"
    )


def _expected(annotation: Any) -> str:
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return str(parts[-1])
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, parts))
    return ", or ".join(map(_expected, parts)) or ("True or False" if annotation is bool else "None")


def _place_of(name: str) -> str | None:
    homes = {"lr": "optimizer", "learning_rate": "optimizer` as `lr", "layers": "model"}
    for section, field in recipe_section().model_fields.items():
        if is_section(field.annotation):
            homes |= dict.fromkeys(field.annotation.model_fields, section)  # type: ignore[union-attr]
    if name in Recipe.model_fields:
        return "It belongs at the top level; check its indentation."
    return f"It belongs under `{homes[name]}`." if name in homes else None
