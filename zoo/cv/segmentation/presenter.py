"""A predicted mask as JSON, as a line and as pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.segmentation import PixelClasses
from readers.segmentation.dataset import SegmentationInputs
from readers.segmentation.masks import count_values
from readers.segmentation.results import PREDICTED_MARK
from zoo.cv.marked_png import save_marked
from zoo.cv.segmentation.config import SegmentationExperiment
from zoo.cv.segmentation.pictures import exhibit, exhibit_sample, mask_image, overlay, wrong_share
from zoo.exhibits import Case, Exhibit
from zoo.presenter import Presenter

_NUM_IN_HEADLINE = 4


class SegmentationPresenter(Presenter[SegmentationExperiment, PixelClasses]):
    def report(self, prediction: np.ndarray) -> dict[str, Any]:
        counts = sorted(count_values(prediction).items(), key=lambda entry: -entry[1])
        shares = {self.description.classes[index]: count / prediction.size for index, count in counts}
        return {"height": prediction.shape[0], "width": prediction.shape[1], "shares": shares}

    def headline(self, report: Mapping[str, Any]) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in list(report["shares"].items())[:_NUM_IN_HEADLINE])

    def mistakes(self, predictions: Sequence[np.ndarray], batch: Batch) -> list[float]:
        return list(map(wrong_share, predictions, batch["mask"]))

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.description)

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        return exhibit_sample(sample["image"], sample["mask"], self.description)

    def write_prediction(self, inputs: Dataset, index: int, prediction: np.ndarray, stem: Path) -> list[Path]:
        image = mask_image(prediction, self.description.colors)
        return [save_marked(image, stem, PREDICTED_MARK, f"the mask of {inputs.name(index)}")]

    def draw(self, inputs: Dataset, index: int, prediction: np.ndarray, stem: Path) -> list[Path]:
        assert isinstance(inputs, SegmentationInputs)
        mask_path = Path(f"{stem}.mask.png")
        overlay_path = Path(f"{stem}.overlay.png")
        mask_image(prediction, self.description.colors).save(mask_path)
        colors = dict(zip(self.description.classes, self.description.colors, strict=True))
        overlay(inputs.image(index), prediction, colors, self.report(prediction)["shares"]).save(overlay_path)
        return [mask_path, overlay_path]
