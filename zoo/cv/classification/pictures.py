"""An image as the model saw it, with its class and the model's guesses, for the report."""

from collections.abc import Sequence

from zoo.cv.classification.metric import ranking
from zoo.drawing.images import thumbnail
from zoo.exhibits import Case, Exhibit, Picture, encode_photo

_SIDE = 224


def exhibit(case: Case, classes: Sequence[str]) -> Exhibit:
    probabilities = case.prediction["probabilities"]
    label = int(case.sample["label"])
    pixels, (height, width) = thumbnail(case.sample["image"], _SIDE)
    first, *others = ranking(probabilities)[:2].tolist()
    if first == label:
        shown = dict(zip(("Right", "Next"), (first, *others), strict=False))
    else:
        shown = {"Said": first, "Is": label}
    return Exhibit(
        pictures={"": Picture(width=width, height=height, photo=encode_photo(pixels))},
        notes={title: f"{classes[at]} ({probabilities[at]:.1%})" for title, at in shown.items()},
    )
