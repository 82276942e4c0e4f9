"""What the tasks on images share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from readers.dataset import DescriptionT
from readers.images.settings import ImageDataConfig
from zoo.task import ExperimentT, Inputs, Task

if TYPE_CHECKING:
    from paddle import Tensor


def at_half_area(side: int) -> int:
    """160 for 224."""
    return max(1, side * 5 // 7)


def smaller_crop(size: tuple[int, int]) -> dict[str, Any]:
    height, width = map(at_half_area, size)
    return {"data.image_size": height if height == width else [height, width]}


class ImageTask(Task[ExperimentT, DescriptionT]):
    unit = "images"

    def images(self, inputs: Inputs) -> Tensor:
        """The batch's pixels as the network takes them."""
        from zoo.cv.layers import normalise

        data = self.config.data
        assert isinstance(data, ImageDataConfig)
        return normalise(inputs["image"], data.mean, data.std)
