"""`ListedImageKind` opens a table whose `image` column lists image files."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from annotated_types import MinLen

from trainkit.data.kinds.arrays.kind import ArrayKind
from trainkit.data.kinds.base import DataKind, Line, Location, Preprocessing, RecipeKey, Settings, Starter
from trainkit.data.kinds.images.kind import ImageKind, resizing_for
from trainkit.data.kinds.images.search import DamagedImages
from trainkit.data.kinds.listed_images.later_tables import images_like
from trainkit.data.kinds.tables.images.source import KIND, ListedImages
from trainkit.data.kinds.tables.images.training import images_to_train_on
from trainkit.data.kinds.tables.interpreting import training_cells
from trainkit.data.kinds.tables.kind import TableKind
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.split_columns import point_out_splits
from trainkit.data.kinds.tables.table import check_preprocessing
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.data.sources import Source
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify
from trainkit.support.registry import register

_HOW_TO_READ = "sheet", "encoding", "header", "decimal", "dayfirst"
_TABLE_KEYS = "target", "task", "drop", "categorical", "numeric", "split", *_HOW_TO_READ


@register("data kind")
class ListedImageKind(DataKind):
    """A table names an image file and its targets in each row. To predict, such a table or any images will do."""

    name, plural = KIND, "tables with an `image` column"
    encodes_inputs = False
    keys: ClassVar = {
        **{key: TableKind.keys[key] for key in _TABLE_KEYS},
        **ImageKind.keys,
        "image": RecipeKey(
            TableKind.keys["sheet"].annotation, None, "A table's column of image files. Other inputs are left out."
        ),
        "image_root": RecipeKey(
            Annotated[str, MinLen(1), "a path"] | None,
            None,
            "The folder of those files, from the table's folder or the recipe's. By default it is looked for.",
        ),
    }

    def recognises(self, location: Location) -> bool:
        return False  # only the key `image` tells it from another table

    def stands_in_for(self, other: DataKind) -> bool:
        return True

    def open(self, location: Location, settings: Settings) -> ListedImages:
        options, roots = Options(**{key: settings[key] for key in _TABLE_KEYS}), settings["image_root"] or ()
        return images_to_train_on(
            training_cells(location, options, [str(settings["image"])]),
            options,
            str(settings["image"]),
            [roots, roots] if isinstance(roots, str) else roots,
            mode=settings["image_mode"],
            skip_damaged=settings["skip_damaged"],
            cache_mb=settings["cache_mb"],
        )

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        if TableKind().recognises(location):
            return images_like(location, preprocessing, with_targets)
        if ArrayKind().recognises(location):
            source = ArrayKind().reopen(location, preprocessing, with_targets)
        elif with_targets and preprocessing["task"] != "classification":
            raise InputError(f"the model's targets are columns of a table, and {location} is not one")
        elif with_targets:
            source = ImageKind().reopen(location, preprocessing, with_targets)
        else:
            source = ImageKind().open_to_predict([location], preprocessing)[0]
        if with_targets:
            self.adapt(source, preprocessing)
        return source

    def open_validation(self, location: Location, settings: Settings, train: Source) -> Source:
        source = super().open_validation(location, settings, train)
        if isinstance(source, ListedImages) and isinstance(train, ListedImages):
            source.share_cache_of(train)
        return source

    def open_to_predict(self, locations: Sequence[Location], preprocessing: Preprocessing) -> list[Source]:
        if any(kind.recognises(location) for kind in (TableKind(), ArrayKind()) for location in locations):
            return super().open_to_predict(locations, preprocessing)
        return ImageKind().open_to_predict(locations, preprocessing)

    def adapt(self, source: Source, preprocessing: Preprocessing) -> None:
        target, own = preprocessing["target"], (source.preprocessing or {}).get("target")
        if "std" in target and source.targets is not None and own != target:
            raise InputError(f"the targets of {source.name} are not scaled as in training; give the path of a table")
        ImageKind().adapt(source, preprocessing)

    def check_stored(self, preprocessing: Preprocessing) -> None:
        check_preprocessing(preprocessing)
        image = preprocessing["image"]
        texts = [image[key] for key in ("name", "root", "full_root", "table")]
        texts += [image["tags"][key] for key in ("name", "separator")] if "tags" in image else []
        if not all(isinstance(text, str) and text for text in texts):
            raise TypeError("the column of images is not described")

    def report_choices(self, train: Source) -> Settings:
        found = train.preprocessing or {}
        notify(f"{train.name}: {_about(train)}")
        return {"target": _target_setting(found), "task": found["task"], "image_root": found["image"]["root"]}

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        try:
            source = self.open(train, settings)
        except DamagedImages:
            source = self.open(train, settings | {"skip_damaged": True})
        found = source.preprocessing
        stated = (key for key in (*_HOW_TO_READ, "categorical", "numeric") if settings[key] not in (None, []))
        lines = [
            *(Line(key, settings[key]) for key in stated),
            Line("image", found["image"]["name"], "the column of files; other inputs are left out"),
            Line("image_root", found["image"]["root"], "their folder, from that of the table"),
            Line("target", _target_setting(found)),
            Line("task", found["task"], "to change it or the target, run init again"),
        ]
        if val is None and settings["split"] is None:
            others = [found["image"]["name"], *settings["drop"], *(fitted["name"] for fitted in target_columns(found))]
            lines[:0] = point_out_splits(source.cells, others)
        if found["skip_damaged"]:
            lines.append(Line("skip_damaged", True, "some files cannot be read; each run names them"))
        return Starter(source, _about(source), lines, resizing_for([source], crops=found["task"] != "regression"))


def _target_setting(preprocessing: Preprocessing) -> Any:
    if "tags" in preprocessing["image"]:
        return preprocessing["image"]["tags"]["name"]
    names = [fitted["name"] for fitted in target_columns(preprocessing)]
    return names[0] if len(names) == 1 else names


def _about(source: Source) -> str:
    found, classes = source.preprocessing or {}, source.classes or []
    image, target = found["image"], _target_setting(found)
    what = {
        "classification": f"one of {len(classes)} classes: {listing(classes)}",
        "multilabel": f"{len(classes)} labels that may all apply",
        "regression": "a quantity" if isinstance(target, str) else "quantities",
    }[found["task"]]
    targets = listing(map(brief, [target] if isinstance(target, str) else target))
    return f"{len(source):,} images, listed in {brief(image['name'])}, to predict {targets}, {what}."
