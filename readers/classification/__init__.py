"""Image classification data: class folders and image lists."""

from readers.classification.read import Classes, read_split, read_training_data
from readers.classification.settings import Augmentation, ClassificationDataConfig

__all__ = ["Augmentation", "Classes", "ClassificationDataConfig", "read_split", "read_training_data"]
