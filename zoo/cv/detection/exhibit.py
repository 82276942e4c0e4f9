"""An image's objects and its detections side by side, for the report."""

from collections.abc import Sequence

import numpy as np

from readers.detection import boxes as geometry
from readers.detection.truth import ANY_CLASS, Detections, Truth
from readers.images.transforms import resize
from zoo.cv.detection.pictures import class_color, tint_masks
from zoo.drawing.images import thumbnail
from zoo.exhibits import LABEL_SIZE, Case, Exhibit, Label, Picture, Shape, encode_photo
from zoo.matching import MIN_OVERLAP, Pairs, pair_up

_SIDE = 360
_MAX_DRAWN, _MAX_NAMED, _MAX_NAME = 200, 8, 24


def pairs(truth: Truth, found: Detections, num_classes: int, min_score: float) -> Pairs:
    """A detection that lies in a crowd of its class is no false alarm."""
    order = np.argsort(-found.scores, kind="stable")[: np.count_nonzero(found.scores >= min_score)]
    boxes, labels, crowd = found.boxes[order, None], found.labels[order], truth.is_crowd
    inside = geometry.intersection(boxes, truth.boxes[crowd]) >= MIN_OVERLAP * geometry.areas(boxes)
    inside &= (truth.labels[crowd] == labels[:, None]) | (truth.labels[crowd] == ANY_CLASS)
    overlap = geometry.iou(boxes, truth.boxes[~crowd])
    return pair_up(overlap, truth.labels[~crowd], labels, num_classes, inside.any(axis=1))


def _picture(image: np.ndarray, owner: Truth | Detections, chosen: list[int], names: Sequence[str]) -> Picture:
    """Names would bury an image of many objects, which leaves them to the legend."""
    pixels, (height, width) = thumbnail(image, _SIDE)
    largest_first = sorted(chosen, key=lambda at: -geometry.areas(owner.boxes[at]))
    scale = np.tile([width / owner.size[1], height / owner.size[0]], 2)
    boxes = geometry.clip(owner.boxes[chosen] * scale, height, width).tolist()
    labels = [
        Label(x=box[0] + 3, y=box[1] + LABEL_SIZE * 0.7, text=name)
        if box[0] < width / 2
        else Label(x=box[2] - 3, y=box[1] + LABEL_SIZE * 0.7, text=name, anchor="end")
        for box, name in zip(boxes, names, strict=True)
    ]
    return Picture(
        width=width,
        height=height,
        photo=encode_photo(tint_masks(resize(pixels, height, width), owner, largest_first)),
        shapes=[
            Shape.box(a, b, c, d, class_color(owner.labels[at])) for (a, b, c, d), at in zip(boxes, chosen, strict=True)
        ],
        labels=labels if len(labels) <= _MAX_NAMED else [],
    )


def exhibit(case: Case, classes: Sequence[str], min_score: float) -> Exhibit:
    truth, found, (height, width) = case.sample["truth"], case.prediction, case.sample["size"].astype(int)
    image = case.sample["image"][:height, :width]
    true = np.flatnonzero(~truth.is_crowd)[:_MAX_DRAWN].tolist()
    shown = np.flatnonzero(found.scores >= min_score)[:_MAX_DRAWN].tolist()
    scored = [f"{classes[found.labels[at]][:_MAX_NAME]} {found.scores[at]:.0%}" for at in shown]
    return Exhibit(
        pictures={
            "Truth": _picture(image, truth, true, [classes[truth.labels[at]][:_MAX_NAME] for at in true]),
            f"Detections from {min_score:.0%}": _picture(image, found, shown, scored),
        },
        legend={classes[label]: class_color(label) for label in np.union1d(truth.labels[true], found.labels[shown])},
        notes={"Objects": pairs(truth, found, len(classes), min_score).in_words()},
    )
