"""Every mode on tiny models, every family's batches, and what is refused."""

import itertools
import json
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import zoo
from benchmarks.processes import FAMILIES
from readers.loader import Loader
from tests.benchmark.fakes import DETECTOR
from tests.engine.toy import Toy
from tests.export.support import converting_here
from tests.support import TOY, make_task, run_command, tiny_config
from zoo.benchmarking import mkl, steps, survey
from zoo.benchmarking.operands import OPERATORS
from zoo.cli import main
from zoo.cv.detection.mask_rcnn import MaskRCNNArchitecture
from zoo.engine.step import Step
from zoo.errors import SetupError
from zoo.graphs import Graph

BRIEF = {"rounds": 1, "samples": 2, "seconds": 0.0, "warmup": 1, "quiet": True}
LSTM = ["device=cpu", "model.hidden=32", "data.max_vocabulary=200", "cpu.threads=1"]
SHAPES = {
    "conv2d": ("2x4x9x8 6x2x3x3", "groups=2 padding=1 stride=2 bias=true"),
    "conv2d_transpose": ("2x4x5x4 4x3x2x2", "stride=2"),
    "linear": ("3x5x8 8x6", ""),
    "matmul": ("2x5x8 2x8x6", ""),
    "add": ("2x3x4x5 3x1x1", ""),
    "multiply": ("2x3x4x5 2x3x1x1", ""),
    "cross_entropy": ("5x11", ""),
    "group_norm": ("2x4x6x5", "groups=2"),
    "max_pool2d": ("2x4x6x5", "window=3 padding=1"),
    "avg_pool2d": ("2x4x6x5", "window=3 padding=1"),
    "attention": ("2x2x3x4 2x2x5x4 2x2x5x4", ""),
    "lstm": ("4x3x5", "hidden=6"),
}
OWN_TWIN = """
import torch
from zoo.twins.twin import Twin

class Narrow(Twin):
    def build(self):
        return torch.nn.Linear(4, 1)

    def loss(self, model, batch, weights, carry):
        return (model(self.tensor(batch["x"]).float()) - self.tensor(batch["y"])).square().sum() / weights["fit"]
"""


def is_interval(value):
    return 0 < value["low"] <= value["median"] <= value["high"]


def test_the_command_gives_one_json_document_that_says_how_to_repeat_it():
    pytest.importorskip("torch")
    flags = ["--versus", "torch", "--rounds", "1", "--samples", "2", "--seconds", "0.01", "--batch-size", "4"]
    done = run_command("benchmark", "-c", "lstm_ptb", *flags, "--json", "-o", *LSTM)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["mode"], found["unit"], found["batch_size"], found["precision"]) == ("train", "windows/s", 4, "fp32")
    assert is_interval(found["ips"]) and is_interval(found["ratio"])
    assert found["threads"] == found["rival"]["threads"] == 1
    assert found["shapes"] == found["rival"]["shapes"] == {"tokens": [4, 20], "targets": [4, 20], "mask": [4, 20]}
    assert {"paddle", "torch"} < found["environment"]["versions"].keys()
    assert 0 < found["flops"]["utilisation"] < 1
    assert sorted(shlex.split(found["command"])) == sorted(["zoo", "benchmark", "-c", "lstm_ptb", *flags, "-o", *LSTM])
    assert done.stderr.count(" ips: ") == 2
    assert "PyTorch used only eager. Not tried: torch.compile" in done.stderr
    assert "PyTorch peak memory" in done.stderr
    assert mkl.is_amd() == found["rival"]["settings"][0].startswith("MKL's")


def test_two_ranks_each_take_a_whole_batch(in_process):
    found = zoo.benchmark("lstm_ptb", overrides=LSTM, mode="scaling", nproc=2, **BRIEF)
    one, two = found["by_ranks"]
    assert [sample["count"] for sample in found["samples"][0]] == [40, 40]
    assert (one["ranks"], one["efficiency"]["median"], two["ranks"]) == (1, 1, 2)
    assert two["efficiency"]["low"] * 0.99 <= two["ips"]["high"] / (2 * one["ips"]["low"])
    assert two["efficiency"]["high"] * 1.01 >= two["ips"]["low"] / (2 * one["ips"]["high"])


