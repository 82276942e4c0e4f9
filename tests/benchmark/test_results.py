"""Suite files, the formats of results, the log lines, and comparing results."""

import argparse
import copy
import csv
import json
import shlex
from operator import attrgetter
from pathlib import Path

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import zoo
from tests.support import TOY
from zoo.benchmarking import files, paddle_logs, tables
from zoo.benchmarking.case import MODES, BenchmarkCase
from zoo.benchmarking.paddle_logs import log_line
from zoo.benchmarking.results import SuiteResult
from zoo.benchmarking.runner import Sample
from zoo.benchmarking.suite import find_suite, read_suite, run_suite
from zoo.cli import benchmark as command
from zoo.cli import main

SEVEN = ["vgg16", "se_resnext50", "deeplabv3p", "mask_rcnn", "ctcn", "lstm_ptb", "transformer_base"]
EARLIER = Path(__file__).with_name("earlier_results.json")  # of every mode, as an earlier release wrote them
AWKWARD = "=1|<b>$x^$"


def suite_of(text, **given):
    Path("suite.yaml").write_text(text, encoding="utf-8")
    return read_suite(Path("suite.yaml"), given)


def parsed_ips(text, skip_steps, num_cards):
    """By the rules of PaddlePaddle/benchmark's current parser."""
    lines = [line.split() for line in text.splitlines()]
    values = sorted([float(words[words.index("ips:") + 1]) for words in lines if "ips:" in words][skip_steps:])
    cut = max(5, int(len(values) * 0.05))
    return np.mean(values[cut:-cut]) * num_cards if len(values) > 2 * cut else 0


@pytest.fixture
def measured(in_process, capsys):
    """A suite of which the second case fails, in out/."""
    Path("suite.yaml").write_text(
        f"defaults: {{config: '{TOY}', seconds: 0, versus: stock}}\n"
        f"cases: [{{name: '{AWKWARD}'}}, {{overrides: {{train.epochs: -1}}}}, {{mode: memory, rounds: 1}}]"
    )
    assert main(["benchmark", "--suite", "suite.yaml", "--out", "out"]) == 2
    assert "1 of 3 cases gave no result" in capsys.readouterr().err
    return json.loads(Path("out/results.json").read_bytes())


