"""Detection and instance segmentation data: images with a box, a class and perhaps a mask for each object."""

from readers.detection.anchors import Anchors
from readers.detection.coco import ObjectClasses
from readers.detection.dataset import Targets
from readers.detection.read import Needs, read_split, read_training_data
from readers.detection.settings import DetectionDataConfig

__all__ = ["Anchors", "DetectionDataConfig", "Needs", "ObjectClasses", "Targets", "read_split", "read_training_data"]
