"""Mixed precision: real on a GPU, imitated by rounding on a CPU, with one loss scale for both.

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
from zoo.experiment import TrainConfig
from zoo.runtime import compat
from zoo.runtime.patching import wrapped

FLOAT32_OPERATORS = frozenset({"softmax", "log_softmax", "roi_align", "exp", "log", "sum", "reduce_sum", "rnn"})
_DTYPES: dict[str, Literal["float16", "bfloat16"]] = {"fp16": "float16", "bf16": "bfloat16"}
_PRODUCT_LAYERS = (
    nn.Linear,
    nn.Conv1D,
    nn.Conv2D,
    nn.Conv3D,
    nn.Conv1DTranspose,
    nn.Conv2DTranspose,
    nn.Conv3DTranspose,
)
_FIRST_BF16_CAPABILITY = 8
_MAX_SCALE = 2.0**24


@dataclass(frozen=True)
class Precision:
    name: str = "fp32"  # or fp16, bf16
    emulated: bool = False
    note: str | None = None  # for the user, once

    def autocast(self) -> AbstractContextManager[Any]:
        """For the forward pass."""
        if self.name == "fp32" or self.emulated:
            return nullcontext()
        return paddle.amp.auto_cast(level="O1", dtype=_DTYPES[self.name], custom_black_list=set(FLOAT32_OPERATORS))

    def applied_to(self, model: nn.Layer) -> AbstractContextManager[Any]:
        """For both passes, since a recomputed block runs forward in the backward one."""
        if self.name == "fp32":
            return nullcontext()
        kinds = (*_PRODUCT_LAYERS, nn.LSTM) if self.emulated else _PRODUCT_LAYERS
        layers = [layer for layer in model.sublayers(include_self=True) if isinstance(layer, kinds)]
        return wrapped(layers, self._rounded_call if self.emulated else self._call_with_half_bias)

    def _call_with_half_bias(
        self, layer: nn.Layer, forward: Callable[..., Tensor], *args: Any, **kwargs: Any
    ) -> Tensor:
        """`auto_cast` would let a float32 bias promote the layer's output, and all after it, back to float32."""
        if layer.bias is None:
            return forward(*args, **kwargs)
        with _shadowed(layer, "bias", layer.bias.astype(_DTYPES[self.name])):
            return forward(*args, **kwargs)

    def _round(self, tensor: Tensor) -> Tensor:
        """The casts round, overflow and underflow the gradient on its way back as well."""
        return compat.round_to_half(tensor, _DTYPES[self.name])

    def _rounded_call(
        self, layer: nn.Layer, forward: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(layer, nn.LSTM):
            return self._rounded_lstm(layer, forward, x, *args, **kwargs)
        with _shadowed(layer, "weight", self._round(layer.weight)):
            return self._round(forward(self._round(x), *args, **kwargs))

    def _rounded_lstm(self, layer: nn.Layer, forward: Callable[..., Any], x: Tensor, *args: Any, **kwargs: Any) -> Any:
        """From one time step to the next it stays in float32."""
        weights = compat.lstm_weights(layer)
        compat.set_lstm_weights(layer, [self._round(weight) for weight in weights])
        try:
            return paddle.utils.map_structure(self._round, forward(self._round(x), *args, **kwargs))
        finally:
            compat.set_lstm_weights(layer, weights)


@contextmanager
def _shadowed(layer: nn.Layer, name: str, tensor: Tensor) -> Iterator[None]:
    """The layer sees `tensor` in place of its float32 parameter, which still receives the gradient."""
    vars(layer)[name] = tensor
    try:
        yield
    finally:
        del vars(layer)[name]


def choose_precision(config: TrainConfig, on_gpu: bool) -> Precision:
    if config.amp == "off":
        return Precision(note="train.amp_emulate does nothing while train.amp is off." if config.amp_emulate else None)
    if on_gpu:
        has_bf16 = paddle.device.cuda.get_device_capability()[0] >= _FIRST_BF16_CAPABILITY
        if config.amp == "bf16" and not has_bf16:
            raise SetupError("train.amp=bf16 needs an Ampere or newer card; set train.amp=fp16.")
        best = "bf16" if has_bf16 else "fp16"
        name = best if config.amp == "auto" else config.amp
        return Precision(name, note=f"Mixed precision: {name}.")
    if config.amp_emulate:
        name = "fp16" if config.amp == "auto" else config.amp
        return Precision(
            name, True, f"Emulating {name} by rounding: it previews stability, and saves no time or memory."
        )
    return Precision(
        note=f"train.amp={config.amp}, but the CPU has no half-precision kernels, so this runs in float32 "
        "(train.amp_emulate=true imitates the rounding)."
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
