"""Our Xception-65 against timm's, and DeepLabv3+ against its PyTorch reference: outputs and every gradient.

Run it as `python -m benchmarks.deeplab_parity`. It works in float64, where a ReLU cannot fall on the other side
of zero by rounding, and exits with status 1 if an error is above the tolerance.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import zoo

TOLERANCE = 1e-5  # our logits and loss are float32 whatever the network's precision
_NUM_CLASSES = 19
CASES: dict[str, dict[str, Any]] = {
    "Xception-65, stride 16": {},
    "Xception-65, stride 8": {"output_stride": 8},
    "ResNet-50, stride 16": {"backbone": "resnet50"},
    "ResNet50-vd, stride 8, PaddleSeg's head": {
        "backbone": "resnet50_vd",
        "output_stride": 8,
        "multi_grid": (1, 2, 4),
        "head": "paddleseg",
        "align_corners": False,
    },
}


@contextmanager
def _default_dtype(dtype: str) -> Iterator[None]:
    import paddle

    paddle.set_default_dtype(dtype)
    try:
        yield
    finally:
        paddle.set_default_dtype("float32")


def _copy_weights(theirs: Any, ours: Any) -> None:
    """After moving the norm layers off their defaults, which would hide a swap of two of them."""
    import torch

    from zoo.pretrained.loading import from_torch
    from zoo.runs import weights

    for layer in theirs.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for tensor, middle in ((layer.weight, 1), (layer.bias, 0), (layer.running_var, 1), (layer.running_mean, 0)):
                tensor.data.uniform_(middle - 0.2, middle + 0.2)
        elif isinstance(layer, torch.nn.GroupNorm):
            layer.weight.data.uniform_(0.8, 1.2)
            layer.bias.data.uniform_(-0.2, 0.2)
    arrays = {name: tensor.numpy() for name, tensor in theirs.state_dict().items() if "num_batches" not in name}
    weights.assign(weights.named_tensors(ours), from_torch(arrays, ours), "the PyTorch model", "make the two agree")


def _errors(ours: Any, theirs: Any, output: Any, expected: Any) -> tuple[float, float]:
    """Of the output, and of the worst gradient, each as a norm relative to the tensor's."""

    def error(found: np.ndarray, wanted: np.ndarray, floor: float = 0.0) -> float:
        return float(np.linalg.norm(found - wanted) / max(np.linalg.norm(wanted), floor))

    parameters = dict(ours.named_parameters())
    gradients = {name: tensor.grad.numpy() for name, tensor in theirs.named_parameters()}
    # A shift ahead of a BatchNorm has no gradient but rounding noise.
    floor = np.finfo(expected.detach().numpy().dtype).eps ** 0.5 * max(map(np.linalg.norm, gradients.values()))
    worst = max(error(parameters[name].grad.numpy(), gradient, floor) for name, gradient in gradients.items())
    return error(output.numpy(), expected.detach().numpy()), worst


def compare_xception(size: tuple[int, int] = (65, 49)) -> tuple[float, float]:
    import paddle
    import timm
    import torch

    from zoo.cv.backbones import Xception

    torch.manual_seed(0)
    theirs = timm.create_model("xception65", num_classes=0).double()
    with _default_dtype("float64"):
        ours = Xception()
    _copy_weights(theirs, ours)
    rng = np.random.default_rng(0)
    images = rng.normal(size=(2, 3, *size))
    upstream = rng.normal(size=(2, 2048))
    output = ours(paddle.to_tensor(images))
    expected = theirs(torch.from_numpy(images))
    (output * paddle.to_tensor(upstream)).sum().backward()
    expected.backward(torch.from_numpy(upstream))
    return _errors(ours, theirs, output, expected)


def compare_deeplab(
    settings: dict[str, Any], size: tuple[int, int] = (305, 17), dtype: str = "float64"
) -> tuple[float, float]:
    """In training mode, through a weighted loss with ignored pixels. 305 rows use ASPP's widest rate."""
    import paddle
    import torch

    from benchmarks.twins.deeplab import DeepLab
    from zoo.cv.segmentation.config import DeepLabConfig, PixelLossConfig
    from zoo.cv.segmentation.deeplab import build_deeplab
    from zoo.cv.segmentation.losses import CROSS_ENTROPY, PixelLoss

    torch.manual_seed(0)
    config = DeepLabConfig(dropout=0.0, **settings)
    theirs = DeepLab(config, _NUM_CLASSES).to(getattr(torch, dtype))
    with _default_dtype(dtype):
        ours = build_deeplab(config, _NUM_CLASSES)
    _copy_weights(theirs, ours)
    rng = np.random.default_rng(0)
    images = rng.normal(size=(2, 3, *size)).astype(dtype)
    weights = rng.uniform(0.5, 2, _NUM_CLASSES).astype(dtype)
    masks = rng.integers(-1, _NUM_CLASSES, (2, *size))
    output = ours(paddle.to_tensor(images))
    expected = theirs(torch.from_numpy(images))
    PixelLoss(PixelLossConfig(), _NUM_CLASSES, weights).terms(output, paddle.to_tensor(masks))[CROSS_ENTROPY].backward()
    targets = torch.from_numpy(masks), torch.from_numpy(weights)
    torch.nn.functional.cross_entropy(expected, *targets, ignore_index=-1, reduction="sum").backward()
    return _errors(ours, theirs, output, expected)


def main() -> int:
    zoo.prepare("cpu")
    print("| Model | Output error | Worst gradient error |\n|---|---|---|")
    worst = 0.0
    for name, settings in {"Xception-65 alone, against timm": None, **CASES}.items():
        errors = compare_xception() if settings is None else compare_deeplab(settings)
        print(f"| {name} | {errors[0]:.0e} | {errors[1]:.0e} |", flush=True)
        worst = np.max([worst, *errors])
    return int(not worst <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
