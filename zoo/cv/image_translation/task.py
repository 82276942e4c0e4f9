"""Image-to-image translation as a task."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.image_translation import Attributes, read_split, read_training_data
from readers.image_translation.dataset import TranslationInputs
from readers.image_translation.faces import write_faces
from readers.scan import Progress
from zoo.cv.image_translation.classifier import Classifier, open_classifier
from zoo.cv.image_translation.config import ImageTranslationExperiment
from zoo.cv.image_translation.cyclegan.architecture import CycleGANArchitecture
from zoo.cv.image_translation.editors.architecture import StarGANArchitecture, STGANArchitecture
from zoo.cv.image_translation.edits import requested_vectors
from zoo.cv.image_translation.metric import TranslationScores
from zoo.cv.image_translation.presenter import TranslationPresenter
from zoo.cv.task import ImageTask


class ImageTranslation(ImageTask[ImageTranslationExperiment, Attributes]):
    config_type = ImageTranslationExperiment
    description_type = Attributes
    architectures: ClassVar = {
        "cyclegan": CycleGANArchitecture,
        "stargan": StarGANArchitecture,
        "stgan": STGANArchitecture,
    }
    presenter_type = TranslationPresenter
    score = "reconstruction_error"
    higher_is_better = False
    sample_name = "drawn faces with and without glasses"

    @classmethod
    def _learns_in_pairs(cls, config: ImageTranslationExperiment) -> bool:
        return bool(getattr(cls.architecture_type(config.architecture_name), "learns_in_pairs", False))

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_faces(folder)

    @classmethod
    def read(cls, config: ImageTranslationExperiment, path: Path, progress: Progress | None) -> Data[Attributes]:
        if config.eval.classifier is not None:
            open_classifier(config.eval.classifier, False)  # so that a wrong name is reported before training starts
        return read_training_data(path, config.data, progress, cls._learns_in_pairs(config), config.eval.attributes)

    @classmethod
    def reference_description(cls, config: ImageTranslationExperiment) -> Attributes:
        names = config.data.attributes or config.data.recipe_attributes
        if cls._learns_in_pairs(config) or not names:
            return Attributes(classes=("A", "B"), are_domains=True)
        return Attributes(classes=names, columns=names)

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Attributes]:
        return read_split(path, split, self.description, self.config.data, progress, self.config.eval.attributes)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return TranslationInputs(inputs, self.config.data, *requested_vectors(self.config.translate, self.description))

    @cached_property
    def _classifier(self) -> Classifier:
        assert self.config.eval.classifier is not None
        return open_classifier(self.config.eval.classifier, self.config.cpu.tune and self.config.cpu.kernels)

    def metric(self) -> TranslationScores:
        return TranslationScores(self.description, (lambda: self._classifier) if self.config.eval.classifier else None)

    @classmethod
    def is_higher_better(cls, name: str) -> bool:
        return name not in ("change", "frechet_distance") and super().is_higher_better(name)

    def score_remarks(self, scores: Mapping[str, float]) -> list[str]:
        if self.config.eval.classifier is None:
            return [
                "A generator that changes nothing would have the best of these scores; look at the pictures in "
                "report.html, or name a classifier in eval.classifier."
            ]
        if "frechet_distance" in scores:
            return [(f"frechet_distance uses the features of {self.config.eval.classifier}, so it is not FID.")]
        return []
