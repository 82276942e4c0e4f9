"""A predicted mask as a file to use, over its image, and beside the truth for the report."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from readers.images.transforms import blend, resize
from readers.segmentation import IGNORED, PixelClasses
from readers.segmentation.augment import resize_mask
from readers.segmentation.masks import count_values
from zoo.drawing.colors import TINT
from zoo.drawing.images import fitted_size, thumbnail, with_bars
from zoo.exhibits import Case, Color, Exhibit, Picture, encode_photo

_MAX_SIDE = 1024
_REPORT_SIDE = 340
_SAMPLE_SIDE = 224
_MAX_LEGEND_ROWS = 12


def mask_image(labels: np.ndarray, colors: Sequence[Color]) -> Image.Image:
    """Its values are the class numbers: a palette image, or 16-bit grey beyond 256 classes."""
    image = Image.fromarray(labels)
    if labels.dtype == np.uint8:
        image.putpalette(np.array(colors, np.uint8).tobytes().ljust(3 * 256, b"\0"))
    return image


def _tinted(pixels: np.ndarray, labels: np.ndarray, colors: Sequence[Color]) -> np.ndarray:
    """The mask may be of any size. Ignored pixels stay as they are."""
    labels = resize_mask(labels, *pixels.shape[:2]).astype(np.int32)
    tint = np.where((labels == IGNORED)[..., None], pixels, np.array(colors, np.uint8)[labels])
    return blend(pixels, tint, TINT)


def overlay(pixels: np.ndarray, labels: np.ndarray, colors: dict[str, Color], shares: dict[str, float]) -> Image.Image:
    """The image tinted by class, above a legend of the first few `shares`. `colors` is in class order."""
    pixels = resize(pixels, *fitted_size(labels.shape, 1, _MAX_SIDE))
    rows = list(shares.items())[:_MAX_LEGEND_ROWS]
    return with_bars(_tinted(pixels, labels, list(colors.values())), rows, [colors[name] for name, _ in rows])


def wrong_share(prediction: np.ndarray, mask: np.ndarray) -> float:
    """Of the labelled pixels."""
    labelled = int(np.count_nonzero(mask != IGNORED))
    return (labelled - int(np.count_nonzero(prediction == mask))) / max(labelled, 1)


def _legend(labels: np.ndarray, description: PixelClasses) -> dict[str, Color]:
    """The largest class first."""
    counts = count_values(labels)
    present = sorted(set(counts) - {IGNORED}, key=lambda label: -counts[label])
    return {description.classes[label]: description.colors[label] for label in present}


def exhibit_sample(image: np.ndarray, mask: np.ndarray, description: PixelClasses) -> Exhibit:
    pixels, (height, width) = thumbnail(image, _SAMPLE_SIDE)
    photos = {"Image": pixels, "With its mask": _tinted(pixels, mask, description.colors)}
    return Exhibit(
        pictures={
            title: Picture(width=width, height=height, photo=encode_photo(photo)) for title, photo in photos.items()
        },
        legend=_legend(mask, description),
        notes={"Ignored": f"{np.mean(mask == IGNORED):.1%} of {mask.shape[1]}x{mask.shape[0]} pixels, left untinted"},
    )


def exhibit(case: Case, description: PixelClasses) -> Exhibit:
    pixels, (height, width) = thumbnail(case.sample["image"], _REPORT_SIDE)
    masks = {"Truth": case.sample["mask"], "Prediction": case.prediction}
    small = {title: resize_mask(mask, *pixels.shape[:2]).astype(np.int32) for title, mask in masks.items()}
    return Exhibit(
        pictures={
            title: Picture(width=width, height=height, photo=encode_photo(_tinted(pixels, mask, description.colors)))
            for title, mask in masks.items()
        },
        legend=_legend(np.stack(list(small.values())), description),
        notes={"Wrong": f"{wrong_share(case.prediction, case.sample['mask']):.1%} of the labelled pixels"},
    )