def test_a_failed_case_loses_no_other_and_every_format_agrees(measured):
    first, failed, last = measured["results"]
    assert (first["status"], failed["status"], last["status"]) == ("ok", "failed", "ok")
    assert "train.epochs is -1" in failed["cause"]
    with Path("out/results.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (rows[0]["name"], float(rows[0]["ratio_median"])) == (f"'{AWKWARD}", first["ratio"]["median"])
    assert rows[1]["cause"].lstrip("'") == failed["cause"]
    row = " ".join(Path("out/results.md").read_text(encoding="utf-8").splitlines()[2].split())
    assert row.startswith(r"| =1\|\<b\>\$x^\$ | 8x4 | samples/s | " + tables.number(first["ips"]["median"]))
    assert len(Image.open("out/chart.png").getcolors(1 << 20)) > 50
    with pytest.raises(zoo.InputError, match="not empty"):
        zoo.benchmark(TOY, out="out")


def test_a_fault_in_one_case_costs_only_that_case(capsys):
    results = {"b": files.read(EARLIER)[0]}
    *_, last = run_suite([BenchmarkCase(config="a"), BenchmarkCase(config="b")], lambda case: results[case.config])
    assert [result.get("cause") for result in last.to_json()["results"]] == ["KeyError: 'a'", None]
    assert "Traceback" in capsys.readouterr().err


def test_earlier_results_of_every_mode_open_with_all_their_keys():
    stored = json.loads(EARLIER.read_bytes())
    assert {result["mode"] for result in stored["results"]} == set(MODES)
    assert [result.to_json() for result in files.read(EARLIER)] == stored["results"]
    assert SuiteResult.from_json(stored).to_json() == stored
    assert {row["verdict"] for row in zoo.compare_benchmarks(EARLIER, EARLIER)["changes"]} == {"same", "unmeasured"}
    text = tables.markdown(SuiteResult.from_json(stored))
    heads = [
        "Waiting for data",
        "p99, ms",
        "Estimated tensor memory",
        "Workers",
        "Efficiency",
        "Largest batch",
        "Share",
    ]
    assert [text.count(f"| {head}") for head in [*heads, "Error against PyTorch"]] == [1] * 8


def test_the_default_logs_of_both_sides_are_long_enough_for_the_parser(measured):
    first = measured["results"][0]
    for repository, side in (("stock-paddle", first["rival"]), ("paddle-zoo", first)):
        stem = f"{repository}__1_b_x__bs8_fp32_DP_N1C1"
        text = Path(f"out/train_log/{stem}_log").read_text()
        rates = [sample["count"] / sample["seconds"] for one in side["samples"] for sample in one]
        assert parsed_ips(text, 20, 1) == pytest.approx(np.mean(sorted(rates[20:])[5:-5]), rel=1e-6)
        speed = json.loads(Path(f"out/index/{stem}_speed").read_text())
        assert speed["ips"] == pytest.approx(parsed_ips(text, 10, 1), abs=1e-3)
        assert (speed["frame_commit"], speed["frame_version"]) == (paddle.version.commit, paddle.__version__)
    (remark,) = paddle_logs.remarks(SuiteResult.from_json(measured))  # of the case with one round
    assert "under 31 lines" in remark and AWKWARD not in remark
    assert float(text.split("loss:")[-1].split()[0].rstrip(",")) == pytest.approx(
        first["samples"][-1][-1]["loss"], abs=1e-4
    )
    assert "ips:" not in Path("out/results.md").read_text(encoding="utf-8")


def test_a_log_line_gives_the_rate_of_one_card():
    sample = Sample(steps=5, count=5 * 32 * 8, seconds=1.0, waiting_s=0.005, loss=2.301)
    line = log_line(sample, 1, 10, 100, "images/s", 8)
    assert line.startswith("[TRAIN] epoch: 1, iter: 10/100, loss: 2.3010, lr: ")
    assert line.endswith("batch_cost: 0.200000, reader_cost: 0.001000, ips: 160.0000 images/s")
    assert parsed_ips(f"{line}\n" * 15, 4, 8) == 1280


def test_comparing_flags_only_what_is_worse_beyond_the_noise(measured, capsys):
    def verdicts(change):
        old = copy.deepcopy(measured)
        old["results"][0]["ips"] = {"median": 100, "low": 99, "high": 101}
        new = copy.deepcopy(old)
        change(new["results"])
        for name, document in (("old.json", old), ("new.json", new)):
            Path(name).write_text(json.dumps(document))
        status = main(["benchmark", "--compare", "old.json", "new.json", "--json"])
        found = [row["verdict"] for row in json.loads(capsys.readouterr().out)["changes"]]
        return status, [verdict for verdict in found if verdict not in ("same", "unmeasured")]

    def rate(low, median, high):
        return lambda results: results[0].update(ips={"median": median, "low": low, "high": high})

    assert verdicts(rate(88, 90, 92)) == (1, ["worse"])
    assert verdicts(rate(80, 90, 100)) == verdicts(rate(97.9, 98, 98.1)) == (0, [])
    assert verdicts(rate(108, 110, 112)) == (0, ["better"])
    assert verdicts(lambda results: results.pop()) == (1, ["missing"])
    assert verdicts(lambda results: results[0].update(status="void")) == (1, ["failed"])
    assert verdicts(lambda results: results[2].update(peak_tensor_bytes=1 << 60)) == (1, ["worse"])
    assert verdicts(lambda results: results[0]["case"].update(rounds=9)) == (0, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "no benchmark results"),
        ('{"format": 2}', "upgrade"),
        ('{"format": 1, "results": 3}', "not a list"),
        (
            '{"format": 1, "name": "a", "mode": "train", "case": {}, "status": "ok", "ips": 3}',
            "result 1: ips is damaged",
        ),
    ],
)
def test_a_damaged_result_file_is_named(content, message):
    Path("old.json").write_text(content)
    with pytest.raises(zoo.InputError, match=f"old.json.*{message}"):
        zoo.compare_benchmarks("old.json", "old.json")


