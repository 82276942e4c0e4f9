"""An image as the model saw it, with its classes and the model's guesses, for the report."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from readers.dataset import Sample
from zoo.class_scores import ranking
from zoo.drawing.images import thumbnail
from zoo.exhibits import Case, Exhibit, Picture, encode_photo

_SIDE = 224


def _with_notes(image: np.ndarray, notes: dict[str, str]) -> Exhibit:
    pixels, (height, width) = thumbnail(image, _SIDE)
    return Exhibit(pictures={"": Picture(width=width, height=height, photo=encode_photo(pixels))}, notes=notes)


def _listed(indices: Iterable[int], shares: np.ndarray, classes: Sequence[str]) -> str:
    return ", ".join(f"{classes[at]} ({shares[at]:.1%})" for at in indices)


def exhibit(case: Case, classes: Sequence[str]) -> Exhibit:
    probabilities = case.prediction["probabilities"]
    label = int(case.sample["label"])
    first, *others = ranking(probabilities)[:2].tolist()
    if first == label:
        shown = dict(zip(("Correct", "Second choice"), (first, *others), strict=False))
    else:
        shown = {"Predicted": first, "Label": label}
    notes = {title: _listed([at], probabilities, classes) for title, at in shown.items()}
    return _with_notes(case.sample["image"], notes)


def exhibit_multi_label(case: Case, classes: Sequence[str], threshold: float) -> Exhibit:
    probabilities = case.prediction["probabilities"]
    order = ranking(probabilities)
    is_true = case.sample["label"][order] > 0
    is_predicted = probabilities[order] >= threshold
    groups = {"Correct": is_true & is_predicted, "Missed": is_true & ~is_predicted, "Wrong": ~is_true & is_predicted}
    notes = {title: _listed(order[chosen], probabilities, classes) for title, chosen in groups.items() if chosen.any()}
    return _with_notes(case.sample["image"], notes or {"Correct": "no label"})


def exhibit_sample(sample: Sample, classes: Sequence[str]) -> Exhibit:
    """A mixed sample's classes are given with their shares."""

    def as_vector(label: Any) -> Any:
        return label if np.ndim(label) else np.arange(len(classes)) == label

    share = float(sample.get("share", 1))
    target = share * as_vector(sample["label"]) + (1 - share) * as_vector(sample.get("other_label", sample["label"]))
    present = ranking(target)[: np.count_nonzero(target)]
    names = [classes[at] if np.isclose(target[at], 1) else _listed([at], target, classes) for at in present]
    return _with_notes(sample["image"], {"Label": ", ".join(names) or "no label"})
