"""What the tasks on images share."""

from readers.dataset import DescriptionT
from zoo.cv.architecture import ImageArchitecture
from zoo.forwarding import forward
from zoo.task import ExperimentT, Task


class ImageTask(Task[ExperimentT, DescriptionT]):
    unit = "images"

    images = forward("architecture", ImageArchitecture.images)
