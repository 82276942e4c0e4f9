"""The features of FID: Inception v3 as TensorFlow's graph of 2015-12-05 has it, under pytorch-fid's tensor names.

It differs from the later Inception v3 in its pooling: the mean leaves out the padding, and the last block takes the
maximum. It is only ever evaluated, on [N, C, H, W] maps.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from readers.image_translation.settings import HALVES
from zoo.cv.layers import FrozenBatchNorm, normalise
from zoo.module import Module
from zoo.pretrained.loading import from_torch
from zoo.runs import weights

_SIDE = 299
_EPSILON = 1e-3


class _Conv(NamedTuple):
    name: str
    outputs: int
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1
    is_padded: bool = True


# A step of a branch is a pooling, a convolution, or a list of convolutions whose results are joined.
_Branch = Sequence[str | _Conv | list[_Conv]]
_SQUARE = (3, 3)
_WIDE = (1, 7)
_TALL = (7, 1)


def _chain(name: str, *steps: tuple[int, tuple[int, int]], reduces: bool = False) -> list[_Conv]:
    """Numbered convolutions, of which the last halves the maps if the chain `reduces`."""
    chain = [_Conv(f"{name}_{number}", *step) for number, step in enumerate(steps, 1)]
    return [*chain[:-1], chain[-1]._replace(stride=2, is_padded=False)] if reduces else chain


def _block_of_35(pooled: int) -> list[_Branch]:
    return [
        [_Conv("branch1x1", 64)],
        _chain("branch5x5", (48, (1, 1)), (64, (5, 5))),
        _chain("branch3x3dbl", (64, (1, 1)), (96, _SQUARE), (96, _SQUARE)),
        ["mean", _Conv("branch_pool", pooled)],
    ]


def _block_of_17(inner: int) -> list[_Branch]:
    return [
        [_Conv("branch1x1", 192)],
        _chain("branch7x7", (inner, (1, 1)), (inner, _WIDE), (192, _TALL)),
        _chain("branch7x7dbl", (inner, (1, 1)), (inner, _TALL), (inner, _WIDE), (inner, _TALL), (192, _WIDE)),
        ["mean", _Conv("branch_pool", 192)],
    ]


def _block_of_8(pooling: str) -> list[_Branch]:
    def forked(name: str) -> list[_Conv]:
        return [_Conv(f"{name}a", 384, (1, 3)), _Conv(f"{name}b", 384, (3, 1))]

    return [
        [_Conv("branch1x1", 320)],
        [_Conv("branch3x3_1", 384), forked("branch3x3_2")],
        [*_chain("branch3x3dbl", (448, (1, 1)), (384, _SQUARE)), forked("branch3x3dbl_3")],
        [pooling, _Conv("branch_pool", 192)],
    ]


_STEM: _Branch = [
    _Conv("Conv2d_1a_3x3", 32, _SQUARE, 2, is_padded=False),
    _Conv("Conv2d_2a_3x3", 32, _SQUARE, is_padded=False),
    _Conv("Conv2d_2b_3x3", 64, _SQUARE),
    "reduce",
    _Conv("Conv2d_3b_1x1", 80),
    _Conv("Conv2d_4a_3x3", 192, _SQUARE, is_padded=False),
    "reduce",
]
_BLOCKS: dict[str, list[_Branch]] = {
    "stem": [_STEM],
    "Mixed_5b": _block_of_35(32),
    "Mixed_5c": _block_of_35(64),
    "Mixed_5d": _block_of_35(64),
    "Mixed_6a": [
        [_Conv("branch3x3", 384, _SQUARE, 2, is_padded=False)],
        _chain("branch3x3dbl", (64, (1, 1)), (96, _SQUARE), (96, _SQUARE), reduces=True),
        ["reduce"],
    ],
    "Mixed_6b": _block_of_17(128),
    "Mixed_6c": _block_of_17(160),
    "Mixed_6d": _block_of_17(160),
    "Mixed_6e": _block_of_17(192),
    "Mixed_7a": [
        _chain("branch3x3", (192, (1, 1)), (320, _SQUARE), reduces=True),
        _chain("branch7x7x3", (192, (1, 1)), (192, _WIDE), (192, _TALL), (192, _SQUARE), reduces=True),
        ["reduce"],
    ],
    "Mixed_7b": _block_of_8("mean"),
    "Mixed_7c": _block_of_8("max"),
}


def _pooled(x: Tensor, kind: str) -> Tensor:
    if kind == "mean":
        return F.avg_pool2d(x, 3, 1, 1, exclusive=True)
    return F.max_pool2d(x, 3, 1, 1) if kind == "max" else F.max_pool2d(x, 3, 2)


class _Block(Module):
    def __init__(self, channels: int, branches: Sequence[_Branch]) -> None:
        super().__init__()
        self._branches = [[[step] if isinstance(step, _Conv) else step for step in branch] for branch in branches]
        self.out_channels = 0
        for branch in self._branches:
            inputs = channels
            for step in (step for step in branch if not isinstance(step, str)):
                for one in step:
                    self.add_sublayer(one.name, self._unit(inputs, one))
                inputs = sum(one.outputs for one in step)
            self.out_channels += inputs

    @staticmethod
    def _unit(inputs: int, one: _Conv) -> nn.Layer:
        padding = [side // 2 if one.is_padded else 0 for side in one.kernel]
        conv = nn.Conv2D(inputs, one.outputs, one.kernel, one.stride, padding, bias_attr=False)
        return nn.Sequential(("conv", conv), ("bn", FrozenBatchNorm(one.outputs, _EPSILON)), ("relu", nn.ReLU()))

    def forward(self, maps: Tensor) -> Tensor:
        units = dict(self.named_children())
        results = []
        for branch in self._branches:
            x = maps
            for step in branch:
                x = (
                    _pooled(x, step)
                    if isinstance(step, str)
                    else paddle.concat([units[one.name](x) for one in step], 1)
                )
            results.append(x)
        return paddle.concat(results, 1)


class Inception(Module):
    def __init__(self) -> None:
        super().__init__()
        channels = 3
        for name, branches in _BLOCKS.items():
            block = _Block(channels, branches)
            self.add_sublayer(name, block)
            channels = block.out_channels

    def forward(self, images: Tensor) -> Tensor:
        """[N, H, W, 3] uint8 -> [N, 2048]"""
        x = F.interpolate(normalise(images, HALVES, HALVES), [_SIDE, _SIDE], mode="bilinear", align_corners=False)
        for block in self.children():
            x = block(x)
        return x.flatten(2).mean(axis=2)


def load_inception(arrays: Mapping[str, np.ndarray], source: str) -> Inception:
    model = Inception()
    model.eval()
    own = {
        name if name.startswith("Mixed_") else f"stem.{name}": array
        for name, array in arrays.items()
        if not name.startswith(("fc.", "AuxLogits.")) and not name.endswith("num_batches_tracked")
    }
    remedy = "give eval.classifier the file pt_inception-2015-12-05-6726825d.pth"
    weights.assign(weights.named_tensors(model), from_torch(own, model), source, remedy)
    return model
