"""A translated image as JSON, as a line, as a file and beside its original."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from readers.dataset import Batch, Dataset, Sample
from readers.image_translation import Attributes
from readers.images.transforms import resize
from zoo.cv.image_translation.architecture import Translation
from zoo.cv.image_translation.config import ImageTranslationExperiment
from zoo.cv.image_translation.edits import in_words
from zoo.cv.image_translation.similarity import mean_error, psnr
from zoo.cv.marked_png import save_marked
from zoo.drawing.images import fitted_size
from zoo.drawing.raster import paint
from zoo.exhibits import Case, Exhibit, Picture, encode_photo
from zoo.presenter import Presenter

_MARK = "paddle-zoo: a translated image"
_MIN_SIDE = 128
_MAX_SIDE = 256


def _picture(pixels: np.ndarray) -> Picture:
    """Enlarged before it is compressed, or JPEG's blocks would pass for the generator's."""
    height, width = fitted_size(pixels.shape, _MIN_SIDE, _MAX_SIDE)
    return Picture(width=width, height=height, photo=encode_photo(resize(pixels, height, width)))


class TranslationPresenter(Presenter[ImageTranslationExperiment, Attributes]):
    pictures_every_evaluation = True

    def report(self, prediction: Translation) -> dict[str, Any]:
        height, width = prediction.image.shape[:2]
        report: dict[str, Any] = {**in_words(prediction.attributes, prediction.target, self.description)}
        if not self.description.are_domains and not np.isnan(prediction.target).any():
            report["attributes"] = self._names(prediction.target)
        return report | {
            "height": height,
            "width": width,
            "change": mean_error(prediction.original, prediction.image),
            "reconstruction_error": mean_error(prediction.original, prediction.reconstruction),
        }

    def _names(self, vector: np.ndarray) -> list[str]:
        return [name for name, value in zip(self.description.classes, vector, strict=True) if value == 1]

    def _edit(self, report: Mapping[str, Any]) -> str:
        if self.description.are_domains:
            return f"{report['from']} to {report['to']}" if report["from"] else f"to {report['to']}"
        parts = [f"{verb} {', '.join(report[verb])}" for verb in ("added", "removed") if report[verb]]
        return "; ".join(parts) or "no attribute changed"

    def headline(self, report: Mapping[str, Any]) -> str:
        return f"{self._edit(report)} (the pixels change by {report['change']:.1%})"

    def _exhibit(self, prediction: Translation) -> Exhibit:
        images = {
            "Input": prediction.original,
            "Translated": prediction.image,
            "Reconstructed": prediction.reconstruction,
        }
        notes = {
            "Edit": self._edit(self.report(prediction)),
            "Reconstruction": f"PSNR {psnr(prediction.original, prediction.reconstruction):.1f} dB",
        }
        return Exhibit(pictures={title: _picture(pixels) for title, pixels in images.items()}, notes=notes)

    def mistakes(self, predictions: Sequence[Translation], batch: Batch) -> list[float]:
        return [mean_error(one.original, one.reconstruction) for one in predictions]

    def exhibit(self, case: Case) -> Exhibit:
        return self._exhibit(case.prediction)

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        if "image_a" in sample:
            pictures = map(_picture, (sample["image_a"], sample["image_b"]))
            return Exhibit(pictures=dict(zip(self.description.classes, pictures, strict=True)))
        notes = {key.capitalize(): ", ".join(self._names(sample[key])) or "none" for key in ("attributes", "target")}
        return Exhibit(pictures={"": _picture(sample["image"])}, notes=notes)

    def write_prediction(self, inputs: Dataset, index: int, prediction: Translation, stem: Path) -> list[Path]:
        return [save_marked(Image.fromarray(prediction.image), stem, _MARK, f"the translation of {inputs.name(index)}")]

    def draw(self, inputs: Dataset, index: int, prediction: Translation, stem: Path) -> list[Path]:
        path = Path(f"{stem}.comparison.png")
        exhibit = self._exhibit(prediction)
        paint(exhibit, [exhibit.notes["Edit"]]).save(path)
        return [path]
