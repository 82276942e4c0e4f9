"""StarGAN and STGAN in PyTorch. The gradient penalty is autograd's second derivative, as in the original code."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch

from .twin import Twin, TwinUpdate, instance_norm


def _joined(*maps: Tensor, vectors: Tensor) -> Tensor:
    """The tiles take the maps' layout, or `cat` would drop it."""
    first = maps[0]
    is_last = first.is_contiguous(memory_format=torch.channels_last)
    tiles = vectors.to(first.dtype)[:, :, None, None].expand(-1, -1, *first.shape[2:])
    return torch.cat([*maps, tiles.contiguous(memory_format=torch.channels_last) if is_last else tiles], 1)


def _with_norm(conv: nn.Module) -> list[nn.Module]:
    return [conv, instance_norm(conv.out_channels, affine=True)]


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (_with_norm(nn.Conv2d(channels, channels, 3, padding=1, bias=False)) for _ in range(2))
        self.main = nn.Sequential(*first, nn.ReLU(True), *second)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.main(x)


class StarGenerator(nn.Module):
    """Its tensors have the names that the authors' code gives them."""

    def __init__(self, config: Any, num_attributes: int) -> None:
        super().__init__()
        width = config.width
        down = [nn.Conv2d(3 + num_attributes, width, 7, padding=3, bias=False)]
        down += [nn.Conv2d(inputs, 2 * inputs, 4, 2, 1, bias=False) for inputs in (width, 2 * width)]
        up = [nn.ConvTranspose2d(2 * outputs, outputs, 4, 2, 1, bias=False) for outputs in (2 * width, width)]
        self.main = nn.Sequential(
            *(layer for conv in down for layer in (*_with_norm(conv), nn.ReLU(True))),
            *(_Block(4 * width) for _ in range(config.num_blocks)),
            *(layer for conv in up for layer in (*_with_norm(conv), nn.ReLU(True))),
            nn.Conv2d(width, 3, 7, padding=3, bias=False),
            nn.Tanh(),
        )

    def forward(self, images: Tensor, target: Tensor) -> Tensor:
        return self.main(_joined(images, vectors=target))


class _Transfer(nn.Module):
    def __init__(self, state_channels: int, channels: int) -> None:
        super().__init__()
        self.upsample = nn.ConvTranspose2d(state_channels, channels, 4, 2, 1)
        self.reset, self.update, self.candidate = (nn.Conv2d(2 * channels, channels, 3, padding=1) for _ in range(3))

    def forward(self, skip: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.upsample(state)
        both = torch.cat([skip, state], 1)
        passed_on = self.reset(both).sigmoid() * state
        news = self.candidate(torch.cat([skip, passed_on], 1)).tanh()
        return torch.lerp(state, news, self.update(both).sigmoid()), passed_on


class SelectiveGenerator(nn.Module):
    def __init__(self, config: Any, num_attributes: int) -> None:
        super().__init__()
        depth = config.num_layers
        widths = [min(config.width * 2**level, 1024) for level in range(depth)]

        def unit(conv: nn.Module, activation: nn.Module) -> nn.Sequential:
            return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels, 1e-3, 1 - config.norm_momentum), activation)

        self.encoder = nn.ModuleList(
            unit(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, True))
            for inputs, outputs in zip([3, *widths], widths, strict=False)
        )
        levels = range(depth - 1, 0, -1)
        self.transfers = nn.ModuleList(_Transfer(widths[at] + num_attributes, widths[at - 1]) for at in levels)
        self.decoder = nn.ModuleList()
        channels = widths[-1]
        for at in levels:
            conv = nn.ConvTranspose2d(channels + num_attributes, widths[at], 4, 2, 1, bias=False)
            self.decoder.append(unit(conv, nn.ReLU(True)))
            channels = widths[at] + widths[at - 1]
        self.last = nn.ConvTranspose2d(channels + num_attributes, 3, 4, 2, 1)

    def encode(self, x: Tensor) -> list[Tensor]:
        return [x := layer(x) for layer in self.encoder]

    def decode(self, maps: list[Tensor], change: Tensor) -> Tensor:
        x = state = _joined(maps[-1], vectors=change)
        for transfer, layer, skip in zip(self.transfers, self.decoder, maps[-2::-1], strict=True):
            edited, passed_on = transfer(skip, state)
            x = _joined(layer(x), edited, vectors=change)
            state = passed_on if transfer is self.transfers[-1] else _joined(passed_on, vectors=change)
        return self.last(x).tanh()

    def forward(self, images: Tensor, change: Tensor) -> Tensor:
        return self.decode(self.encode(images), change)


