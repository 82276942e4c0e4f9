"""What the tasks on images share."""

from collections.abc import Sequence
from typing import Any

from readers.dataset import DescriptionT
from zoo.cv.architecture import ImageArchitecture
from zoo.forwarding import forward
from zoo.task import ExperimentT, Task


class ImageTask(Task[ExperimentT, DescriptionT]):
    unit = "images"

    images = forward("architecture", ImageArchitecture.images)

    @classmethod
    def example_inputs(cls) -> Sequence[Any]:
        """scikit-learn's two photographs."""
        from sklearn.datasets import load_sample_images

        return list(load_sample_images().filenames)
