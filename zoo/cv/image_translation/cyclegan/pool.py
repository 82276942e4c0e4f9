"""The history of generated images from which a discriminator also learns (Shrivastava et al., 2017)."""

from collections.abc import Mapping

import numpy as np


def _frozen(image: np.ndarray) -> np.ndarray:
    """Read-only, so that the trainer need not copy the pool before each update."""
    own = np.array(image, order="C")
    own.flags.writeable = False
    return own


class ImagePool:
    """It is on the host. Until it is full, it keeps every image and gives that image back."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._images: list[np.ndarray] = []

    def exchange(self, image: np.ndarray, draw: float) -> np.ndarray:
        """The image itself if `draw`, from 0 to 1, is under a half. Otherwise an earlier one, whose place it takes."""
        if len(self._images) < self._size:
            self._images.append(_frozen(image))
            return image
        if draw < 0.5 or not self._size:
            return image
        slot = min(int((2 * draw - 1) * self._size), self._size - 1)
        earlier = self._images[slot]
        self._images[slot] = _frozen(image)
        return earlier

    def state(self) -> dict[str, np.ndarray]:
        return {str(slot): image for slot, image in enumerate(self._images)}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._images = [_frozen(state[str(slot)]) for slot in range(len(state))]
