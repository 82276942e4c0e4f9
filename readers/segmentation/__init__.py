"""Semantic segmentation data: images with a class number for each pixel."""

from readers.segmentation.read import PixelClasses, read_split, read_training_data
from readers.segmentation.settings import Augmentation, SegmentationDataConfig
from readers.segmentation.values import IGNORED

__all__ = ["IGNORED", "Augmentation", "PixelClasses", "SegmentationDataConfig", "read_split", "read_training_data"]
