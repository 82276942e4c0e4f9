"""Every use of Paddle's internals, and every difference between Paddle 3 and 2.6."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.base import core, framework

IS_PADDLE_2 = paddle.__version__.startswith("2.")
PROGRAM_SUFFIX = ".pdmodel" if IS_PADDLE_2 else ".json"  # of a saved graph
_CPU = paddle.CPUPlace()
_HALF_TYPES = {"float16": paddle.float16, "bfloat16": paddle.bfloat16}


def set_num_threads(count: int) -> None:
    core.set_num_threads(count)


def host_view(tensor: Tensor) -> np.ndarray:
    """The values, for reading only, without a copy where Paddle allows it."""
    if IS_PADDLE_2 or not tensor.place.is_cpu_place() or not tensor.ndim:
        return tensor.numpy()
    return np.from_dlpack(tensor.detach())


def squared_norm(tensor: Tensor) -> Tensor:
    """Shape [1], without a temporary of the tensor's size."""
    return paddle._C_ops.squared_l2_norm(tensor).reshape([1])


def core_library() -> str:
    """The path of the compiled part of Paddle."""
    return str(paddle.base.libpaddle.__file__)


def empty_on_cpu(shape: Sequence[int], dtype: paddle.dtype) -> Tensor:
    return paddle._C_ops.empty(list(shape), dtype, _CPU)


def zero_on_cpu() -> Tensor:
    return paddle._C_ops.full([], 0, paddle.float32, _CPU)


def reshape_to_same(tensor: Tensor) -> Tensor:
    """A view with a node of its own in the graph. `Tensor.reshape` would return the tensor itself."""
    return paddle._C_ops.reshape(tensor, tensor.shape)


def add_all(tensors: list[Tensor]) -> Tensor:
    return paddle._C_ops.add_n(tensors)


def share_memory(source: Tensor, target: Tensor) -> None:
    """`target` takes the shape and the memory of `source`, and keeps its place in the graph."""
    source._share_underline_tensor_to(target)  # type: ignore[attr-defined]


def hook_gradient(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> None:
    """`Tensor.register_hook`, for a hook that is never removed."""
    tensor._register_grad_hook(hook)  # type: ignore[attr-defined]


def group_norm(x: Tensor, scale: Tensor, shift: Tensor, groups: int, epsilon: float) -> Tensor:
    """Paddle 2.6 has it only as a layer. The operator's stub lists the statistics, which it does not return."""
    return paddle._C_ops.group_norm(x, scale, shift, epsilon, groups, "NCHW")  # type: ignore[return-value]


class ConvolutionSettings(NamedTuple):
    stride: Sequence[int]
    padding: int | Sequence[int]
    dilation: Sequence[int]
    groups: int
    padding_mode: str
    data_format: str


def convolution_settings(layer: nn.Layer) -> ConvolutionSettings:
    """`padding` is as it was given, and so may also be a word or a list of pairs."""
    return ConvolutionSettings(
        layer._stride, layer._padding, layer._dilation, layer._groups, layer._padding_mode, layer._data_format
    )


def layer_norm_settings(layer: nn.LayerNorm) -> tuple[Sequence[int], float]:
    """The shape that it normalises over, and its epsilon."""
    return layer._normalized_shape, layer._epsilon


def group_norm_settings(layer: nn.GroupNorm) -> tuple[int, float, str]:
    """Its number of groups, its epsilon, and its data format."""
    return layer._num_groups, layer._epsilon, layer._data_format


@contextmanager
def channels_last() -> Iterator[None]:
    """Paddle's layout tuning: in half precision on tensor cores, maps stay NHWC from one operator to the next."""
    was_on = core.use_layout_autotune()
    core.enable_layout_autotune()
    try:
        yield
    finally:
        if not was_on:
            core.disable_layout_autotune()


def is_plain_parameter(parameter: Tensor) -> bool:
    """In one block of memory, and without a rate or a regulariser of its own, which only Paddle's optimisers know."""
    has_own_rate = parameter.optimize_attr != {"learning_rate": 1.0}  # type: ignore[attr-defined]
    has_own_settings = has_own_rate or parameter.regularizer is not None  # type: ignore[attr-defined]
    return parameter.is_contiguous() and not has_own_settings


def lstm_weights(layer: nn.Layer) -> list[Tensor]:
    """The list that the fused kernel reads, in place of the layer's attributes."""
    return list(layer._all_weights)


def set_lstm_weights(layer: nn.Layer, weights: list[Tensor]) -> None:
    vars(layer)["_all_weights"] = weights


def step_all_at_once(optimizer: paddle.optimizer.Optimizer, fused: bool) -> None:
    """With `fused`, Momentum and Adam update all tensors in one call. That needs every one to have a gradient."""
    optimizer._use_multi_tensor = fused
    optimizer.step()


def _nearest(tensor: Tensor, dtype: str) -> Tensor:
    values = tensor.astype("float32").numpy()
    if dtype == "float16":
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float16).astype(np.float32)
    else:  # bfloat16 is the upper half of the bits; a tie goes to the even neighbour
        bits = np.atleast_1d(values).view(np.uint32)
        upper = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
        rounded = np.where(np.isnan(values), values, upper.view(np.float32).reshape(values.shape))
    return paddle.to_tensor(rounded).astype(tensor.dtype)


def _rounded(tensor: Tensor, dtype: str) -> Tensor:
    """The gradient passes straight through."""
    values = tensor.detach()
    return tensor + paddle.where(paddle.isfinite(values), _nearest(values, dtype) - values, paddle.zeros_like(values))


