"""Every difference between Paddle 3 and 2.6, and every use of its internals but those of layers."""

import io
import logging
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.base import core, framework
from paddle.base.layer_helper import LayerHelper

IS_PADDLE_2 = paddle.__version__.startswith("2.")
PROGRAM_SUFFIX = ".pdmodel" if IS_PADDLE_2 else ".json"  # of a saved graph
_ADAM_CHUNK = 1 << 16  # values for each block of threads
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


def group_norm(
    x: Tensor, scale: Tensor, shift: Tensor, groups: int, epsilon: float, data_format: str = "NCHW"
) -> Tensor:
    """Paddle 2.6 has it only as a layer. The operator's stub lists the statistics, which it does not return."""
    if paddle.in_dynamic_mode() or not IS_PADDLE_2:
        return paddle._C_ops.group_norm(x, scale, shift, epsilon, groups, data_format)  # type: ignore[return-value]
    helper = LayerHelper("group_norm")
    results = {name: helper.create_variable_for_type_inference(x.dtype) for name in ("Y", "Mean", "Variance")}
    attributes = {"epsilon": epsilon, "groups": groups, "data_layout": data_format}
    helper.append_op(
        type="group_norm", inputs={"X": x, "Scale": scale, "Bias": shift}, outputs=results, attrs=attributes
    )
    y: Tensor = results["Y"]
    return y


def truncated_normal(std: float) -> paddle.nn.initializer.Initializer:
    """Cut at two standard deviations. Paddle 2.6 always does so, and Paddle 3 at the values 2 and -2."""
    bounds: dict[str, Any] = {} if IS_PADDLE_2 else {"a": -2 * std, "b": 2 * std}
    return paddle.nn.initializer.TruncatedNormal(0.0, std, **bounds)


def flag(name: str) -> Any:
    """None if this build has no such flag, as one without CUDA has none of cuDNN's."""
    flags = framework._global_flags()
    return flags[name] if name in flags else None  # noqa: SIM401 (it is no dict)


@contextmanager
def flags_on(*names: str) -> Iterator[None]:
    """Those of them that this build has."""
    before = {name: value for name in names if (value := flag(name)) is not None}
    paddle.set_flags({name: type(value)(1) for name, value in before.items()})
    try:
        yield
    finally:
        paddle.set_flags(before)


def amp_lists() -> tuple[frozenset[str], frozenset[str]]:
    """The operators that `auto_cast` runs in half precision at level O1, and those that it runs in float32."""
    lists = paddle.amp.amp_lists
    return frozenset(lists.white_list()["bfloat16"]["O1"]), frozenset(lists.black_list()["bfloat16"]["O1"])


def kernel_name(operator: str) -> str:
    """The lists of `auto_cast` have the old names, such as `reduce_mean` for `mean`."""
    return str(core._get_phi_kernel_name(operator))  # type: ignore[attr-defined]


def parameter_without_memory(shape: Sequence[int], dtype: paddle.dtype) -> Tensor:
    return framework.EagerParamBase(list(shape), dtype)


def free_memory_of(tensor: Tensor) -> None:
    """It keeps its shape, its hooks and its place in the graph."""
    tensor._clear_dataptr()  # type: ignore[attr-defined]


def after_gradient(leaf: Tensor, hook: Callable[[], None]) -> None:
    """Called whenever a backward pass has added to `leaf.grad`."""
    leaf._register_backward_hook(hook)  # type: ignore[attr-defined]


def divide_all(tensors: list[Tensor], divisor: float) -> None:
    """In place and in one call. They have one type."""
    paddle._C_ops.check_finite_and_unscale_(tensors, paddle.full([1], divisor, "float32"))


def is_parameter(tensor: Tensor) -> bool:
    return isinstance(tensor, framework.EagerParamBase)


def is_plain_parameter(parameter: Tensor) -> bool:
    """Contiguous, and without a learning rate or a regulariser of its own, which only Paddle's optimisers know."""
    has_own_rate = parameter.optimize_attr != {"learning_rate": 1.0}  # type: ignore[attr-defined]
    has_own_settings = has_own_rate or parameter.regularizer is not None  # type: ignore[attr-defined]
    return parameter.is_contiguous() and not has_own_settings


def step_all_at_once(optimizer: paddle.optimizer.Optimizer, fused: bool) -> None:
    """With `fused`, Momentum updates all tensors in one call. That needs every one to have a gradient."""
    optimizer._use_multi_tensor = fused
    optimizer.step()


