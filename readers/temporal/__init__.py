"""Temporal action localisation: a matrix of features for each video, and labelled segments of time."""

from readers.temporal.dataset import Targets
from readers.temporal.features import Actions
from readers.temporal.read import read_split, read_training_data
from readers.temporal.settings import Augmentation, TemporalDataConfig

__all__ = ["Actions", "Augmentation", "Targets", "TemporalDataConfig", "read_split", "read_training_data"]
