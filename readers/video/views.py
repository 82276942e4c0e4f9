"""What each model sees of a frame: its pixels, or the optical flow to the next one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import cv2
import numpy as np

from readers.images.transforms import centre_crop

if TYPE_CHECKING:  # `predict` imports this module even where PyAV is not installed
    from readers.video.decoding import ShownFrame

I3D_SIZE = 224
I3D_CROP = 224 / 256  # of the short side
FLOW_BOUND = 20  # in pixels


class Sampled:
    """A frame that the sampling took, as the frames `first` to `stop` of a video at a constant rate."""

    def __init__(self, frame: ShownFrame, first: int, stop: int) -> None:
        self.frame = frame
        self.first = first
        self.stop = stop

    @cached_property
    def pixels(self) -> np.ndarray:
        return self.frame.pixels()


@dataclass(frozen=True)
class Pixels:
    """`transform` gets the upright frame. With `is_still`, a row has only the central frame of its clip."""

    transform: Callable[[np.ndarray], np.ndarray]
    is_still: bool = False

    def __call__(self, frame: Sampled, following: Sampled | None, fps: Fraction) -> np.ndarray:
        return self.transform(frame.pixels)


@dataclass(frozen=True)
class Flow:
    """Dense inverse search (Kroeger et al., 2016), as [size, size, 2] float16: rightwards and downwards, in -1..1."""

    size: int
    is_still = False

    def __call__(self, frame: Sampled, following: Sampled | None, fps: Fraction) -> np.ndarray:
        if following is None:
            return np.zeros((self.size, self.size, 2), np.float16)
        side = round(self.size / I3D_CROP)
        squares = (centre_crop(one.pixels, (side, side), 1) for one in (frame, following))
        pair = [cv2.cvtColor(square, cv2.COLOR_RGB2GRAY) for square in squares]
        flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*pair, None)
        inner = slice((side - self.size) // 2, (side + self.size) // 2)
        # As the motion in 1 / fps seconds, so that a speed has one value at any rate of the file's.
        steps = float((following.frame.start_s - frame.frame.start_s) * fps)
        return np.asarray((flow[inner, inner] / (steps * FLOW_BOUND)).clip(-1, 1), np.float16)


View = Pixels | Flow
