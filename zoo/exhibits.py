"""What a task gives to a run's report: predictions to show, and a confusion matrix.

Shapes and labels are kept apart from a picture's pixels, so that the browser draws them with its own fonts.
"""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from readers.dataset import Dataset, Sample

Color = tuple[int, int, int]
INK = (52, 58, 70)
GREY = (160, 166, 176)
BLUE = (31, 111, 214)
LABEL_SIZE = 12
_MAX_SIDE = 4096
_THUMBNAIL_SIDE = 224
_MAX_LISTED_VALUES = 16
_MAX_NOTE = 300
_MAX_DENSE_CELLS = 1 << 16


@dataclass(frozen=True)
class Case:
    """One evaluated sample, as `Presenter.exhibit` gets it."""

    dataset: Dataset
    """The data set of the split."""
    index: int
    """The sample's index in `dataset`."""
    sample: Sample
    """Its values in the batch, including its labels."""
    prediction: Any
    """Its item from `predict`."""


class Plain(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Shape(Plain):
    """A line through points."""

    points: list[tuple[float, float]]
    """Its points, as (x, y)."""
    color: Color
    """RGB, each from 0 to 255."""
    fill: float = Field(0.0, ge=0, le=1)
    """The opacity of the inside, from 0 to 1."""

    @classmethod
    def box(cls, left: float, top: float, right: float, bottom: float, color: Color, fill: float = 0.0) -> "Shape":
        """Returns a rectangle."""
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        return cls(points=corners, color=color, fill=fill)


class Label(Plain):
    """Text on a picture."""

    x: float
    """The horizontal position of the anchor."""
    y: float
    """The vertical position of the middle of the letters."""
    text: str
    """One short line."""
    anchor: Literal["start", "middle", "end"] = "start"
    """The part of the text that lies at `x`."""


class Picture(Plain):
    """A drawing, with coordinates in pixels from the top left."""

    width: Annotated[int, Field(gt=0, le=_MAX_SIDE)]
    """At most 4,096."""
    height: Annotated[int, Field(gt=0, le=_MAX_SIDE)]
    """At most 4,096."""
    photo: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")] = ""
    """A background from `encode_photo`, stretched over the whole picture."""
    shapes: list[Shape] = []
    """Drawn over the photo."""
    labels: list[Label] = []
    """Drawn over the shapes."""


class Exhibit(Plain):
    """One sample in the report."""

    pictures: dict[str, Picture] = {}
    """Pictures by title, shown side by side."""
    legend: dict[str, Color] = {}
    """The meaning of each colour."""
    notes: dict[str, str] = {}
    """Lines of text by title."""


def encode_photo(pixels: np.ndarray) -> str:
    """Encodes a small uint8 RGB image `[height, width, 3]` as JPEG in base 64."""
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=82)
    return base64.b64encode(buffer.getvalue()).decode()


def exhibit_values(sample: Sample) -> Exhibit:
    """Shows any sample: images as thumbnails, and other values as text."""
    pictures = {}
    notes = {}
    for name, value in sample.items():
        is_image = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] in ((1,), (3,))
        if is_image and value.size:
            pictures[name] = _thumbnail(value)
        else:
            notes[name] = _in_words(value)[:_MAX_NOTE]
    return Exhibit(pictures=pictures, notes=notes)


def _thumbnail(pixels: np.ndarray) -> Picture:
    from PIL import Image

    height, width = (max(1, round(side * _THUMBNAIL_SIDE / max(pixels.shape[:2]))) for side in pixels.shape[:2])
    image = Image.fromarray(np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3))))
    return Picture(width=width, height=height, photo=encode_photo(np.asarray(image.resize((width, height)))))


def _in_words(value: Any) -> str:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biuf":
        return str(value)
    if 0 < value.size <= _MAX_LISTED_VALUES:
        return ", ".join(f"{x:.4g}" if isinstance(x, float) else str(x) for x in value.ravel().tolist())
    extent = f", from {value.min():.4g} to {value.max():.4g}" if value.size else ""
    return f"{value.dtype} {list(value.shape)}{extent}"


class Confusion:
    """A sparse confusion matrix."""

    def __init__(self, classes: Sequence[str], unit: str, rule: str = "", has_nothing: bool = False) -> None:
        """`unit` names what is counted, such as "pixels". `rule` is a sentence to show above the matrix.

        With `has_nothing`, the index `len(classes)` means no object, for missed objects and false positives.
        """
        self.classes = [*classes, "(nothing)"] if has_nothing else list(classes)
        self.unit = unit
        self.rule = rule
        self.has_nothing = has_nothing
        self.counts: Counter[tuple[int, int]] = Counter()

    def add(self, true: np.ndarray, predicted: np.ndarray) -> None:
        """Counts pairs of class indices, given as two flat arrays."""
        size = len(self.classes)
        pairs = true.astype(np.int64) * size + predicted
        if size * size <= _MAX_DENSE_CELLS:  # counting is faster than sorting an image's pixels
            tally = np.bincount(pairs)
            cells = np.flatnonzero(tally)
            counts = tally[cells]
        else:
            cells, counts = np.unique(pairs, return_counts=True)
        self.counts.update({divmod(cell, size): n for cell, n in zip(cells.tolist(), counts.tolist(), strict=True)})

    def merge(self, other: "Confusion") -> None:
        """Adds the counts of another matrix."""
        self.counts.update(other.counts)
