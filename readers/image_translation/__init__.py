"""Data for image-to-image translation: folders of unpaired images, or images with a table of their attributes."""

from readers.image_translation.description import Attributes
from readers.image_translation.read import read_split, read_training_data
from readers.image_translation.settings import ImageTranslationDataConfig

__all__ = ["Attributes", "ImageTranslationDataConfig", "read_split", "read_training_data"]