def test_a_suite_sweeps_and_flags_lie_over_cases_and_those_over_defaults():
    cases = suite_of(
        "defaults: {precision: [fp32, bf16], rounds: 7, overrides: {seed: 1, cpu: {threads: 2}}}\n"
        "cases: [{config: [vgg16, ctcn], batch_size: [1, 2], nproc: [1, 2], overrides: [seed=2, device=gpu]}]",
        overrides=["device=cpu"],
        rounds=1,
    )
    assert len({(case.config, case.batch_size, case.precision, case.nproc) for case in cases}) == len(cases) == 16
    assert (cases[0].overrides, cases[0].rounds) == ({"seed": 2, "cpu.threads": 2, "device": "cpu"}, 1)
    assert len(suite_of("cases: [{config: vgg16, batch_size: [1, 2]}]", batch_size=4)) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cases:", "has no cases"),
        ("case: []", "did you mean cases"),
        ("cases: [vgg16]", "case 1: expected keys"),
        (
            "cases: [{config: vgg16}, {config: ctcn, batchsize: 2}]",
            "case 2: unknown key batchsize; did you mean batch_size",
        ),
        ("cases: [{config: vgg16, batch_size: []}]", "empty list"),
        ("cases: [{config: vgg16, overrides: 3}]", "overrides is 3"),
        (f"cases: [{{config: vgg16, batch_size: {list(range(1, 200))}, nproc: {list(range(1, 200))}}}]", "sweep fewer"),
    ],
    ids=range(7),
)
def test_a_bad_suite_is_refused_before_anything_runs(text, message):
    with pytest.raises(zoo.InputError, match=f"suite.yaml.*{message}"):
        suite_of(text)


@pytest.mark.parametrize(
    "name",
    ["cpu_other", "cpu_infer", "cpu_infer_other"]
    + [f"{device}{kind}" for device in ("cpu", "gpu") for kind in ("", "_vision", "_text", "_gans", "_more")],
)
def test_the_shipped_suites_hold_their_models_at_full_size(name):
    cases = read_suite(find_suite(name), {})
    vision = ["mobilenet_v1", "retinanet", "cascade_rcnn", "mask_rcnn_x101"]
    text = ["bert", "ernie", "xlnet", "bert_pretrain", "seq2seq", "pyramid_dnn"]
    gans = ["cyclegan", "stargan", "stgan"]
    gans += [f"{gan}_bench" for gan in gans] if "gpu" in name else []
    more = ["resnet50", "faster_rcnn", "bmn", "lstm_series"]
    expected = {"vision": vision, "text": text, "gans": gans, "more": more}.get(name.partition("_")[2], SEVEN)
    assert sorted({case.config for case in cases}) == sorted(expected)
    for case in cases:
        recipe, shrunk = BenchmarkCase(config=case.config).experiment(), case.experiment()
        assert (shrunk.model, shrunk.optimizer, case.versus) == (recipe.model, recipe.optimizer, "torch")
        assert "gpu" not in name or shrunk.train.batch_size == recipe.train.batch_size
        if "rcnn" in case.config:
            area = (shrunk.data.image_size / recipe.data.image_size) ** 2
            keys = ["rpn.anchors_per_image", "rpn.train_per_level", "rpn.train_proposals", "roi.per_image"]
            if case.mode == "infer":
                keys = ["rpn.test_per_level", "rpn.test_proposals", "detect.max_detections", "detect.max_candidates"]
            for value in map(attrgetter, keys):
                assert value(shrunk) == pytest.approx(area * value(recipe), rel=0.1)


_VALUES = st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.text("a1 '\"$;=-é[", max_size=5)


@given(st.text("a -'$\"", min_size=1, max_size=4), _VALUES | st.lists(_VALUES, max_size=2))
def test_the_recorded_command_gives_the_same_case(name, value):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    for case in (
        BenchmarkCase(config="a b.yaml", name=name + "x", to_static=True, seconds=0.0, overrides={"a.b": value}),
        BenchmarkCase(config="vgg16", mode="reader", workers=[0, 2], versus="torch", variant="pillow"),
        BenchmarkCase(config="vgg16", mode="infer", onnx=True, versus="torch", variant=["eager", "compile"]),
        BenchmarkCase(mode="op", op="conv2d", shapes=["1x2", [3]], args=["bias=true"]),
    ):
        words = vars(parser.parse_args(shlex.split(case.command())[2:]))
        assert (
            BenchmarkCase.of({key: words[key] for key in BenchmarkCase.model_fields if words[key] is not None}, "")
            == case
        )
    assert command._MODES == MODES
