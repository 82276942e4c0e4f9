"""Which engine an export is checked on, and that it then runs on that one."""

import shutil
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn

import zoo
from tests.export.support import STORED
from zoo.exporting import check, engines, runners
from zoo.exporting.manifest import Export, ExportManifest, Signature
from zoo.runtime import compat, cpu

pytestmark = pytest.mark.skipif(
    compat.IS_PADDLE_2 or not paddle.base.core.is_compiled_with_mkldnn(), reason="needs Paddle 3 with oneDNN"
)


@pytest.fixture
def started(monkeypatch):
    """The engine of each predictor that is made."""
    found = []
    monkeypatch.setattr(runners, "configure", lambda *given: (found.append(given[1]), engines.configure(*given)))
    return found


def graph_of(layer, channels=4):
    layer.eval()
    spec = paddle.static.InputSpec([-1, channels, -1, -1], "float32", "input")
    with compat.quietly():
        paddle.jit.save(paddle.jit.to_static(nn.Sequential(layer), [spec], full_graph=True), "infer")
    port = {"dtype": "float32", "shape": ["batch", channels, "height", "width"]}
    signature = Signature(files=["infer.json", "infer.pdiparams"], inputs={"input": port}, outputs=["y"])
    versions = {"paddle": paddle.__version__}
    return Export(Path(), ExportManifest.model_construct(format="paddle", versions=versions, graphs={"f": signature}))


class Ragged(nn.Conv2D):
    def forward(self, x):
        return nn.functional.conv2d(x[paddle.nonzero(x.mean([1, 2, 3]) > 0)[:, 0]], self.weight, self.bias)


@pytest.mark.parametrize(
    ("layer", "engine"),
    [
        (lambda: nn.Conv2D(4, 4, 3), "onednn"),
        (lambda: nn.Conv2D(4, 4, 3, groups=2), "plain"),
        (lambda: nn.Sequential(nn.Conv2D(4, 4, 1), nn.Conv2D(4, 4, 3, groups=4)), "plain"),
        (lambda: Ragged(4, 4, 3), "plain"),
        (lambda: nn.BatchNorm2D(4), "plain"),
    ],
)
def test_onednn_is_for_dense_convolutions(layer, engine):
    assert engines.fastest_engine(graph_of(layer()), "f") == engine


@pytest.mark.parametrize("name", ["ReLU6", "LeakyReLU", "GELU", "Hardswish", "Hardsigmoid", "Tanh", "Swish", "Mish"])
def test_an_activation_after_a_convolution_runs_on_the_chosen_engine(name):
    layers = nn.Sequential(nn.Conv2D(4, 4, 3), getattr(nn, name)())
    graph = graph_of(layers)
    x = 4 * np.random.default_rng(0).standard_normal((1, 4, 6, 6), np.float32)
    found = runners.GraphRunner(graph, "f", 1, engines.fastest_engine(graph, "f"))({"input": x})["y"]
    np.testing.assert_allclose(found, layers(paddle.to_tensor(x)).numpy(), atol=1e-4)


def test_new_shapes_take_no_more_memory_and_resizing_works(capfd):
    layers = nn.Sequential(nn.Conv2D(384, 384, 3, padding=1), nn.Upsample(scale_factor=2))  # 5 MiB of weights
    runner = runners.GraphRunner(graph_of(layers, 384), "f", 1, "onednn")
    resident = []
    for width in range(1, 31):
        x = np.random.default_rng(0).standard_normal((1, 384, 2, width), np.float32)
        found = runner({"input": x})["y"]
        resident.append(cpu.resident_bytes())
    assert resident[-1] - resident[5] < 50 << 20
    np.testing.assert_allclose(found, layers(paddle.to_tensor(x)).numpy(), atol=1e-4)
    assert capfd.readouterr().out == ""


def test_an_export_runs_on_onednn_only_where_it_was_checked_on_it(exported, started, monkeypatch):
    export = Export.open(shutil.copytree(exported("classification"), Path("copy")))
    assert export.manifest.check["engines"] == {"infer": "onednn"}

    def engine():
        export.save()
        zoo.load("copy", quiet=True).predict(np.zeros((32, 32, 3), np.uint8))
        return started[-1]

    assert engine() == "onednn"
    with monkeypatch.context() as patch:
        patch.setitem(export.manifest.versions, "paddle", "3.2.0")
        assert engine() == "plain"
    del export.manifest.check["engines"]
    assert engine() == "plain"


def break_onednn(monkeypatch, fault):
    """`fault` gets the results of each run on it."""
    start = runners._paddle

    def broken(files, threads, engine):
        run = start(files, threads, "plain")
        return run if engine == "plain" else lambda arrays: fault(run(arrays))

    monkeypatch.setattr(runners, "_paddle", broken)


def fail(results):
    raise RuntimeError("no such primitive")


@pytest.mark.parametrize("fault", [fail, lambda results: [2 * one for one in results]])
def test_a_graph_that_onednn_gets_wrong_is_exported_without_it(fault, monkeypatch, capfd):
    break_onednn(monkeypatch, fault)
    monkeypatch.setattr(check, "fastest_engine", lambda export, name: "onednn")
    assert zoo.export(STORED / "series", "out")["check"]["engines"] == {"infer": "plain"}
    assert "compared again without oneDNN" in "".join(capfd.readouterr())


def test_a_later_failure_of_onednn_falls_back(exported, monkeypatch, capfd):
    image = np.zeros((32, 32, 3), np.uint8)
    (expected,) = zoo.load(exported("classification")).predict(image)
    break_onednn(monkeypatch, fail)
    (found,) = zoo.load(exported("classification")).predict(image)
    assert found["score"] == pytest.approx(expected["score"], abs=1e-5)
    assert "continues without oneDNN" in "".join(capfd.readouterr())
