"""A true and a predicted mask side by side, for the report."""

import numpy as np

from readers.images.transforms import blend
from readers.segmentation import IGNORED, PixelClasses
from readers.segmentation.augment import resize_mask
from readers.segmentation.masks import count_values
from zoo.drawing.images import thumbnail
from zoo.exhibits import Case, Exhibit, Picture, encode_photo

_SIDE = 340


def wrong_share(prediction: np.ndarray, mask: np.ndarray) -> float:
    """Of the labelled pixels."""
    labelled = int(np.count_nonzero(mask != IGNORED))
    return (labelled - int(np.count_nonzero(prediction == mask))) / max(labelled, 1)


def exhibit(case: Case, description: PixelClasses) -> Exhibit:
    """Ignored pixels stay untinted."""
    pixels, (height, width) = thumbnail(case.sample["image"], _SIDE)
    masks = {"Truth": case.sample["mask"], "Prediction": case.prediction}
    small = {title: resize_mask(mask, *pixels.shape[:2]).astype(np.int32) for title, mask in masks.items()}
    pictures = {}
    for title, labels in small.items():
        tint = np.where((labels == IGNORED)[..., None], pixels, np.array(description.colors, np.uint8)[labels])
        pictures[title] = Picture(width=width, height=height, photo=encode_photo(blend(pixels, tint, 0.45)))
    counts = count_values(np.stack(list(small.values())))
    present = sorted(set(counts) - {IGNORED}, key=lambda label: -counts[label])
    return Exhibit(
        pictures=pictures,
        legend={description.classes[label]: description.colors[label] for label in present},
        notes={"Wrong": f"{wrong_share(case.prediction, case.sample['mask']):.1%} of the labelled pixels"},
    )