def round_to_half(tensor: Tensor, dtype: str) -> Tensor:
    """Rounds the gradient too. On a CPU, the casts of Paddle 2.6 cut the digits off, where a card rounds."""
    if not (IS_PADDLE_2 and paddle.in_dynamic_mode()):
        return tensor.astype(_HALF_TYPES[dtype]).astype(tensor.dtype)
    rounded = _rounded(tensor, dtype)
    if not rounded.stop_gradient:
        rounded.register_hook(lambda gradient: _rounded(gradient, dtype))
    return rounded


def create_slots(optimizer: paddle.optimizer.Optimizer, parameters: Sequence[Tensor]) -> None:
    """Allocate the optimiser's state now. Paddle would wait for the first step."""
    optimizer.helper = paddle.base.layer_helper.LayerHelper(type(optimizer).__name__)
    optimizer._create_accumulators(framework.default_main_program().global_block(), list(parameters))


def slots(optimizer: paddle.optimizer.Optimizer, parameter: Tensor) -> Iterator[tuple[str, Tensor]]:
    """A parameter's state by slot. `state_dict` has it under names generated per process, which never match again."""
    for slot, by_parameter in optimizer._accumulators.items():
        if parameter.name in by_parameter:
            yield slot, by_parameter[parameter.name]


def is_out_of_memory(error: BaseException) -> bool:
    """From a backward pass, Paddle reports a failed allocation as an OSError or a RuntimeError."""
    signs = ("ResourceExhausted", "Out of memory", "bad_alloc", "Fail to alloc", "MemoryError", "ALLOC_FAILED")
    return isinstance(error, MemoryError) or (
        isinstance(error, OSError | RuntimeError | SystemError) and any(sign in str(error) for sign in signs)
    )


def error_summary(error: BaseException) -> str:
    """The cause in one line, without the stacks that Paddle puts around it."""
    text = str(error).split("Error Message Summary:")[-1]
    causes = re.findall(r"^ *[\w.]+(?:Error|Exception):\s+.*", text, re.MULTILINE)
    first_line = text.strip("-\n ").partition("\n")[0] or type(error).__name__
    line = causes[-1] if causes else first_line
    return " ".join(line.split())[:200].rstrip(". ")


@contextmanager
def converting_python() -> Iterator[None]:
    """For `to_static`, whose stand-in for `zip` does not take `strict`, and which does not clean up after failing."""
    from paddle.jit.dy2static import convert_call_func

    theirs = convert_call_func.convert_zip
    convert_call_func.convert_zip = lambda *sequences, strict=False: theirs(*sequences)
    try:
        yield
    finally:
        convert_call_func.convert_zip = theirs
        for records in conversion_records():
            records.clear()


def conversion_records() -> list[dict[int, object]]:
    """They go by a program's address, so a later program at that of a failed one would use freed memory."""
    if IS_PADDLE_2:
        return []
    from paddle.jit.dy2static.parameter_recorder import _global_inplace_map, _global_parameter_recorder

    parameters = _global_parameter_recorder
    return [parameters.params_dict, parameters.tensor2value, _global_inplace_map.params_dict]


def drop_call_stacks(program: Path) -> None:
    """Paddle 2.6 saves with each operator the paths and the lines of code that made it."""
    if IS_PADDLE_2:
        graph = core.ProgramDesc(program.read_bytes())
        for block in map(graph.block, range(graph.num_blocks())):
            for operator in map(block.op, range(block.op_size())):
                operator.remove_attr("op_callstack")
        program.write_bytes(graph.serialize_to_string())


def empty_cache() -> None:
    if paddle.get_device() != "cpu":
        paddle.device.cuda.empty_cache()


def allocated_bytes() -> int:
    """Of tensors, on the device in use."""
    if paddle.get_device() != "cpu":
        return int(paddle.device.cuda.memory_allocated())
    return int(core.host_memory_stat_current_value("Allocated", 0))


def peak_bytes() -> int:
    if paddle.get_device() != "cpu":
        return int(paddle.device.cuda.max_memory_allocated())
    return int(core.host_memory_stat_peak_value("Allocated", 0))


def reset_peak_bytes() -> None:
    """Paddle 2.6 cannot, so there a peak is that of the whole process."""
    if IS_PADDLE_2:
        return
    if paddle.get_device() != "cpu":
        paddle.device.cuda.reset_max_memory_allocated()
    else:
        core.host_memory_stat_reset_peak_value("Allocated", 0)


def uses_tf32() -> bool:
    """For float32 matrix products on a card. Older versions have a switch where newer ones have a flag."""
    flags = framework._global_flags()
    if "FLAGS_cublas_allow_tf32" in flags:
        return bool(flags["FLAGS_cublas_allow_tf32"])
    return bool(core.get_cublas_switch())


def free_gpu_bytes() -> int:
    """What the card has left, with what Paddle has reserved on it and is not using."""
    cuda = paddle.device.cuda
    if hasattr(core, "gpu_memory_available"):
        return int(core.gpu_memory_available() + cuda.memory_reserved() - cuda.memory_allocated())
    return int(cuda.get_device_properties().total_memory - cuda.memory_allocated())


def open_store_without_waiting() -> None:
    """On rank 0, create the store that `init_parallel_env` will use, which would block until all ranks have come."""
    size = os.environ["PADDLE_TRAINERS_NUM"]
    os.environ["PADDLE_TRAINERS_NUM"] = "1"
    try:
        core.create_or_get_global_tcp_store()
    finally:
        os.environ["PADDLE_TRAINERS_NUM"] = size
