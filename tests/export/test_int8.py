"""INT8 exports: what they hold, what they report, and what is refused."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from tests.export.support import DATA, STORED, converting_here, need_onnx
from zoo.cli import main
from zoo.exporting import int8
from zoo.graphs import CONVOLUTIONS, LINEAR_LAYERS, Quantisation
from zoo.task import Score

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("ml_dtypes")

PHOTOS = DATA["classification"]
QUIET = {"data.workers": 0, "log.visualdl": False}


def graph_of(nodes, constants, shape):
    """From `x` to `y`."""
    helper = onnx.helper
    nodes = [helper.make_node(kind, inputs.split(), [out], out, **more) for kind, inputs, out, more in nodes]
    tensors = [onnx.numpy_helper.from_array(np.float32(values), name) for name, values in constants.items()]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * len(shape))
    graph = helper.make_graph(nodes, "test", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def run(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": np.float32(x)})[0]


def quantised(model, plan, x):
    from zoo.exporting.quantise import quantise

    onnx.save(model, "float.onnx")
    assert quantise(Path("float.onnx"), Path("int8.onnx"), plan, [{"x": row[None]} for row in np.float32(x)])
    return onnx.load("int8.onnx")


def error_of(model, plan, x):
    expected = run(model, x)
    return np.linalg.norm(run(quantised(model, plan, x), x) - expected) / np.linalg.norm(expected)


def integer_weights(model):
    arrays = map(onnx.numpy_helper.to_array, model.graph.initializer)
    return [array for array in arrays if array.dtype == np.int8 and array.ndim > 1]


def fused_operators(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "fused.onnx"
    onnxruntime.InferenceSession(str(path), options)
    return [node.op_type for node in onnx.load("fused.onnx").graph.node]


def test_the_largest_products_do_not_saturate_on_any_processor():
    model = graph_of([("MatMul", "x w", "y", {})], {"w": np.ones((64, 16))}, [None, 64])
    x = np.ones((4, 64))
    result = quantised(model, LINEAR_LAYERS, x)
    (weight,) = integer_weights(result)
    assert 2 * 255 * int(weight.max()) < 2**15
    assert run(result, x) == pytest.approx(np.full((4, 16), 64), rel=1e-3)


def test_smoothing_saves_the_channels_beside_an_outlier():
    rng = np.random.default_rng(0)
    sizes = np.r_[200, np.ones(255)]
    constants = {"w": rng.normal(size=(256, 8)) / sizes[:, None], "b": np.zeros(8)}
    model = graph_of([("Gemm", "x w b", "y", {})], constants, [None, 256])
    x = rng.normal(size=(32, 256)) * sizes
    assert error_of(model, LINEAR_LAYERS, x) < error_of(model, Quantisation(("Gemm",)), x) / 4


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.sampled_from([1, 3]), st.booleans())
def test_rounding_a_convolution_keeps_the_mean_of_each_output(groups, inputs, outputs, side, has_bias):
    from zoo.exporting.conditioning import condition

    rng = np.random.default_rng(0)
    constants = {"w": rng.normal(size=(groups * outputs, inputs, side, side))}
    constants["w"][1:2] = 0
    if has_bias:
        constants["b"] = rng.normal(size=groups * outputs)
    shape = [1, groups * inputs, 4, 5]
    model = graph_of([("Conv", " ".join(["x", *constants]), "y", {"group": groups})], constants, shape)
    x = np.float32(rng.uniform(5, 9, (1, shape[1], 1, 1)) * np.ones(shape))
    expected = run(model, x)
    condition(model, ["y"], False, [{"x": x}])
    weight = onnx.numpy_helper.to_array(model.graph.initializer[0])[0]
    levels = 64 * weight / np.abs(weight).max()
    assert levels == pytest.approx(levels.round(), abs=1e-3)
    assert run(model, x) == pytest.approx(expected, abs=1e-4)


def test_shared_and_transposed_weights_stay_right():
    rng = np.random.default_rng(0)
    nodes = [("Gemm", "x w b", "a", {}), ("Gemm", "a w b", "c", {}), ("Gemm", "c v b", "y", {"transB": 1})]
    constants = {"w": rng.normal(size=(9, 9)), "v": rng.normal(size=(9, 9)), "b": rng.normal(size=9)}
    x = rng.normal(size=(16, 9)) * np.r_[9, np.ones(8)]
    assert error_of(graph_of(nodes, constants, [None, 9]), LINEAR_LAYERS, x) < 0.05


def test_a_layer_before_a_relu_runs_on_integers_and_a_stack_of_matrices_on_floats():
    rng = np.random.default_rng(0)
    nodes = [("Gemm", "x w", "a", {}), ("Relu", "a", "b", {}), ("MatMul", "b stack", "c", {})]
    nodes.append(("ReduceSum", "c", "y", {}))
    constants = {"w": rng.normal(size=(9, 9)), "stack": rng.uniform(size=(2, 9, 5))}
    model = graph_of(nodes, constants, [None, 9])
    model.graph.output[0].type.tensor_type.shape.dim.add()
    assert error_of(model, LINEAR_LAYERS, rng.normal(size=(16, 9))) < 0.01
    assert {"QGemm", "MatMul"} < set(fused_operators("int8.onnx"))


def test_a_dead_channel_keeps_its_bias_without_a_word(caplog):
    caplog.set_level("INFO")
    model = graph_of([("Gemm", "x w b", "y", {})], {"w": [[1, 1e-12]], "b": [0, 3]}, [None, 1])
    assert run(quantised(model, LINEAR_LAYERS, [[1]]), [[1]])[0] == pytest.approx([1, 3], rel=1e-3)
    assert caplog.text == ""


def test_each_depthwise_channel_has_a_scale_of_its_own():
    rng = np.random.default_rng(0)
    sizes = np.float32([1, 1000, 1, 0.001])[:, None, None, None]
    model = graph_of(
        [("Conv", "x w", "y", {"group": 4})], {"w": rng.normal(size=(4, 1, 3, 3)) * sizes}, [None, 4, 5, 5]
    )
    (weight,) = integer_weights(quantised(model, CONVOLUTIONS, rng.normal(size=(4, 4, 5, 5))))
    assert np.abs(weight).max((1, 2, 3)).tolist() == [64] * 4


@pytest.fixture
def int8_loses_a_third(monkeypatch):
    converting_here(monkeypatch)
    real = int8._measured

    def worse(export, *arguments):
        measured = real(export, *arguments)
        measured.metrics["top1"] = 0.5 if export.folder.name == "int8" else 5 / 6
        return measured

    monkeypatch.setattr(int8, "_measured", worse)


def test_a_drop_is_refused_and_leaves_nothing(int8_loses_a_third, capfd):
    assert main(["export", str(STORED / "classification"), "--out", "a/b", "--int8", "--data", str(PHOTOS)]) == 2
    assert capfd.readouterr().err.endswith(
        "from 0.8333 to 0.5000, a drop of more than 0.01; leave out --int8, or accept that with --max-drop 0.3334.\n"
    )
    assert not Path("a").exists()


def test_an_accepted_image_classifier_runs_on_integers_and_predicts_as_its_run(int8_loses_a_third):
    out = Path("out")
    report = zoo.export(STORED / "classification", out, data=PHOTOS, int8=True, max_drop=0.3334, quiet=True)
    assert report["file_bytes"] == {file.name: file.stat().st_size for file in out.iterdir()}
    assert report["int8"]["int8"]["size_bytes"] == report["file_bytes"]["infer.onnx"]
    assert not {"Conv", "FusedConv", "Gemm", "FusedGemm"} & set(fused_operators(out / "infer.onnx"))
    assert report["int8"]["calibration_samples"] == len(list((PHOTOS / "train").glob("*/*")))
    loaded = zoo.load(out, quiet=True)
    assert loaded.summary == report
    trained = zoo.load(STORED / "classification", quiet=True)
    found, expected = (one.predict(PHOTOS / "val", probabilities=True) for one in (loaded, trained))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=0.03)
    assert "## INT8" in (out / "README.md").read_text()


def test_a_text_encoder_reports_the_scores_that_eval_gives(monkeypatch, capfd):
    converting_here(monkeypatch)
    monkeypatch.setattr(int8, "_CALIBRATION_SAMPLES", 32)
    trained = zoo.train("bert", overrides={**QUIET, "model.layers": 1, "train.max_steps": 30}, out="run", quiet=True)
    assert main(["export", "run", "--out", "out", "--int8", "--max-drop", "0.1", "--json"]) == 0
    printed = capfd.readouterr()
    report = json.loads(printed.out)["int8"]
    assert re.search(r"float32( +[0-9.]+){3}\n +int8( +[0-9.]+){3}\n", printed.err)
    assert "onnxruntime" not in printed.err
    assert report["float32"]["metrics"]["accuracy"] == trained.metrics["accuracy"]
    assert report["int8"]["size_bytes"] < report["float32"]["size_bytes"]
    operators = fused_operators("out/infer.onnx")
    assert (operators.count("QGemm"), operators.count("QLinearMatMul")) == (8, 0)
    loaded = zoo.load("out", quiet=True)
    assert loaded.evaluate()["metrics"] == report["int8"]["metrics"]
    texts = ["a good film", "the plot is dull and the acting is bad"]
    together = loaded.predict(texts)
    assert together[0]["score"] == pytest.approx(loaded.predict(texts[0])[0]["score"], abs=2e-3)
    assert [one["score"] for one in together] == pytest.approx([x["score"] for x in trained.predict(texts)], abs=0.03)


def test_a_drop_is_in_points_and_a_rise_of_an_error_is_a_share():
    assert int8.score_drop(Score("top1", True), 456 / 500, 451 / 500) == 0.01
    assert int8.score_drop(Score("top1", True), 0.5, 0.75) == -0.25
    assert int8.score_drop(Score("rmse", False), 200, 202) == 0.01
    assert int8.score_drop(Score("rmse", False), 0, 1) == np.inf


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("series", "--int8", "supports only image and text classifiers, and not this model of task series"),
        ("classification", "--int8", "does not exist, and --int8 calibrates on a training split"),
        ("classification", "--int8 --data only_val", "--int8 calibrates on a training split"),
        ("classification", "--int8 --format paddle", "leave out --format paddle"),
        ("classification", "--int8 --inputs a.jpg", "give --data instead"),
        ("classification", "--max-drop 0.1", "add --int8"),
        ("classification", "--int8 --max-drop nan", "expected 0 or more"),
        ("classification", "--int8 --max-drop -1", "expected 0 or more"),
    ],
)
def test_what_cannot_be_quantised_gets_one_line(task, flags, message, capfd):
    need_onnx()
    shutil.copytree(PHOTOS / "val", "only_val/val")
    assert main(["export", str(STORED / task), "--out", "out", *flags.split()]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_its_splits_are_read_and_checked_as_by_eval(capsys):
    from zoo.inference import stored_task
    from zoo.runtime.console import Console

    data = zoo.sample("bert", "data")
    settings = {**QUIET, "train.max_steps": 1, "model.pretrained": None, "model.layers": 1, "model.width": 24}
    run = zoo.train(
        "bert", data / "dev.tsv", {**settings, "model.ffn_width": 8, "model.vocabulary_size": 99}, quiet=True
    )
    with (data / "dev.tsv").open("a") as file:
        file.write("The film is good and new.\tpositive\n")
    task = stored_task(run.config, run._checkpoint.manifest.description)
    with int8.int8_data(task, run._checkpoint, Console()):
        assert "same text as in training" in capsys.readouterr().out