def adam_step_at_once(
    optimizer: paddle.optimizer.Optimizer,
    parameters: Sequence[Tensor],
    betas: tuple[float, float],
    epsilon: float,
    decoupled_decay: float,
) -> None:
    """Adam or AdamW in one call. It takes the first parameter's count of steps for that of all."""
    first, second, *powers = (
        [optimizer._accumulators[slot][parameter.name] for parameter in parameters]
        for slot in ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
    )
    amsgrad = hasattr(optimizer, "_amsgrad")  # where Paddle has it, the operator takes two more arguments
    gradients = [parameter.grad for parameter in parameters]
    optimizer._create_global_learning_rate()
    tensors = [list(parameters), gradients, optimizer._global_learning_rate(), first, second, *[None] * amsgrad]
    settings = [*betas, epsilon, _ADAM_CHUNK, decoupled_decay, bool(decoupled_decay), False, False, *[False] * amsgrad]
    with paddle.no_grad():
        paddle._C_ops.fused_adam_(*tensors, *powers, None, None, *settings)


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
    """Rounds the gradient too. On a CPU, the casts of Paddle 2.6 cut the digits off, where a GPU rounds."""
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
    signs = r"ResourceExhausted|[Oo]ut of memory|bad_alloc|Fail to alloc|MemoryError|ALLOC_FAILED|MemoryAllocation"
    return isinstance(error, MemoryError) or (
        isinstance(error, OSError | RuntimeError | SystemError) and re.search(signs, str(error)) is not None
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


@contextmanager
def quietly() -> Iterator[None]:
    """`to_static` logs, warns and prints about its own workings."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(earlier)


def conversion_records() -> list[dict[int, object]]:
    """They go by a program's address, so a later program at that of a failed one would use freed memory."""
    if IS_PADDLE_2:
        return []
    try:
        from paddle.jit.dy2static import parameter_recorder
    except ImportError:  # Paddle 3.0 to 3.2
        from paddle.jit.pir_dy2static import parameter_recorder  # type: ignore[no-redef]

    parameters = parameter_recorder._global_parameter_recorder
    return [parameters.params_dict, parameters.tensor2value, parameter_recorder._global_inplace_map.params_dict]


def legacy_linear() -> AbstractContextManager[None]:
    """Linear layers as `matmul` and `add`. Paddle 3.3.1's GPU build would emit `linear_v2`, even on the CPU.

    Earlier versions, paddle2onnx and the memory model do not know that operator.
    """
    return flags_on("FLAGS_use_legacy_linear")


def drop_call_stacks(program: Path) -> None:
    """Paddle 2.6 saves with each operator the paths and the lines of code that made it."""
    if IS_PADDLE_2:
        graph = core.ProgramDesc(program.read_bytes())
        for block in map(graph.block, range(graph.num_blocks())):
            for operator in map(block.op, range(block.op_size())):
                operator.remove_attr("op_callstack")
        program.write_bytes(graph.serialize_to_string())


def uses_tf32() -> bool:
    """For float32 matrix products on a GPU. Older versions have a switch where newer ones have a flag."""
    if (allowed := flag("FLAGS_cublas_allow_tf32")) is not None:
        return bool(allowed)
    return paddle.is_compiled_with_cuda() and bool(core.get_cublas_switch())


def open_store_without_waiting() -> None:
    """On rank 0, create the store that `init_parallel_env` will use, which would block until all ranks have come."""
    size = os.environ["PADDLE_TRAINERS_NUM"]
    os.environ["PADDLE_TRAINERS_NUM"] = "1"
    try:
        core.create_or_get_global_tcp_store()
    finally:
        os.environ["PADDLE_TRAINERS_NUM"] = size


def piece_view(flat: Tensor, start: int, shape: Sequence[int]) -> Tensor:
    """Values of a vector from `start` on, in this shape. It shares the memory, and calls no kernel."""
    piece: Tensor = flat._slice(start, start + math.prod(shape))  # type: ignore[attr-defined]
    piece.get_tensor()._set_dims(list(shape))  # type: ignore[attr-defined]
    return piece


def flat_view(tensor: Tensor) -> Tensor:
    """As a vector, outside the graph. Unlike `reshape`, it calls no kernel if the tensor is contiguous."""
    if not (tensor.ndim and tensor.is_contiguous()):
        return tensor.detach().reshape([-1])
    flat: Tensor = tensor._slice(0, tensor.shape[0])  # type: ignore[attr-defined]
    flat.get_tensor()._set_dims([math.prod(tensor.shape)])  # type: ignore[attr-defined]
    return flat


def replace_memory(tensor: Tensor, values: Tensor) -> None:
    """`tensor` and its detached handles keep their shape, and take the memory of the vector `values`."""
    shaped = piece_view(values, 0, tensor.shape)
    tensor.get_tensor()._share_data_with(shaped.get_tensor())  # type: ignore[attr-defined]


def set_gradient(parameter: Tensor, gradient: Tensor) -> None:
    """Without a copy, whatever the method's name says."""
    parameter._copy_gradient_from(gradient)  # type: ignore[attr-defined]


def missing_library(error: BaseException) -> str | None:
    """The file's name, if the error says that Paddle could not load a shared library."""
    found = re.search(r"third-party dynamic library \((\S+)\) that Paddle depends on", str(error))
    return found[1] if found else None


def convertible_nms(boxes: Tensor, iou: float) -> Tensor:
    """`paddle.vision.ops.nms` of sorted boxes, by the only operator for it that paddle2onnx has. Paddle 3 only."""
    count = boxes.shape[0]
    scores = paddle.arange(count, 0, -1, dtype="float32").reshape([1, 1, count])
    operators: Any = paddle._C_ops
    _, rows, _ = operators.multiclass_nms3(boxes.unsqueeze(0), scores, None, 0.0, count, -1, iou, True, 1.0, -1)
    return rows.flatten().astype("int64")
