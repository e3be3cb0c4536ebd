"""Small projects of each kind, and reading a report before it becomes HTML, which spares drawing its charts."""

import base64
import csv
import io
from pathlib import Path

import numpy as np
from PIL import Image

from tests.release.command import output_of
from trainkit.reporting.blocks import Cards, Figures, Folded, Notice, Paragraph, Table
from trainkit.reporting.report import make_report

PHOTO_MODEL = "[{type: Conv2d, out_channels: 4, kernel_size: 3}, ReLU, Flatten, {type: Linear, out_features: 2}]"


class Report:
    def __init__(self, *runs, data=None, trust_code=False):
        self.page = make_report(list(map(Path, runs)), data, trust_code)
        self.sections = {section.title: section.blocks for section in self.page.sections}

    def blocks(self, title, kind):
        unfolded = (block.block if isinstance(block, Folded) else block for block in self.sections[title])
        return [block for block in unfolded if isinstance(block, kind)]

    def table(self, title):
        """The section's first table, as {first cell: {heading: cell}}."""
        table = self.blocks(title, Table)[0]
        return {row[0]: dict(zip(table.header[1:], row[1:], strict=True)) for row in table.rows}

    def score(self, name, column):
        return float(self.table("Scores")[name][column].replace(",", ""))

    def cards(self, title):
        return self.blocks(title, Cards)[0].cards

    def drawn(self, title):
        """What each of the section's charts is drawn from."""
        return [figure.draw.keywords for figure in self.blocks(title, Figures)[0].figures]

    def text(self, title):
        return " ".join(block.text for block in self.blocks(title, Paragraph))

    @property
    def notices(self):
        blocks = [*self.page.opening, *(block for section in self.page.sections for block in section.blocks)]
        return " ".join(block.text for block in blocks if isinstance(block, Notice))


def pixels_of(picture):
    file = io.BytesIO(base64.b64decode(picture.url.partition(",")[2]))
    return np.asarray(Image.open(file).convert("RGB")).astype(int)


def linear(outputs):
    return f"[{{type: Linear, out_features: {outputs}}}]"


def fit(model, data, *overrides, out="run", command="fit"):
    """Train in the current folder. `model` and `data` are YAML."""
    rest = "optimizer: {type: Adam, lr: 0.05}\nfit: {epochs: 3, batch_size: 32}\n"
    Path("recipe.yaml").write_text(f"model: {model}\ndata: {data}\n{rest}", "utf-8")
    output_of(command, "recipe.yaml", *overrides, "--out", out)


def write_rows(path, columns):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def plants(count, seed=0):
    """Columns in which `height` decides all targets, up to some noise."""
    random = np.random.default_rng(seed)
    height, luck, error = random.normal(size=(3, count)).round(3)
    size = height + 0.5 * error
    return {
        "luck": luck,
        "soil": random.choice(["clay", "loam", "sand"], count),
        "height": height,
        "kind": np.array(["herb", "shrub", "tree"])[np.digitize(size, [0, 0.8])],
        "price": (500 + 100 * size).round(1),
        "tall": (size > 0.5).astype(int),
        "short": (size < -0.5).astype(int),
    }


def write_plants(path, count, *targets, seed=0):
    columns = plants(count, seed)
    columns = {name: columns[name] for name in ("luck", "soil", "height", *targets)}
    write_rows(path, columns)
    return columns


def write_photos(folder, classes=("dark", "light"), stem="photo"):
    """The first photo of each class looks like the other class."""
    random = np.random.default_rng(0)
    for place, name in enumerate(classes):
        Path(folder, name).mkdir(parents=True)
        for number in range(16):
            pixels = random.integers(60, size=(8, 8, 3)) + 180 * (place ^ (number == 0))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"{stem}{number}.png"))


def write_masks(folder):
    """Each mask marks its image's bright square, at the top left. Only that of 0.png is at the bottom right."""
    for number in range(8):
        image = np.zeros((16, 16), np.uint8)
        image[:8, :8] = 255
        for part, pixels in ("images", image), ("masks", image if number else image[::-1, ::-1]):
            Path(folder, part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(Path(folder, part, f"{number}.png"))


def write_reviews(path, tail=""):
    """The first review has the wrong label."""
    texts = [f"a {('dull', 'fine')[number % 2]} film, take {number}{tail}" for number in range(40)]
    write_rows(path, {"review": texts, "label": ["up", *[("down", "up")[number % 2] for number in range(1, 40)]]})
    return texts
