"""A recipe's keys. Their descriptions make the reference in docs/."""

from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trainkit.data.kinds.images.folders import CACHE_MB
from trainkit.errors import brief
from trainkit.recipe.text.document import Document, in_yaml_words
from trainkit.recipe.text.hints import nearest, respelling
from trainkit.recipe.text.yaml_text import Key

Count = Annotated[int, Field(ge=1, le=2**31 - 1), "a whole number from 1 to 2,147,483,647"]
Seed = Annotated[int, Field(ge=0, lt=2**64), "a whole number of 0 or more, below 2**64"]
Positive = Annotated[float, Field(gt=0, le=1e38), "a number above 0"]
Share = Annotated[float, Field(gt=0, lt=1), "a share between 0 and 1, such as 0.1"]
Megabytes = Annotated[int, Field(ge=0, le=2**31 - 1), "a whole number of megabytes, 0 or more"]
Location = Annotated[str, Field(min_length=1, max_length=4096), "the path or name of a data set"]
Text = Annotated[str, Field(min_length=1), "a name"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Data(Section):
    train: Location = Field(
        description="An image folder, a table, a .npz file with `x` and `y`, or a name such as `fashion-mnist:train`."
    )
    val: Location | Share | None = Field(default=None, description="Likewise, or the share of `train` to set aside.")
    transforms: list[Any] = Field(default=[], description="Applied to every input, and stored with the model.")
    augment: list[Any] = Field(default=[], description="Applied in training only, before `Normalize`.")
    image_mode: Literal["L", "RGB"] | None = Field(
        default=None, description="For image folders: grey (`L`) or `RGB`; inferred from the training images."
    )
    skip_damaged: bool = Field(default=False, description="Leave out images that cannot be read, and name them.")
    cache_mb: Megabytes = Field(default=CACHE_MB, description="Memory for resized images; the rest is read each epoch.")
    target: Text | None = Field(
        default=None, description="A table's column to predict: `target`, `label` or `class`, or else the last."
    )
    drop: list[Any] = Field(default=[], description="A table's columns to leave out.")
    categorical: list[Any] = Field(
        default=[], description="A table's columns that hold categories, whatever they look like."
    )
    task: Literal["classification", "regression"] | None = Field(
        default=None, description="For a table; inferred from its target."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="A table's decimal mark, if its numbers do not show it."
    )
    encoding: Text | None = Field(
        default=None, description="A table's encoding, such as `windows-1251`, if it is not Unicode or Windows-1252."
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
        default="Adam", description="With `groups: [{match: PATTERN, lr: ...}]` for some parameters."
    )
    schedule: Any = Field(
        default=None, description="It also takes `interval` (step or epoch), `warmup_steps` and `monitor`."
    )
    metrics: list[Any] | None = Field(
        default=None, description="`accuracy` for classes and `mae` for numbers, by default."
    )
    precision: Any = Field(default="float32", description="A policy, or `{policy: ..., loss_scale: ...}`.")
    step: Text | None = Field(default=None, description="`file.py:fn`, where `fn(model, batch)` returns the loss.")
    fit: Fit = Fit()
    checkpoint: Checkpoint = Checkpoint()
    callbacks: list[Any] = Field(default=[], description="Components with methods such as `on_epoch_end`.")


SomeSection = TypeVar("SomeSection", bound=Section)


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def read_section(cls: type[SomeSection], given: Any, key: Key, document: Document) -> SomeSection:
    """Report the section's mistakes. A value that is wrong gets its default, or None, so that checks can go on."""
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


def _listed(cls: type[Section], name: str, value: Any) -> Any:
    """One item stands for a list of one, and nothing for an empty list."""
    field = cls.model_fields.get(name)
    if field is None or isinstance(value, list) or "list[" not in str(field.annotation):
        return value
    return field.default if value is None else [value]


def _message(cls: type[Section], name: str, details: list[Any]) -> str:
    if details[0]["type"] == "missing":
        return f"is missing, and every recipe needs it. {cls.model_fields[name].description}"
    if details[0]["type"] == "extra_forbidden":
        return f"is not a key. {_place_of(name) or nearest(name, cls.model_fields)}"
    value = details[0]["input"]
    return in_yaml_words(f"must be {_expected(cls.__annotations__[name])}, got {brief(value)}{respelling(value)}")


def _expected(annotation: Any) -> str:
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return str(parts[-1])
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, parts))
    return ", or ".join(map(_expected, parts)) or ("True or False" if annotation is bool else "None")


def _place_of(name: str) -> str | None:
    homes = {"lr": "optimizer", "learning_rate": "optimizer` as `lr", "layers": "model"}
    for section, field in Recipe.model_fields.items():
        if is_section(field.annotation):
            homes |= dict.fromkeys(field.annotation.model_fields, section)  # type: ignore[union-attr]
    if name in Recipe.model_fields:
        return "It belongs at the top level; check its indentation."
    return f"It belongs under `{homes[name]}`." if name in homes else None
