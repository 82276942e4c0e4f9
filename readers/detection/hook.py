"""An image's objects in the form that `data.hook` changes: plain boxes, labels and bitmaps, in the file's pixels."""

import cv2
import numpy as np

from readers.detection import boxes as geometry
from readers.detection.masks import from_windows, to_bitmaps
from readers.detection.truth import ANY_CLASS, Truth
from readers.hook import Hook, Shape

_SHAPES: dict[str, Shape] = {
    "image": ("height", "width", 3),
    "boxes": ("objects", 4),
    "labels": ("objects",),
    "crowds": ("crowds", 4),
    "masks": ("objects", "height", "width"),
}


def _run_lengths(bitmap: np.ndarray) -> bytes:
    left, top, width, height = cv2.boundingRect(bitmap.view(np.uint8))
    return from_windows([(top, left, bitmap[top : top + height, left : left + width])], *bitmap.shape)


def hooked(
    hook: Hook, image: np.ndarray, truth: Truth, has_masks: bool, num_classes: int, rng: np.random.Generator, name: str
) -> tuple[np.ndarray, Truth]:
    """Crowds come last in the result, and have neither a class nor a mask, which training does not read."""
    is_object = ~truth.is_crowd
    sample = {
        "image": np.require(image, requirements="W"),
        "boxes": truth.boxes[is_object],
        "labels": truth.labels[is_object],
        "crowds": truth.boxes[truth.is_crowd],
    }
    if has_masks:
        sample["masks"] = to_bitmaps([truth.masks[index] for index in np.flatnonzero(is_object)], *truth.size)
    sample = hook(sample, rng, name, _SHAPES)
    labels = sample["labels"]
    if not sample["image"].size:
        raise hook.error(name, "an `image` without pixels", "keep at least one")
    if ((labels < 0) | (labels >= num_classes)).any():
        raise hook.error(name, f"`labels` from {labels.min()} to {labels.max()}", f"give 0 to {num_classes - 1}")
    boxes = np.concatenate([sample["boxes"], sample["crowds"]])
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise hook.error(name, "a box that ends before it starts", "give left, top, right and bottom, in this order")
    changed = Truth(
        truth.image_id,
        sample["image"].shape[:2],
        boxes,
        np.concatenate([labels, np.full(len(sample["crowds"]), ANY_CLASS)]),
        np.arange(len(boxes)) >= len(labels),
        geometry.areas(boxes),
        tuple(map(_run_lengths, sample.get("masks", ()))),
    )
    return sample["image"], changed
