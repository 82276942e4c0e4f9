"""A user's architectures and tasks. Like ours, they import without Paddle."""

from functools import partial

import numpy as np

from readers.detection import read_training_data
from readers.settings import Config
from zoo.cv.classification.architecture import ClassificationArchitecture, VGGArchitecture
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.task import Classification
from zoo.cv.detection.architecture import DetectionArchitecture
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.task import Detection
from zoo.cv.segmentation.architecture import SegmentationArchitecture
from zoo.cv.segmentation.config import SegmentationExperiment
from zoo.cv.segmentation.task import Segmentation


class GridConfig(Config):
    stride: int = 16


class OwnVGG(VGGArchitecture):
    def loss(self, model, inputs):
        return {name: 0 * term for name, term in super().loss(model, inputs).items()}


class ColourClassifier(ClassificationArchitecture):
    def build_model(self):
        from tests.cv.networks import Colours

        return Colours(self.num_classes, **self.config.model.args)


class PixelExperiment(SegmentationExperiment):
    grid: GridConfig = GridConfig()


class PixelSegmenter(SegmentationArchitecture):
    config_type = PixelExperiment

    def build_model(self):
        from tests.cv.networks import Pixels

        return Pixels(self.num_classes, **self.config.model.args)


def first_object(stride, objects, height, width, rng):
    left, top, right, bottom = objects.boxes[0] if len(objects.boxes) else (0, 0, 2, 2)
    label = objects.labels[0] if len(objects.labels) else 0
    return {
        "cell": np.array([(top + bottom) // (2 * stride), (left + right) // (2 * stride)], np.int64),
        "label": np.array([label], np.int64),
        "log_half": np.log(np.array([right - left, bottom - top], np.float32) / 2),
    }


class GridExperiment(DetectionExperiment):
    grid: GridConfig = GridConfig()


class GridDetector(DetectionArchitecture):
    """One stage, without anchors, proposals or masks. It learns an image's first object at the cell of its centre."""

    config_type = GridExperiment

    @classmethod
    def targets(cls, config):
        return partial(first_object, config.grid.stride)

    def build_model(self):
        from tests.cv.networks import Cells

        return Cells(self.num_classes, self.config.grid.stride)

    def loss_weights(self, batch):
        return dict.fromkeys(("class", "size"), len(batch["cell"]))

    def loss(self, model, inputs):
        import paddle
        from paddle.nn import functional as F

        maps = model(self.images(inputs)).transpose([0, 2, 3, 1])
        images = paddle.arange(maps.shape[0]).unsqueeze(1)
        own = paddle.gather_nd(maps, paddle.concat([images, inputs["cell"]], axis=1))
        return {
            "class": F.cross_entropy(own[:, :-2], inputs["label"], reduction="sum"),
            "size": (own[:, -2:] - inputs["log_half"]).abs().sum(),
        }

    def infer(self, model, inputs):
        return model.best(self.images(inputs), 3)


class LabelFreeDetector(GridDetector):
    def infer(self, model, inputs):
        return {name: values for name, values in super().infer(model, inputs).items() if name != "labels"}


class ScaleConfig(Config):
    factor: float = 0.5


class ScaledClassificationExperiment(ClassificationExperiment):
    scale: ScaleConfig = ScaleConfig()


class ScaledSegmentationExperiment(SegmentationExperiment):
    scale: ScaleConfig = ScaleConfig()


class ScaledDetectionExperiment(DetectionExperiment):
    scale: ScaleConfig = ScaleConfig()


class Scaled:
    """For a subclass of a task: overrides that call `super()`, and read a section of its own."""

    def build_model(self):
        model = super().build_model()
        model.is_ours = True
        return model

    def images(self, inputs):
        return super().images(inputs) * self.config.scale.factor

    def loss(self, model, inputs):
        return {name: term * self.config.scale.factor for name, term in super().loss(model, inputs).items()}

    def recompute_blocks(self, model):
        return super().recompute_blocks(model)[:1]


class ScaledClassification(Scaled, Classification):
    config_type = ScaledClassificationExperiment


class ScaledSegmentation(Scaled, Segmentation):
    config_type = ScaledSegmentationExperiment


class ScaledDetection(Scaled, Detection):
    config_type = ScaledDetectionExperiment


class BestOnly(Detection):
    def infer(self, model, inputs):
        return {name: values[:, :1] for name, values in super().infer(model, inputs).items()}


class OwnReading(Detection):
    @classmethod
    def read(cls, config, path, progress):
        return read_training_data(path, config.data, config.needs, progress)
