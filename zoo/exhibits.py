"""What a task gives a run's report: predictions to look at, and which classes were taken for which.

A picture's shapes and words are not painted into its pixels, so the reader's browser sets them in its own fonts.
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
    """One sample of an evaluation. `sample` is its row of the batch."""

    dataset: Dataset
    index: int
    sample: Sample
    prediction: Any


class Plain(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Shape(Plain):
    """A line through points, whose inside is filled with the opacity `fill`."""

    points: list[tuple[float, float]]
    color: Color
    fill: float = Field(0.0, ge=0, le=1)

    @classmethod
    def box(cls, left: float, top: float, right: float, bottom: float, color: Color, fill: float = 0.0) -> "Shape":
        corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        return cls(points=corners, color=color, fill=fill)


class Label(Plain):
    x: float
    y: float  # of the middle of the letters
    text: str
    anchor: Literal["start", "middle", "end"] = "start"


class Picture(Plain):
    """Positions count from the top left. `photo`, from `encode_photo`, is stretched over the whole."""

    width: Annotated[int, Field(gt=0, le=_MAX_SIDE)]
    height: Annotated[int, Field(gt=0, le=_MAX_SIDE)]
    photo: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$")] = ""
    shapes: list[Shape] = []
    labels: list[Label] = []


class Exhibit(Plain):
    """One prediction: pictures side by side under their titles, the meaning of their colours, and lines of text."""

    pictures: dict[str, Picture] = {}
    legend: dict[str, Color] = {}
    notes: dict[str, str] = {}


def encode_photo(pixels: np.ndarray) -> str:
    """[height, width, 3] uint8, already small, as JPEG in base 64."""
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=82)
    return base64.b64encode(buffer.getvalue()).decode()


def exhibit_values(sample: Sample) -> Exhibit:
    """For a sample whose meaning is not known."""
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
    """How often each true class was taken for each class. Only the pairs that occur take memory."""

    def __init__(self, classes: Sequence[str], unit: str, rule: str = "", has_nothing: bool = False) -> None:
        """With `has_nothing`, the number after the last class stands for a miss, or for a false alarm's truth."""
        self.classes = [*classes, "(nothing)"] if has_nothing else list(classes)
        self.unit = unit
        self.rule = rule
        self.has_nothing = has_nothing
        self.counts: Counter[tuple[int, int]] = Counter()

    def add(self, true: np.ndarray, predicted: np.ndarray) -> None:
        size = len(self.classes)
        pairs = true.astype(np.int64) * size + predicted
        if size * size <= _MAX_DENSE_CELLS:  # which needs no sort of an image's pixels
            tally = np.bincount(pairs)
            cells = np.flatnonzero(tally)
            counts = tally[cells]
        else:
            cells, counts = np.unique(pairs, return_counts=True)
        self.counts.update({divmod(cell, size): n for cell, n in zip(cells.tolist(), counts.tolist(), strict=True)})

    def merge(self, other: "Confusion") -> None:
        self.counts.update(other.counts)
