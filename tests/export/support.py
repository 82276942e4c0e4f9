import importlib.util

import paddle
import pytest

from tests.support import ROOT

STORED = ROOT / "tests" / "formats" / "1"
DATA = {"classification": STORED / "photos", "language": STORED / "text"}  # the others use the built-in data
SHORTER = {"translation": {"decode.extra_length": 4}}


def need_onnx():
    if paddle.__version__.startswith("2.") or importlib.util.find_spec("paddle2onnx") is None:
        pytest.skip("needs Paddle 3 and the extra `onnx`")


def converting_here(patch):
    """Spares the start of a process for each conversion."""
    from zoo.exporting import to_onnx

    need_onnx()
    patch.setattr(to_onnx, "_in_child", lambda arguments: to_onnx.main(*arguments))