class _Pair(nn.Module):
    def __init__(self, generator: nn.Module, **discriminator: nn.Module) -> None:
        super().__init__()
        self.generator = generator
        self.discriminator = nn.ModuleDict(discriminator)

    def judge(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.discriminator.trunk(images)
        return self.discriminator.realness(features).float(), self.discriminator.attributes(features).float().flatten(1)


class _Editor(Twin):
    has_images = True

    def condition(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def both_results(self, model: nn.Module, real: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The edit and the reconstruction."""
        raise NotImplementedError

    def attribute_loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        raise NotImplementedError

    def updates(self, model: nn.Module) -> list[TwinUpdate]:
        every = self.config.model.critic_steps
        return [TwinUpdate(model.discriminator, "loss"), TwinUpdate(model.generator, "generator_loss", every)]

    def discriminator_terms(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        """Means over the micro-batch."""
        weights = self.config.loss
        real = self.images(batch["image"])
        with torch.no_grad():
            fake = model.generator(real, self.condition(batch)).float()
        realness, logits = model.judge(torch.cat([real, fake]))
        of_real, of_fake = realness.chunk(2)
        between = torch.lerp(fake, real, self.tensor(batch["mix"]).view(-1, 1, 1, 1)).requires_grad_()
        scores = model.discriminator.realness(model.discriminator.trunk(between))
        (slopes,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
        truth = self.tensor(batch["attributes"])
        return {
            "critic": of_fake.mean() - of_real.mean(),
            "penalty": weights.penalty * (torch.linalg.vector_norm(slopes, dim=(1, 2, 3)) - 1).square().mean(),
            "real_attributes": weights.real_attributes * self.attribute_loss(logits[: len(real)], truth),
        }

    def generator_terms(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        weights = self.config.loss
        real = self.images(batch["image"])
        fake, again = self.both_results(model, real, batch)
        realness, logits = model.judge(fake)
        terms = {
            "generator": -realness.mean(),
            "fake_attributes": weights.fake_attributes * self.attribute_loss(logits, self.tensor(batch["target"])),
            "reconstruction": weights.reconstruction * F.l1_loss(again, real),
        }
        if weights.identity:
            is_kept = self.tensor((batch["target"] == batch["attributes"]).all(axis=1))
            terms["identity"] = weights.identity * ((fake - real).abs().mean((1, 2, 3)) * is_kept).mean()
        return terms

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        return sum(self.discriminator_terms(model, batch).values()) * len(batch["image"]) / weights["critic"]

    def generator_loss(
        self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]
    ) -> Tensor:
        return sum(self.generator_terms(model, batch).values()) * len(batch["image"]) / weights["generator"]

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        return [(model.generator(self.images(batch["image"]), self.condition(batch)).permute(0, 2, 3, 1) + 1) * 127.5]


class StarEditor(_Editor):
    def build(self) -> nn.Module:
        config = self.config.model
        count = len(self.task.description.classes)
        trunk = nn.Sequential()
        channels = 3
        for level in range(config.discriminator_layers):
            trunk.append(
                nn.Conv2d(channels, config.discriminator_width * 2**level, 4, 2, 1, bias=config.discriminator_bias)
            )
            channels = trunk[-1].out_channels
            trunk.append(nn.LeakyReLU(config.discriminator_slope, True))
        size = [side // 2**config.discriminator_layers for side in self.config.data.size]
        return _Pair(
            StarGenerator(config, count),
            trunk=trunk,
            realness=nn.Conv2d(channels, 1, 3, padding=1, bias=False),
            attributes=nn.Conv2d(channels, count, size, bias=False),
        )

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        """What is compiled has no second derivative, so the penalty's pass stays eager."""
        return [(model.generator, "forward"), (model, "judge")]

    def condition(self, batch: Batch) -> Tensor:
        return self.tensor(batch["target"])

    def both_results(self, model: nn.Module, real: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        fake = model.generator(real, self.condition(batch))
        return fake, model.generator(fake, self.tensor(batch["attributes"]))

    def attribute_loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        if self.task.description.are_domains:
            return F.cross_entropy(logits, truth.argmax(1))
        return F.binary_cross_entropy_with_logits(logits, truth, reduction="sum") / len(truth)


class SelectiveEditor(_Editor):
    def build(self) -> nn.Module:
        config = self.config.model
        count = len(self.task.description.classes)
        has_norm = config.discriminator_norm == "instance"
        trunk = nn.Sequential()
        channels = 3
        for level in range(config.discriminator_layers):
            trunk.append(
                nn.Conv2d(channels, min(config.discriminator_width * 2**level, 1024), 4, 2, 1, bias=not has_norm)
            )
            channels = trunk[-1].out_channels
            trunk.extend([instance_norm(channels, True, 1e-6)] if has_norm else [])
            trunk.append(nn.LeakyReLU(0.2))
        height, width = (side // 2**config.discriminator_layers for side in self.config.data.size)

        def head(outputs: int) -> nn.Sequential:
            hidden = nn.Linear(channels * height * width, config.discriminator_hidden)
            return nn.Sequential(nn.Flatten(), hidden, nn.LeakyReLU(0.2), nn.Linear(hidden.out_features, outputs))

        return _Pair(SelectiveGenerator(config, count), trunk=trunk, realness=head(1), attributes=head(count))

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        """As StarGAN's."""
        return [(model.generator, "encode"), (model.generator, "decode"), (model, "judge")]

    def condition(self, batch: Batch) -> Tensor:
        return self.tensor(batch["target"] - batch["attributes"])

    def both_results(self, model: nn.Module, real: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        change = self.condition(batch)
        maps = model.generator.encode(real)
        return model.generator.decode(maps, change), model.generator.decode(maps, torch.zeros_like(change))

    def attribute_loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, truth)
