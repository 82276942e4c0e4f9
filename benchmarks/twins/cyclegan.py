"""CycleGAN in PyTorch. Its generators' tensors have the names that the authors' code gives them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch

from .twin import Twin, TwinUpdate, instance_norm


def _norm(config: Any, channels: int) -> nn.Module:
    return instance_norm(channels, affine=False) if config.norm == "instance" else nn.BatchNorm2d(channels)


def _normalised(config: Any, inputs: int, outputs: int, kernel: int, stride: int = 1, pad: int = 0) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, pad, bias=config.norm == "instance"), _norm(config, outputs)]


class _Block(nn.Module):
    def __init__(self, config: Any, channels: int) -> None:
        super().__init__()
        first, second = ([nn.ReflectionPad2d(1), *_normalised(config, channels, channels, 3)] for _ in range(2))
        self.conv_block = nn.Sequential(*first, nn.ReLU(True), *second)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv_block(x)


class Generator(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width = config.width
        layers = [nn.ReflectionPad2d(3), *_normalised(config, 3, width, 7), nn.ReLU(True)]
        for inputs in (width, 2 * width):
            layers += [*_normalised(config, inputs, 2 * inputs, 3, 2, 1), nn.ReLU(True)]
        layers += [_Block(config, 4 * width) for _ in range(config.num_blocks)]
        for outputs in (2 * width, width):
            extra = int(config.output_padding)
            layers.append(nn.ConvTranspose2d(2 * outputs, outputs, 3, 2, 1, extra, bias=config.norm == "instance"))
            layers += [] if extra else [nn.ZeroPad2d((0, 1, 0, 1))]
            layers += [_norm(config, outputs), nn.ReLU(True)]
        self.model = nn.Sequential(*layers, nn.ReflectionPad2d(3), nn.Conv2d(width, 3, 7), nn.Tanh())

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)


def _discriminator(config: Any) -> nn.Sequential:
    channels = config.discriminator_width
    layers = [nn.Conv2d(3, channels, 4, 2, 1), nn.LeakyReLU(0.2, True)]
    for stride in [2] * (config.discriminator_layers - 1) + [1]:
        wider = min(2 * channels, 8 * config.discriminator_width)
        layers += [*_normalised(config, channels, wider, 4, stride, 1), nn.LeakyReLU(0.2, True)]
        channels = wider
    return nn.Sequential(*layers, nn.Conv2d(channels, 1, 4, 1, 1))


class CycleGAN(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.generators = nn.ModuleList(Generator(config) for _ in range(2))  # from A to B, and back
        self.discriminators = nn.ModuleList(_discriminator(config) for _ in range(2))  # of A, and of B
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


def _from(scores: Tensor, target: float) -> Tensor:
    return (scores.float() - target).square().mean()


class CycleTranslator(Twin):
    has_images = True

    def build(self) -> nn.Module:
        return CycleGAN(self.config.model)

    @cached_property
    def pools(self) -> tuple[list[Tensor], list[Tensor]]:
        return [], []

    def updates(self, model: nn.Module) -> list[TwinUpdate]:
        return [TwinUpdate(model.generators, "loss"), TwinUpdate(model.discriminators, "discriminator_loss")]

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        return [(network, "forward") for network in (*model.generators, *model.discriminators)]

    def generator_terms(self, model: nn.Module, batch: Batch, carry: dict[str, Any]) -> dict[str, Tensor]:
        """Means over the micro-batch."""
        weights = self.config.loss
        to_b, to_a = model.generators
        a = self.images(batch["image_a"])
        b = self.images(batch["image_b"])
        as_b = to_b(a)
        a_again = to_a(as_b)
        as_a = to_a(b)
        b_again = to_b(as_a)
        carry["made"] = (as_a.detach(), as_b.detach())
        terms = {
            "generator": _from(model.discriminators[0](as_a), 1) + _from(model.discriminators[1](as_b), 1),
            "cycle": weights.cycle * (F.l1_loss(a_again, a) + F.l1_loss(b_again, b)),
        }
        if weights.identity:
            terms["identity"] = weights.identity * (F.l1_loss(to_b(b), b) + F.l1_loss(to_a(a), a))
        return terms

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        return sum(self.generator_terms(model, batch, carry).values()) * len(batch["image_a"]) / weights["generator"]

    def _through_pool(self, pool: list[Tensor], image: Tensor, draw: float) -> Tensor:
        size = self.config.model.pool_size
        if len(pool) < size:
            pool.append(image)
        elif size and draw >= 0.5:
            slot = int((draw - 0.5) * 2 * size)
            pool[slot], image = image, pool[slot]
        return image

    def discriminator_loss(
        self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]
    ) -> Tensor:
        total = 0
        for side, (judge, key) in enumerate(zip(model.discriminators, ("image_a", "image_b"), strict=True)):
            rows = zip(carry["made"][side], batch["pool_draws"][:, side].tolist(), strict=True)
            fake = torch.stack([self._through_pool(self.pools[side], image, draw) for image, draw in rows])
            fake = fake.contiguous(memory_format=self.memory_format)
            total = total + (_from(judge(self.images(batch[key])), 1) + _from(judge(fake), 0)) / 2
        return total * len(batch["image_a"]) / weights["discriminator"]

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        return [(model.generators[0](self.images(batch["image"])).permute(0, 2, 3, 1) + 1) * 127.5]
