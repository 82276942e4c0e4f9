"""The kernels of Paddle's real GPU build, with their types.

With that build, `python tests/device/registry.py` prints gpu_kernels.txt. It needs no card. A test of the installed
builds holds the file to it.
"""

from pathlib import Path

LISTING = Path(__file__).with_name("gpu_kernels.txt")
_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
# The plug-in device runs Paddle 3, and the listing is of 2.6.2, which does the same work with the second kernel.
_OLDER_NAMES = {"div_scale": "scale", "linear_v2": "matmul", "linear_v2_grad": "matmul_grad", "arange_tensor": "arange"}


def missing_on_a_gpu(used):
    """Of these pairs of kernel and type."""
    rows = (line.split() for line in LISTING.read_text(encoding="utf-8").splitlines())
    known = {(name, dtype) for name, *types in rows for dtype in types}
    return sorted(pair for pair in used if (_OLDER_NAMES.get(pair[0], pair[0]), pair[1]) not in known)


def main():
    from paddle.base import core

    for name, keys in sorted(core._get_registered_phi_kernels("function").items()):
        fields = [key.strip("()").split(", ") for key in keys]
        found = {dtype for backend, _, dtype in fields if backend in ("GPU", "GPUDNN", "KPS")}
        if types := [dtype for dtype in _TYPES if dtype in found]:
            print(name, *types)


if __name__ == "__main__":
    main()
