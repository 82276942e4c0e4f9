"""A generator that edits attributes, and its discriminator, which also predicts an image's attributes."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from zoo.cv.image_translation.layers import Unit
from zoo.module import Module


class Discriminator(Module):
    supports_channels_last = True

    def __init__(self, trunk: Sequence[Unit], realness: Sequence[Unit], attributes: Sequence[Unit]) -> None:
        super().__init__()
        self.trunk = nn.Sequential(*trunk)
        self.realness = nn.Sequential(*realness)
        self.attributes = nn.Sequential(*attributes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """[N, 3, H, W] -> how real each patch looks, [N, patches], and logits [N, attributes], both in float32"""
        features = self.trunk(images)
        realness = self.realness(features).astype("float32")
        logits = self.attributes(features).astype("float32")
        return realness.flatten(1), logits.flatten(1)

    def input_gradient(self, images: Tensor) -> Tensor:
        """The gradient of the summed realness with respect to the pixels, [N, values] in float32. Differentiable."""
        x = images
        pullbacks = []
        for unit in (*self.trunk.children(), *self.realness.children()):
            assert isinstance(unit, Unit)
            x, pullback = unit.with_pullback(x)
            pullbacks.append(pullback)
        gradient = paddle.ones_like(x)
        while pullbacks:
            gradient = pullbacks.pop()(gradient)
        return gradient.astype("float32").flatten(1)


class Editor(Module):
    supports_channels_last = True

    def __init__(self, generator: nn.Layer, discriminator: Discriminator) -> None:
        super().__init__()
        self.generator = generator
        self.discriminator = discriminator

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        """[N, 3, H, W] and [N, attributes] -> [N, 3, H, W]"""
        return self.generator(images, condition)