def test_the_largest_batch_fits_and_the_next_does_not(in_process):
    settings = [*LSTM, "data.window=400"]
    found = zoo.benchmark("lstm_ptb", overrides=settings, mode="max-batch", memory="5MB", **BRIEF)
    size, trials = found["max_batch_size"], {trial["batch_size"]: trial for trial in found["trials"]}
    assert trials[size]["peak_tensor_bytes"] <= 5 << 20
    assert not trials[size + 1]["fits"]
    assert found["batch_size"] == size == pytest.approx(found["estimated_max_batch_size"], abs=1)


@pytest.mark.usefixtures("in_process")
class TestInProcess:
    def test_a_task_of_your_own_runs_the_trainers_step_and_has_no_twin(self, monkeypatch):
        real, calls = Step.__call__, []
        monkeypatch.setattr(Step, "__call__", lambda *arguments: calls.append(1) or real(*arguments))
        found = zoo.benchmark(TOY, versus="stock", **BRIEF)
        assert (len(calls), found["rival"]["name"], found["unit"]) == (6, "stock", "samples/s")
        assert found["flops"]["per_step"] == 8 * (4 * 4 * 256 + 6 * 256)  # the input needs no gradient
        with pytest.raises(zoo.InputError, match="has no PyTorch reference implementation; name yours with --twin"):
            zoo.benchmark(TOY, versus="torch", **BRIEF)

    def test_a_twin_of_your_own_is_found_by_name_and_its_size_is_checked(self):
        pytest.importorskip("torch")
        Path("my_twin.py").write_text(OWN_TWIN)
        found = zoo.benchmark(TOY, versus="torch", twin="my_twin:Narrow", **BRIEF)
        assert found["rival"]["settings"][-1] == "fused Adam"
        assert any("has 5 trainable parameters and ours has 1,537" in warning for warning in found["warnings"])

    def test_a_model_without_a_trace_is_timed_without_flops(self):
        assert "flops" not in zoo.benchmark(TOY, overrides=["model.fault=reads_values"], **BRIEF)

    def test_a_loss_that_is_not_finite_voids_the_result(self, monkeypatch, capsys):
        real = Toy.loss
        monkeypatch.setattr(Toy, "loss", lambda *given: {name: term * np.nan for name, term in real(*given).items()})
        assert main(["benchmark", "-c", str(TOY)]) == 3
        assert "void" in capsys.readouterr().err

    def test_a_slow_reader_shows_as_waiting(self, monkeypatch):
        real = Loader.load
        monkeypatch.setattr(Loader, "load", lambda *given: (time.sleep(0.2) or one for one in real(*given)))
        found = zoo.benchmark(TOY, mode="e2e", **BRIEF)
        assert 0.6 < found["waiting_share"] < 1
        assert found["ips"]["high"] < 8 / 0.2

    def test_the_reader_is_timed_by_worker_count_against_torchvision(self, photos):
        pytest.importorskip("torchvision")
        given = (tiny_config(), photos, ["data.augment.mixup=0"])
        assert [
            row["workers"] for row in zoo.benchmark(*given, mode="reader", workers=[1, 0], **BRIEF)["by_workers"]
        ] == [0, 1]
        found = zoo.benchmark(*given, mode="reader", workers=0, versus="torch", **BRIEF)
        assert found["rival"]["variants_ips"][found["rival"]["variant"]] == max(found["rival"]["variants_ips"].values())
        assert found["rival"]["samples"][0][0]["count"] == 8
        found = zoo.benchmark(*given, mode="e2e", versus="torch", variant="channels_last+pillow", **BRIEF)
        assert 0 < found["rival"]["waiting_share"] < 1

    def test_latency_and_throughput_agree(self):
        found = zoo.benchmark(tiny_config(), mode="infer", batch_size=2, **{**BRIEF, "samples": 7})
        latency = found["latency_s"]
        assert latency["p50"] <= latency["p90"] <= latency["p99"]
        assert (latency["calls"], latency["p50"]) == (7, pytest.approx(2 / found["ips"]["median"], rel=0.2))

    def test_a_model_without_an_onnx_form_says_why(self, monkeypatch):
        graphs = {"detect": Graph({}, onnx_obstacle="paddle2onnx lacks the operators")}
        monkeypatch.setattr(MaskRCNNArchitecture, "graphs", lambda self: graphs)
        found = zoo.benchmark("mask_rcnn", overrides=DETECTOR.split(), mode="infer", onnx=True, out="out", **BRIEF)
        assert "lacks the operators" in found["onnx"]["cause"]
        assert all(found["onnx"]["cause"] in Path("out", name).read_text() for name in ("results.md", "results.csv"))

    @pytest.mark.slow
    @pytest.mark.parametrize("config", ["lstm_ptb", "transformer_base"])
    def test_onnx_runtime_is_timed_on_the_same_batches(self, config):
        pytest.importorskip("paddle2onnx")
        narrow = ["model.width=16", "model.encoder_layers=1", "model.decoder_layers=1", "data.max_length=4"]
        settings = LSTM if config == "lstm_ptb" else [*narrow, "data.vocabulary_size=30", "device=cpu"]
        options = {"mode": "infer", "batch_size": 1, "onnx": True, "onnx_cache": Path("cache"), **BRIEF}
        found = zoo.benchmark(config, overrides=settings, out="out", **options)
        onnx = found["onnx"]["figures"]
        assert (onnx["shapes"], onnx["threads"], onnx["latency_s"]["calls"]) == (found["shapes"], found["threads"], 2)
        assert str(onnx["ips"]["median"]) in Path("out/results.csv").read_text()
        assert Path("out/results.md").read_text().count("| ONNX Runtime") == 2
        written = {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*.onnx")}
        shorter = "data.window=3" if config == "lstm_ptb" else "decode.extra_length=3"
        assert "figures" in zoo.benchmark(config, overrides=[*settings, shorter], **options)["onnx"]
        assert {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*.onnx")} == written != {}

    @pytest.mark.slow
    def test_exports_are_timed_beside_the_twin_at_each_thread_count(self, monkeypatch):
        pytest.importorskip("ml_dtypes")
        converting_here(monkeypatch)
        options = {"mode": "infer", "batch_size": 1, "versus": "torch", "variant": "contiguous", **BRIEF}
        kinds = ["paddle", "onnx", "int8"]
        try:
            found = zoo.benchmark(tiny_config(), export=kinds, threads=[2, 1], onnx_cache="cache", out="out", **options)
        finally:
            zoo.prepare("cpu", threads=1)
        assert [row["threads"] for row in found["by_threads"]] == [1, 2]
        assert found["exports"] == found["by_threads"][1]["exports"]
        for row, kind in itertools.product(found["by_threads"], kinds):
            export = row["exports"][kind]
            assert export["figures"]["threads"] == row["rival"]["threads"] == row["threads"]
            assert export["figures"]["shapes"] == found["shapes"]
            pairs = zip(export["figures"]["samples"][0], row["rival"]["samples"][0], strict=True)
            ratios = [theirs["seconds"] / ours["seconds"] for ours, theirs in pairs]
            assert export["ratio"]["median"] == pytest.approx(np.median(ratios))
            assert str(export["ratio"]["median"]) in Path("out/results.csv").read_text()
        assert b"QuantizeLinear" in next(Path("cache").glob("*/int8/infer.onnx")).read_bytes()
        assert Path("out/results.md").read_text().count("| ONNX Runtime, INT8") == 3
        figures = [row["figure"] for row in zoo.compare_benchmarks("out", "out")["changes"]]
        assert "images/s, threads: 1, int8 export" in figures

    def test_a_model_without_an_int8_form_says_so_at_one_thread_count_if_that_is_set(self):
        found = zoo.benchmark("lstm_ptb", overrides=LSTM, mode="infer", batch_size=1, export="int8", **BRIEF)
        (row,) = found["by_threads"]
        assert row["exports"] == {"int8": {"cause": "this model has no INT8 export"}}

    def test_a_profile_names_operators_and_python_layers_and_leaves_a_trace(self):
        found = zoo.benchmark("mask_rcnn", overrides=DETECTOR.split(), mode="profile", out="out", **BRIEF)
        names = [row["name"] for row in found["operators"]]
        assert {"conv2d", "conv2d_grad", "optimizer.update"} < set(names)
        assert sum("roi" in name.lower() for name in names) == 2
        assert sum(row["share"] for row in found["operators"]) == pytest.approx(1, abs=0.01)
        assert json.loads(Path(found["trace"]).read_text())["traceEvents"]

    def test_to_static_learns_as_eager_mode_does(self, monkeypatch):
        def last_loss(lr, to_static):
            monkeypatch.setattr(steps, "LEARNING_RATE", lr)
            found = zoo.benchmark(tiny_config(), overrides=["model.dropout=0"], to_static=to_static, **BRIEF)
            return found["samples"][0][-1]["loss"]

        untaught = last_loss(0.0, False)
        assert untaught - last_loss(0.01, True) == pytest.approx(untaught - last_loss(0.01, False), rel=0.1)

    def test_half_precision_is_labelled_as_what_ran(self):
        plain = zoo.benchmark(TOY, precision="fp16", **BRIEF)
        assert plain["precision"] == "fp32" and "no half-precision" in plain["warnings"][0]
        settings = ["train.amp_emulate=true", "train.loss_scale=1e9"]
        emulated = zoo.benchmark(TOY, overrides=settings, precision="fp16", **BRIEF)
        assert (emulated["precision"], emulated["samples"][0][0]["skipped"]) == ("fp16", 0)

    def test_a_batch_that_cannot_fit_is_refused_with_one_that_can(self):
        with pytest.raises(zoo.InputError, match=r"needs .* but there is 1.0 MiB.*--batch-size \d+ or less"):
            zoo.benchmark(TOY, overrides=["train.memory_limit=1MB"], batch_size=100_000, **BRIEF)

    def test_ranks_on_their_own_gpus_do_not_divide_the_suggested_batch(self, monkeypatch):
        real = survey.Survey.run_checks
        on_gpus = {"device": "gpu:0", "num_devices": 8, "largest": 6}
        monkeypatch.setattr(survey.Survey, "run_checks", lambda runner: replace(real(runner), **on_gpus))
        with pytest.raises(zoo.InputError, match="--batch-size 6 or less"):
            zoo.benchmark(TOY, overrides=["train.memory_limit=1MB"], batch_size=100_000, nproc=8, **BRIEF)

    def test_a_missing_pytorch_names_its_extra(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "torch", None)
        with pytest.raises(SetupError, match="needs torch, from the extra `bench`"):
            zoo.benchmark(mode="op", op="relu", shapes=["3"], **BRIEF)

    @pytest.mark.parametrize("name", OPERATORS)
    def test_every_operator_agrees_with_pytorch(self, name):
        pytest.importorskip("torch")
        shapes, args = (text.split() for text in SHAPES.get(name, ("2x4x6x5", "")))
        found = zoo.benchmark(mode="op", op=name, shapes=shapes, args=args, overrides=["device=cpu"], **BRIEF)
        assert len(found["errors"]) == 1 + len(found["shapes"])
        assert 0 < max(found["errors"].values()) + (name == "relu") * 1e-9 < 1e-5
        assert min(*found["passes_s"].values(), *found["rival"]["passes_s"].values()) > 0

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            ("", "name a config"),
            ("-c vgg16x", "did you mean vgg16"),
            ("-c vgg16 --rounds 0", "rounds is 0"),
            ("-c vgg16 --seconds nan", "seconds is nan"),
            ("-c vgg16 --onnx", "--onnx only works with --mode infer"),
            ("-c vgg16 --workers 2", "--workers only works with --mode reader"),
            ("-c vgg16 --mode scaling --versus torch", "--versus only works with"),
            ("-c vgg16 --versus torch --nproc 2", "one process"),
            ("-c vgg16 --mode max-batch --memory lots", "such as 16GB"),
            ("-c vgg16 --suite cpu", "names its own configs"),
            ("--suite tpu", "one of cpu, cpu_gans,"),
            ("--suite cpu --only vgg19", "no such case"),
            ("--compare a b", "no such file"),
            ("--compare a b -c vgg16", "measures nothing"),
            ("--mode op", "needs --op and --shapes"),
            ("--mode op --op conv2 --shapes 1", "did you mean conv2d"),
            ("--mode op --op conv2d --shapes 3x3", "give NxCxHxW OUTxINxKHxKW"),
            ("--mode op --op relu --shapes 3by3", "joined by x"),
            ("--mode op --op relu --shapes 999999x999999", "smaller shapes"),
            ("--mode op --op lstm --shapes 2x2x2 --args hidden=0", "from 1"),
            ("--mode op --op relu --shapes 3 -o model.depth=3", "only seed, device"),
            ("--mode op --op matmul --shapes 2x3 4x5", "do not suit matmul"),
        ],
    )
    def test_bad_requests_are_refused_in_a_sentence(self, words, message, capsys):
        assert main(["benchmark", *words.split()]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", FAMILIES)
def test_random_batches_have_the_traced_shapes_and_rows_that_differ(name):
    task = make_task(name)
    size = 2 * task.count(task.synthetic_batch(1, True))
    batch, traced = task.random_batch(size, True, np.random.default_rng(0)), task.synthetic_batch(size, True)
    assert {k: (a.shape, a.dtype) for k, a in batch.items()} == {k: (a.shape, a.dtype) for k, a in traced.items()}
    first, second, *_ = next(iter(batch.values()))
    assert np.mean(first != second) > 0.9
