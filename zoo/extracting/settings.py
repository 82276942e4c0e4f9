"""The options of `extract`, apart from its videos and models."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from readers.settings import Config
from readers.temporal.extraction import Timing
from zoo.errors import ConfigError
from zoo.experiment import DEVICE_NAMES, CpuConfig, is_device

_I3D_STRIDE = 8
_I3D_CLIP_FRAMES = 16
_I3D_MIN_CLIP_FRAMES = 9  # which leave the two steps that its mean is over
_IMAGE_STRIDE = 5


class ExtractSettings(Config):
    """Each has a flag of its name. None stands for what suits the model."""

    fps: float = Field(25, gt=0, le=1000)
    stride: PositiveInt | None = None
    clip_frames: int | None = Field(None, gt=0, le=1024)
    size: int | None = Field(None, ge=32, le=2048)
    scores: bool = False
    # These do not affect the features, so they may change when an extraction is resumed or repeated.
    device: str = "auto"
    cpu: CpuConfig = CpuConfig()
    workers: NonNegativeInt | Literal["auto"] = "auto"
    batch_size: PositiveInt | None = None

    @classmethod
    def of(cls, **values: Any) -> "ExtractSettings":
        try:
            settings = cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            flag = str(first["loc"][0]).replace("_", "-")
            raise ConfigError(f"--{flag} is {first['input']!r}; {first['msg'].replace('Input', 'it')}.") from None
        if not is_device(settings.device):
            raise ConfigError(f"--device is {settings.device!r}; expected {DEVICE_NAMES}.")
        return settings

    def timing(self, has_i3d: bool) -> Timing:
        if not has_i3d:
            if self.clip_frames not in (None, 1):
                raise ConfigError("--clip-frames: an image model sees one frame for each row; remove the flag.")
            return Timing(fps=self.fps, stride=self.stride or _IMAGE_STRIDE, clip_frames=1)
        clip_frames = self.clip_frames or _I3D_CLIP_FRAMES
        if clip_frames < _I3D_MIN_CLIP_FRAMES:
            raise ConfigError(f"--clip-frames is {clip_frames}; I3D needs at least {_I3D_MIN_CLIP_FRAMES}.")
        return Timing(fps=self.fps, stride=self.stride or _I3D_STRIDE, clip_frames=clip_frames)
