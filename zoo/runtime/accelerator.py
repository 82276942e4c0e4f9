"""The accelerator in use, through Paddle's device-neutral calls: a GPU, an XPU and a plug-in device take the same code.

The functions about memory also answer for the CPU.
"""

import warnings
from typing import Literal, NamedTuple

import paddle
from paddle import Tensor
from paddle.base import core

from zoo.runtime.compat import IS_PADDLE_2

HalfType = Literal["float16", "bfloat16"]
# Paddle 2.6 has these calls for CUDA alone.
_CALLS = paddle.device if hasattr(paddle.device, "memory_allocated") else paddle.device.cuda
# PyPI's build does not list them. It has no PTX either, from which the driver could compile for a later device.
_ARCHITECTURES_OF_PYPI = (61, 70, 75, 80, 86)


class Properties(NamedTuple):
    name: str
    capability: tuple[int, int] | None = None
    total_bytes: int | None = None


def in_use() -> bool:
    return bool(paddle.get_device() != "cpu")


def kind() -> str:
    """As Paddle spells it: cpu, gpu, xpu, or the name of a plug-in, such as npu."""
    return paddle.get_device().partition(":")[0]


def is_plug_in() -> bool:
    return kind() not in ("cpu", "gpu", "xpu")


def index() -> int:
    return int(paddle.get_device().partition(":")[2] or 0)


def kinds() -> list[str]:
    """The kinds of device that this Paddle supports, whether or not one is present."""
    built_in = {"gpu": paddle.is_compiled_with_cuda(), "xpu": paddle.is_compiled_with_xpu()}
    plug_ins = paddle.device.get_all_custom_device_type() or []
    return [*(name for name, is_there in built_in.items() if is_there), *plug_ins]


def count(of_kind: str) -> int:
    if of_kind not in kinds():
        return 0
    return int(_CALLS.device_count() if of_kind in ("gpu", "xpu") else core.get_custom_device_count(of_kind))


def properties() -> Properties:
    """An XPU does not report them, and a plug-in may not."""
    if kind() == "gpu":
        found = paddle.device.cuda.get_device_properties(index())
    else:
        try:
            found = core.get_device_properties(kind(), index())
        except (AttributeError, TypeError, RuntimeError):
            return Properties(kind())
    return Properties(found.name or kind(), (found.major, found.minor), found.total_memory or None)


def compiled_architectures() -> tuple[int, ...]:
    """The compute capabilities that this build has code for, such as 86. Empty if that is not known."""
    if paddle.__version__ == "2.6.2" and paddle.version.cuda() == "11.8":
        return _ARCHITECTURES_OF_PYPI
    return tuple(map(int, getattr(paddle.version, "compiled_cuda_archs", ())))


def computes_in(dtype: HalfType) -> bool:
    """On a device that lacks the type, `auto_cast` only warns, and turns itself off."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with paddle.amp.auto_cast(dtype=dtype):
            return bool(paddle.matmul(paddle.ones([8, 8]), paddle.ones([8, 8])).dtype != paddle.float32)


def staging_place() -> core.Place:
    """Host memory from which a copy to the device does not wait for the device."""
    return paddle.CUDAPinnedPlace() if kind() == "gpu" else paddle.CPUPlace()


def start_upload(staged: Tensor) -> Tensor:
    """Paddle keeps pinned memory alive until the copy is done. From other memory, a driver copies before it returns."""
    place = paddle.framework._current_expected_place()
    return staged._copy_to(place, False)  # type: ignore[attr-defined]


def synchronise() -> None:
    if in_use():
        paddle.device.synchronize()


def empty_cache() -> None:
    if in_use():
        _CALLS.empty_cache()


def allocated_bytes() -> int:
    """The memory of all live tensors."""
    return int(_CALLS.memory_allocated(index()) if in_use() else core.host_memory_stat_current_value("Allocated", 0))


def peak_bytes() -> int:
    return int(_CALLS.max_memory_allocated(index()) if in_use() else core.host_memory_stat_peak_value("Allocated", 0))


def reserved_bytes() -> int:
    """What Paddle's allocator holds of the device: the tensors, and the gaps between them."""
    return int(_CALLS.memory_reserved(index()))


def reset_peak_bytes() -> None:
    """Paddle 2.6 cannot, so there a peak is that of the whole process."""
    if IS_PADDLE_2:
        return
    if in_use():
        _CALLS.reset_max_memory_allocated(index())
    else:
        core.host_memory_stat_reset_peak_value("Allocated", 0)


def context_bytes() -> int | None:
    """What is in use on the device outside Paddle's allocator, by other programs too. Only CUDA reports it."""
    total = properties().total_bytes if kind() == "gpu" else None
    free = free_bytes() if total and hasattr(core, "gpu_memory_available") else None
    return None if total is None or free is None else total - free - allocated_bytes()


def free_bytes() -> int | None:
    """Free device memory, including what Paddle has reserved but is not using. None if the device does not report it.

    Only CUDA says what other programs have taken.
    """
    if kind() == "gpu" and hasattr(core, "gpu_memory_available"):
        return int(core.gpu_memory_available()) + reserved_bytes() - allocated_bytes()
    total = properties().total_bytes
    return None if total is None else total - allocated_bytes()
