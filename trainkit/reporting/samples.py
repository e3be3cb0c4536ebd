"""`Samples` shows a sample as what it is: a photo, a sentence, a table's row, or numbers."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.data.kinds.tables.text.table import TextTable
from trainkit.data.sources import Subset
from trainkit.errors import InputError
from trainkit.reporting.blocks import Block, Card, Notice, Paragraph, Picture, counted, sentence
from trainkit.reporting.measuring.grad_cam import grad_cam
from trainkit.reporting.measuring.scoring import Scored
from trainkit.reporting.pictures import image_of, is_image, picture, with_heat
from trainkit.support.text import shortened

_MOST_VALUES = 12
_LONGEST_VALUE = 80


class Samples:
    """This makes the cards of one section. A row shows the `leading_columns` first, if it has too many for all."""

    def __init__(self, scored: Scored, leading_columns: Sequence[str] = ()) -> None:
        self._scored, self._source, self._leading_columns = scored, scored.source, leading_columns
        first = self._as_stored(0)
        self.are_images = isinstance(self._whole, ImageFiles) or is_image(first.shape, first.dtype)
        self._heat_notes: list[Block] = []

    @property
    def _whole(self) -> object:
        return self._source.source if isinstance(self._source, Subset) else self._source

    def _as_stored(self, place: int) -> NDArray:
        return np.asarray(self._source.fetch(np.array([place]), (0,))[0][0])

    def as_input(self, place: int) -> NDArray:
        """Return a sample as the model got it, after the transforms."""
        return np.array(self._scored.loader.load(np.array([place])).inputs.numpy()[0])

    def name(self, place: int) -> str:
        """Say where a sample is to be found. A photo's path starts at its data set, and not at the disk's root."""
        whole = self._whole
        number = int(self._source.indices[place]) if isinstance(self._source, Subset) else place
        if isinstance(whole, ImageFiles):
            return os.path.join(*whole.paths[number].parts[-2:])
        if isinstance(whole, Table):
            return f"{os.path.basename(whole.name)}, row {whole.lines[number]}"
        return f"{os.path.basename(self._source.name)}[{number}]"

    def card(self, place: int, verdict: Sequence[tuple[str, str]], beside: Sequence[Picture] = ()) -> Card:
        """Return a sample's card. An image has the pictures `beside` next to it."""
        card, source = Card(self.name(place), verdict), self._source
        if self.are_images:
            return card._replace(pictures=[picture(image_of(self._as_stored(place)), "image"), *beside])
        if isinstance(source, TextTable):
            return card._replace(sentence=str(source.texts[place]))
        if isinstance(source, Table):
            return card._replace(values=self._row(source, place))
        values = self._as_stored(place)
        return card._replace(values=[(f"x {values.shape}", first_values(values))])

    def _row(self, table: Table, place: int) -> list[tuple[str, str]]:
        """Return the cells that the model reads. Columns that it leaves out, such as names, stay off the page."""
        names = [fitted["name"] for fitted in table.preprocessing["columns"]]
        shown = set([*self._leading_columns, *names][:_MOST_VALUES]) if len(names) > _MOST_VALUES else set(names)
        pairs = [(name, shortened(str(table.cells[name][place]), _LONGEST_VALUE)) for name in names if name in shown]
        return pairs if len(shown) == len(names) else [*pairs, ("…", counted(len(names) - len(shown), "more column"))]

    def backdrop(self, place: int) -> Image.Image:
        """Return the image that the model's output lines up with."""
        return image_of(self.as_input(place))

    def heat(self, place: int, direction: NDArray, subject: str) -> list[Picture]:
        """Return the picture of Grad-CAM for a weighted sum of the outputs, or none. `heat_notes` says why."""
        if not self.are_images:
            return []
        try:
            heat = grad_cam(self._scored.model_for(place).objective.model, self.as_input(place), direction)
        except InputError as error:
            self._heat_notes = [Notice(f"There is no Grad-CAM, because {sentence(error)}")]
            return []
        self._heat_notes = [Paragraph(_ABOUT_HEAT)]
        caption = f"Grad-CAM: {shortened(subject, 30)}" if heat.any() else f"Grad-CAM: no place for {subject}"
        return [picture(with_heat(self.backdrop(place), heat), caption)]

    def heat_notes(self) -> list[Block]:
        """Return how to read the pictures that `heat` has made, or why it made none."""
        return self._heat_notes


_ABOUT_HEAT = (
    "Beside each image is the model's input, where Grad-CAM marks in red and yellow the places that speak most for the "
    "answer in its caption."
)


def first_values(values: NDArray) -> str:
    """List the first of an array's numbers."""
    first = values.reshape(-1)[:_MOST_VALUES].tolist()
    shown = ", ".join(str(value) if isinstance(value, int) else f"{value:.4g}" for value in first)
    return f"{shown}, …" if values.size > _MOST_VALUES else shown


def target_names(scored: Scored, count: int) -> list[str]:
    """Return the names of so many quantities, which are a table's columns or else their places in y."""
    preprocessing = scored.trained.preprocessing or {}
    if "target" in preprocessing and len(columns := target_columns(preprocessing)) == count:
        return [fitted["name"] for fitted in columns]
    return ["y"] if count == 1 else [f"y[:, {place}]" for place in range(count)]
