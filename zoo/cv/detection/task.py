"""Object detection and instance segmentation as a task."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from readers.dataset import Data, Dataset
from readers.detection import Needs, ObjectClasses, read_split, read_training_data
from readers.detection.dataset import AnnotatedImages, ByAspect, DetectionInputs
from readers.detection.result_checks import ResultChecker, judge_result_boxes
from readers.detection.results import load_results, to_detections, with_padded_ids
from readers.detection.shapes import write_shapes
from readers.detection.truth import UNKNOWN_SIZE
from readers.errors import DataError, some
from readers.images.color_tables import VOC
from readers.order import Order, Sequential
from readers.reading import Reading
from readers.scan import Progress
from zoo.class_naming import Names, choose_names
from zoo.cv.class_names import COCO, COCO_BY_ID
from zoo.cv.detection.architecture import DetectionArchitecture
from zoo.cv.detection.cascade_rcnn import CascadeRCNNArchitecture
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.mask_rcnn import MaskRCNNArchitecture
from zoo.cv.detection.metric import CocoAP
from zoo.cv.detection.presenter import DetectionPresenter
from zoo.cv.detection.retinanet import RetinaNetArchitecture
from zoo.cv.detection.voc_ap import VOC_SCORES
from zoo.cv.task import ImageTask
from zoo.errors import ConfigError
from zoo.task import Scored


def _metric(config: DetectionExperiment, classes: Sequence[str], with_masks: bool) -> CocoAP:
    """Choosing one of VOC's metrics turns both on."""
    detect = config.detect
    return CocoAP(classes, with_masks, detect.max_detections, detect.draw_score, config.eval.score in VOC_SCORES)


class Detection(ImageTask[DetectionExperiment, ObjectClasses]):
    config_type = DetectionExperiment
    description_type = ObjectClasses
    architectures: ClassVar = {
        "mask_rcnn": MaskRCNNArchitecture,
        "cascade_rcnn": CascadeRCNNArchitecture,
        "retinanet": RetinaNetArchitecture,
    }
    presenter_type = DetectionPresenter
    score = "box_ap"
    has_fixed_shapes = False
    sample_name = "generated shapes"

    @classmethod
    def architecture_type(cls, name: str | None) -> type[DetectionArchitecture[Any, Any]]:
        kind = super().architecture_type(name)
        if not issubclass(kind, DetectionArchitecture):
            raise ConfigError(f"model.name: {name} is not a subclass of DetectionArchitecture; name one that is.")
        return kind

    @classmethod
    def needs(cls, config: DetectionExperiment) -> Needs:
        """What the model asks of the reader."""
        kind = cls.architecture_type(config.architecture_name)
        return Needs(
            masks=kind.has_masks(config),
            anchors=None,
            num_classes=config.model.num_classes,
            max_detections=config.detect.max_detections,
            targets=kind.targets(config),
        )

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_shapes(folder)

    @classmethod
    def read(cls, config: DetectionExperiment, path: Path, progress: Progress | None) -> Data[ObjectClasses]:
        data = read_training_data(path, config.data, cls.needs(config), progress)
        warnings = cls.architecture_type(config.architecture_name).warnings(config)
        return replace(data, detected=[*data.detected, *warnings])

    @classmethod
    def reference_description(cls, config: DetectionExperiment) -> ObjectClasses:
        numbers = tuple(range(1, (config.model.num_classes or len(COCO)) + 1))
        return ObjectClasses(classes=tuple(map(str, numbers)), category_ids=numbers)

    @classmethod
    def name_classes(cls, description: ObjectClasses, names: Names, say: Callable[[str], None]) -> ObjectClasses:
        known = {"COCO": [list(COCO.values()), list(COCO_BY_ID.values())], "VOC": [list(VOC.names[1:])]}
        classes = choose_names(len(description.classes), names, known, say)
        ids = tuple(COCO) if classes == tuple(COCO.values()) else description.category_ids
        return description.model_copy(update={"classes": classes, "category_ids": ids})

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[ObjectClasses]:
        return read_split(path, split, self.description, self.config.data, self.needs(self.config), progress)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return DetectionInputs(inputs, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        if not training:
            return Sequential(len(dataset), self.config.eval.batch_size or 1)
        assert isinstance(dataset, AnnotatedImages)
        return ByAspect(dataset.is_tall, self.config.train.batch_size, self.config.seed, self.config.train.drop_last)

    def metric(self) -> CocoAP:
        return _metric(self.config, self.description.classes, self.needs(self.config).masks)

    @classmethod
    def score_file(cls, config: DetectionExperiment, results: Path, path: Path, split: str) -> Scored:
        """Masks are scored if the config and the results both have them."""
        reading = Reading(config.data)
        found = load_results(results, reading)
        has_masks = any(record.get("segmentation") for records in found.values() for record in records)
        needs = cls.needs(config)
        if found and not has_masks:
            needs = replace(needs, masks=False)
        data = read_split(path, split, None, config.data, needs, scored_ids=found.keys())
        part = data.splits[split]
        dataset = part.dataset
        assert isinstance(dataset, AnnotatedImages)
        labels = {str(own): label for label, own in enumerate(dataset.category_ids)}
        metric = _metric(config, data.description.classes, needs.masks)
        truths = [*map(dataset.truth, range(len(dataset))), *part.findings.missed]
        found = with_padded_ids(found, (truth.image_id for truth in truths))
        box_format = judge_result_boxes(found, iter(truths[: len(dataset)]), results, config.data)
        checker = ResultChecker(part.findings)
        for truth in truths:
            if truth.size == UNKNOWN_SIZE:  # its results cannot be read without it
                metric.miss(truth)
                continue
            records = found.pop(str(truth.image_id), [])
            detections = to_detections(records, truth.size, labels, needs.masks, results, box_format)
            checker.add(truth, detections)
            metric.add([(truth, detections)], dataset.category_ids)
        if len(found) > part.findings.num_lost:
            raise DataError(
                f"{results}: has results for the image ids {some(found, 3)}, which are not in the split {split}; "
                "check --split and the ids."
            )
        for image in found:
            part.findings.warn("results for an image that is skipped or unknown", image)
        checker.finish(results, dataset.category_ids, data.description.classes, reading)
        notes = [*data.detected, *reading.notes]
        return Scored(metric, {**part.to_json(), "detected": notes}, replace(data, detected=notes).lines())
