"""How Paddle Inference runs a graph on a CPU: the fastest settings that the export was checked with.

Paddle's own default, oneDNN for everything, fails on resizing layers, gets attention wrong without an error, prints to
standard output, and keeps a copy of the weights for each input shape. So only named passes run, on convolutions.
"""

import json
from pathlib import Path
from typing import Any, Literal

import paddle

from zoo.exporting.manifest import Export
from zoo.runtime import accelerator, compat

Engine = Literal["plain", "onednn"]

PASSES = [
    "conv2d_bn_onednn_fuse_pass",
    "conv2d_bias_bn_onednn_fuse_pass",
    "conv2d_bias_fuse_pass",
    "conv_elementwise_add_onednn_fuse_pass",
    "conv_activation_onednn_fuse_pass",
]
_CACHED_SHAPES = 2  # a whole batch and the last one
# After these, shapes depend on values. oneDNN's cache is limited only by the shapes of the inputs, and would grow.
_RAGGED = {"nonzero", "masked_select", "unique", "unique_consecutive"}
# Fusing this into a convolution kills the process in Paddle 3.3, so no fallback could follow.
_CRASHING = {"leaky_relu"}


def _operators(program: Path) -> list[tuple[str, dict[str, Any]]]:
    """The name and attributes of each operator, including those inside loops."""
    found = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if "I" in node and "A" in node:
            attributes = {one["N"]: one["AT"].get("D") for one in node["A"]}
            found.append((node["#"].partition(".")[2].rstrip("_"), attributes))
        return node

    json.loads(program.read_bytes(), object_hook=note)
    return found


def _can_use_onednn(export: Export) -> bool:
    """Another version of Paddle has other passes, with other faults."""
    if export.manifest.format != "paddle" or export.manifest.versions["paddle"] != paddle.__version__:
        return False
    return not compat.IS_PADDLE_2 and not accelerator.in_use() and bool(paddle.base.core.is_compiled_with_mkldnn())


def fastest_engine(export: Export, name: str) -> Engine:
    """Chosen by rule, not by timing. For grouped convolutions, layout conversions cost as much as oneDNN saves."""
    if not _can_use_onednn(export):
        return "plain"
    operators = _operators(export.folder / export.manifest.graphs[name].files[0])
    convolutions = [attributes for operator, attributes in operators if operator in ("conv2d", "depthwise_conv2d")]
    if not convolutions or any(operator in _RAGGED | _CRASHING for operator, _ in operators):
        return "plain"
    return "onednn" if all(one["groups"] == 1 and one["data_format"] == "NCHW" for one in convolutions) else "plain"


def checked_engine(export: Export, name: str) -> Engine:
    """The one that the export's check ran on, if it is here. Exports that name none were checked on the plain one."""
    is_checked = export.manifest.check.get("engines", {}).get(name) == "onednn"
    return "onednn" if is_checked and _can_use_onednn(export) else "plain"


def configure(config: paddle.inference.Config, engine: Engine) -> None:
    if engine == "onednn":
        config.enable_mkldnn()
        config.enable_custom_passes(PASSES, True)  # and no others
        config.set_mkldnn_cache_capacity(_CACHED_SHAPES)
    else:
        config.disable_mkldnn()
