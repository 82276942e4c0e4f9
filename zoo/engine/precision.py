"""Mixed precision: real on a GPU, in matrix products on a CPU with bf16, or emulated by rounding.

Weights, gradients and optimiser state stay float32. Paddle's `GradScaler` does nothing on a CPU, so the
scale is kept here, where tests on any machine run the very code that a GPU does.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.errors import SetupError
from zoo.experiment import CpuConfig, Experiment, TrainConfig
from zoo.kernels.products import in_bfloat16
from zoo.kernels.selftest import computes_in_bfloat16
from zoo.kernels.switch import for_half, unfused
from zoo.runtime import accelerator, compat, layer_internals
from zoo.runtime.half_weights import HalfWeights
from zoo.runtime.patching import wrapped

# Changes to Paddle's lists. It leaves the first out of half precision, though a GPU has kernels for them, and each
# would then turn the maps after it back into float32. For `roi_align` and `rnn` a GPU has none.
_ALSO_HALF = frozenset({"depthwise_conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "bmm", "group_norm"})
_ALSO_HALF_AT_O2 = frozenset({"layer_norm"})
_ALSO_FLOAT32 = frozenset({"roi_align", "rnn", "sum"})
HALF_TYPES: dict[str, accelerator.HalfType] = {"fp16": "float16", "bf16": "bfloat16"}
_PRODUCT_LAYERS = (
    nn.Linear,
    nn.Conv1D,
    nn.Conv2D,
    nn.Conv3D,
    nn.Conv1DTranspose,
    nn.Conv2DTranspose,
    nn.Conv3DTranspose,
)
_MAX_SCALE = 2.0**24


@dataclass(frozen=True)
class Precision:
    name: str = "fp32"  # or fp16, bf16
    emulated: bool = False
    note: str | None = None  # for the user, once
    level: Literal["O1", "O2"] = "O1"
    only_products: bool = False  # the CPU's kernels round their operands, and all tensors stay float32

    @property
    def is_half(self) -> bool:
        """Whether tensors really have a half type."""
        return self.name != "fp32" and not (self.emulated or self.only_products)

    def operators(self) -> tuple[frozenset[str], frozenset[str]]:
        """Those that run in half precision, and those that run in float32. Any other follows its inputs.

        At O2 Paddle would run sums, softmax and losses in half precision too. We keep O1's list of those.
        """
        half, single = compat.amp_lists()
        half |= _ALSO_HALF | _ALSO_HALF_AT_O2 if self.level == "O2" else _ALSO_HALF
        return half, (single | _ALSO_FLOAT32) - half

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """For the forward pass."""
        if not self.is_half:
            yield
            return
        half, single = self.operators()
        with paddle.amp.auto_cast(True, set(half), set(single), self.level, HALF_TYPES[self.name]), for_half(True):
            yield

    def applied_to(self, model: nn.Layer) -> AbstractContextManager[Any]:
        """For a single use. Keep a `CastLayers` to apply it to the same model repeatedly."""
        return CastLayers(model, self).applied()


def half_weights(model: nn.Layer) -> list[tuple[nn.Layer, str]]:
    """The layers and the names of the parameters that level O2 keeps in half precision."""
    layers = [one for one in model.sublayers(include_self=True) if isinstance(one, (*_PRODUCT_LAYERS, nn.GroupNorm))]
    return [
        (layer, name)
        for layer in layers
        for name, parameter in layer.named_parameters(include_sublayers=False)
        if name in ("weight", "bias") and parameter.dtype == paddle.float32
    ]


class CastLayers:
    """What a precision needs of a model's layers, besides `auto_cast`."""

    def __init__(self, model: nn.Layer, precision: Precision) -> None:
        self._precision = precision
        self._weights = None
        self._wrapped: list[nn.Layer] = []
        layers = model.sublayers(include_self=True)
        # Paddle's own GPU kernel adds up a weight's gradient in the half type, and loses most of a large map.
        self._depthwise = list(filter(layer_internals.is_depthwise, layers)) if precision.is_half else []
        if precision.emulated:
            self._wrapped = [layer for layer in layers if isinstance(layer, (*_PRODUCT_LAYERS, nn.LSTM))]
        elif precision.is_half and precision.level == "O2":
            self._weights = HalfWeights(half_weights(model), getattr(paddle, HALF_TYPES[precision.name]))
        elif precision.is_half:
            self._wrapped = [one for one in layers if isinstance(one, _PRODUCT_LAYERS) and one.bias is not None]

    @contextmanager
    def applied(self) -> Iterator[None]:
        """For both passes, since a recomputed block runs forward in the backward one."""
        each_layer = unfused() if self._precision.emulated else nullcontext()
        with (
            layer_internals.depthwise_as_grouped(self._depthwise),
            self._casting(),
            each_layer,
            in_bfloat16(self._precision.only_products),
        ):
            yield

    def _casting(self) -> AbstractContextManager[Any]:
        if self._weights is not None:
            return self._weights.applied()
        if not self._wrapped:
            return nullcontext()
        return wrapped(self._wrapped, self._rounded_call if self._precision.emulated else self._call_with_half_bias)

    def finish_backward(self) -> None:
        """Until then, the parameters may lack a part of their gradients."""
        if self._weights is not None:
            self._weights.finish_backward()

    def _call_with_half_bias(
        self, layer: nn.Layer, forward: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        """`auto_cast` would let a float32 bias promote the layer's output, and all after it, back to float32."""
        with _shadowed(layer, "bias", layer.bias.astype(HALF_TYPES[self._precision.name])):
            return forward(*args, **kwargs)

    def _round(self, tensor: Tensor) -> Tensor:
        """The casts round, overflow and underflow the gradient on its way back as well."""
        return compat.round_to_half(tensor, HALF_TYPES[self._precision.name])

    def _rounded_call(
        self, layer: nn.Layer, forward: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(layer, nn.LSTM):
            return self._rounded_lstm(layer, forward, x, *args, **kwargs)
        with _shadowed(layer, "weight", self._round(layer.weight)):
            return self._round(forward(self._round(x), *args, **kwargs))

    def _rounded_lstm(self, layer: nn.Layer, forward: Callable[..., Any], x: Tensor, *args: Any, **kwargs: Any) -> Any:
        """From one time step to the next it stays in float32."""
        weights = layer_internals.lstm_weights(layer)
        layer_internals.set_lstm_weights(layer, [self._round(weight) for weight in weights])
        try:
            return paddle.utils.map_structure(self._round, forward(self._round(x), *args, **kwargs))
        finally:
            layer_internals.set_lstm_weights(layer, weights)


@contextmanager
def _shadowed(layer: nn.Layer, name: str, tensor: Tensor) -> Iterator[None]:
    """The layer sees `tensor` in place of its float32 parameter, which still receives the gradient."""
    vars(layer)[name] = tensor
    try:
        yield
    finally:
        del vars(layer)[name]


def choose_precision(config: TrainConfig, on_gpu: bool, cpu: CpuConfig | None = None) -> Precision:
    """Without `cpu`, a CPU computes in float32."""
    if config.amp == "off":
        idle = {"train.amp_emulate": config.amp_emulate, "train.amp_level": config.amp_level != "O1"}
        notes = [f"{key} does nothing while train.amp is off." for key, is_set in idle.items() if is_set]
        return Precision(note=" ".join(notes) or None)
    if on_gpu:
        return _gpu_precision(
            "train.amp", _for_static_graphs(config) if config.to_static else config.amp, config.amp_level
        )
    if config.amp_emulate:
        name = "fp16" if config.amp == "auto" else config.amp
        return Precision(
            name,
            True,
            f"Emulating {name} by rounding. This shows whether training is stable, but saves no time or memory.",
        )
    has_bfloat16 = cpu is not None and cpu.tune and cpu.kernels and not config.to_static and computes_in_bfloat16()
    if has_bfloat16 and config.amp == "bf16":
        return Precision(
            "bf16", note="Matrix products in bf16. Tensors and all other operations stay float32.", only_products=True
        )
    remedy = (
        "train.amp=bf16 is supported for matrix products"
        if has_bfloat16
        else "train.amp_emulate=true emulates the rounding"
    )
    return Precision(
        note=f"train.amp={config.amp}, but the CPU has no half-precision kernels for it, "
        f"so this runs in float32 ({remedy})."
    )


def _for_static_graphs(config: TrainConfig) -> str:
    """Paddle 2.6 casts a graph to fp16 whatever was asked for, and at level O2 takes all weights for half ones."""
    if not compat.IS_PADDLE_2:
        return config.amp
    if config.amp == "bf16" or config.amp_level == "O2":
        raise SetupError(
            "Paddle 2.6 has static graphs only in fp16 at level O1; set train.amp=fp16 and train.amp_level=O1, or set "
            "train.to_static=false."
        )
    return "fp16"


def evaluation_precision(config: Experiment, on_gpu: bool) -> Precision:
    if config.eval.amp == "off":
        return Precision()
    if on_gpu:
        return _gpu_precision("eval.amp", config.eval.amp, config.train.amp_level)
    return Precision(note=f"eval.amp={config.eval.amp}, but on a CPU evaluation runs in float32.")


def best_half_type() -> str | None:
    """The best half-precision type of the device in use."""
    return next((name for name in ("bf16", "fp16") if accelerator.computes_in(HALF_TYPES[name])), None)


def _gpu_precision(key: str, wanted: str, level: Literal["O1", "O2"]) -> Precision:
    name = best_half_type() if wanted == "auto" else wanted
    if name and accelerator.computes_in(HALF_TYPES[name]):
        whose = " in evaluation" if key == "eval.amp" else ""
        return Precision(name, note=f"Mixed precision{whose}: {name}, level {level}.", level=level)
    if wanted == "bf16":
        other = best_half_type() or "off"
        raise SetupError(
            f"{key}=bf16, but this device does not support it (a GPU must be Ampere or newer); set {key}={other}."
        )
    return Precision(
        note=f"{key}={wanted}, but Paddle has no mixed precision on this device (a GPU must be Volta or newer), "
        "so this runs in float32."
    )


@dataclass
class LossScale:
    """Halves after an overflow, down to 1, and doubles after `interval` good steps."""

    value: float
    interval: int
    num_good_steps: int = 0

    def overflowed(self) -> None:
        self.value = max(self.value / 2, 1.0)
        self.num_good_steps = 0

    def succeeded(self) -> None:
        self.num_good_steps += 1
        if self.num_good_steps >= self.interval:
            self.value = max(self.value, min(self.value * 2, _MAX_SCALE))
            self.num_good_steps = 0

    def state(self) -> dict[str, np.ndarray]:
        return {"value": np.array(self.value), "good_steps": np.array(self.num_good_steps)}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        if "value" in state:  # a run may have begun in another precision
            self.value = float(state["value"])
            self.num_good_steps = int(state["good_steps"])
