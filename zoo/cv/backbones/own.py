"""A user's own backbone, named in a config as `package.module:Class`."""

import inspect

from paddle import nn

from zoo.cv.layers import Norm
from zoo.errors import ConfigError
from zoo.runtime.imports import import_class


def own_backbone(path: str, output_stride: int, norm: Norm) -> nn.Layer:
    own = import_class(path, nn.Layer, "model.backbone")
    try:
        inspect.signature(own.__init__).bind(None, output_stride=output_stride, norm=norm)
    except TypeError as error:
        raise ConfigError(f"model.backbone: {path} must take output_stride and norm ({error}).") from None
    backbone = own(output_stride=output_stride, norm=norm)
    if not (hasattr(backbone, "stages") and len(getattr(backbone, "channels", ())) > 1):
        raise ConfigError(
            f"model.backbone: give {path} a method `stages` that returns two or more feature maps, "
            "and their widths as `channels`."
        )
    return backbone
