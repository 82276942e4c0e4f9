"""Every family on both builds of Paddle, and runs that move between them. The GPU build runs on the CPU."""

import json

import pytest

from tests.installed.conftest import EXTRAS, OTHER
from tests.installed.tour import CONFIGS, END, STOP
from zoo.families import TASKS

every_family = pytest.mark.parametrize("name", CONFIGS)
both_builds = pytest.mark.parametrize("extra", EXTRAS)


def leaves(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, item in items for key, leaf in leaves(item, f"{path}/{name}").items()}
    return {path: value}


def same_predictions(expected):
    return {
        path: pytest.approx(leaf, rel=1e-4, abs=1e-4) if isinstance(leaf, float) else leaf
        for path, leaf in leaves(expected).items()
    }


def test_the_tour_has_every_task_and_two_versions_of_paddle(seen):
    assert {seen(name, "start", "cpu")["task"] for name in CONFIGS} == set(TASKS)
    versions = {extra: seen("vgg16", "start", extra)["whole"]["versions"]["paddle"] for extra in EXTRAS}
    assert (versions["cpu"][:2], versions["gpu"]) == ("3.", "2.6.2")


@every_family
@both_builds
def test_a_stopped_run_resumes_to_the_same_weights(seen, name, extra):
    result = seen(name, "start", extra)
    assert result["resumed"] == result["whole"]
    assert (result["whole"]["status"], len(result["whole"]["losses"])) == ("finished", END)


@pytest.mark.parametrize("name", [name for name in CONFIGS if not name.endswith("gan")])  # whose losses compete
@both_builds
def test_an_evaluation_has_the_validation_loss(seen, name, extra):
    assert seen(name, "start", extra)["whole"]["validation_loss"] > 0


@every_family
@both_builds
def test_a_run_of_the_other_build_predicts_the_same(seen, name, extra):
    expected = seen(name, "start", OTHER[extra])["predictions"]
    assert len(leaves(expected)) > 1
    assert leaves(seen(name, "adopt", extra)["predictions"]) == same_predictions(expected)


@every_family
@both_builds
def test_a_run_of_the_other_build_resumes_as_it_would_there(seen, name, extra):
    """The last loss follows an update, so it shows the optimiser's state too."""
    expected = seen(name, "start", OTHER[extra])["whole"]["losses"]
    assert seen(name, "adopt", extra)["resumed"]["losses"] == pytest.approx(expected, rel=1e-5)


@every_family
def test_both_builds_estimate_about_the_same_memory(seen, name):
    old, new = (seen(name, "start", extra)["estimate"] for extra in ("gpu", "cpu"))
    assert (old["method"], new["method"]) == ("traced", "traced")
    assert old["peak_bytes"] == pytest.approx(new["peak_bytes"], rel=0.05)


@every_family
def test_both_builds_recompute_and_round_micro_batches_alike(seen, name):
    old, new = (seen(name, "start", extra)["frugal"]["losses"] for extra in ("gpu", "cpu"))
    assert len(old) == STOP
    assert old == pytest.approx(new, rel=1e-3)


@every_family
@pytest.mark.parametrize(("stage", "extra"), [("export", "gpu"), ("serve", "cpu")])
def test_an_export_of_the_gpu_build_predicts_as_its_run_on_both(seen, name, stage, extra):
    assert leaves(seen(name, stage, extra)["predictions"]) == same_predictions(
        seen(name, "start", "gpu")["predictions"]
    )


@both_builds
def test_a_benchmark_runs(environments, extra):
    brief = ("--rounds", 1, "--samples", 2, "--seconds", 0.05)
    done = environments[extra].run("zoo", "benchmark", "-c", "lstm_series", *brief, "--json")
    assert json.loads(done.stdout)["ips"]["median"] > 0


@both_builds
def test_the_doctor_names_the_build(environments, extra):
    assert ("2.6.2, the GPU build" in environments[extra].run("zoo", "doctor").stdout) == (extra == "gpu")


def test_the_gpu_build_without_a_card_says_so(environments):
    said = environments["gpu"].run("zoo", "train", "-c", "lstm_series", "-o", "device=gpu", status=2).stderr
    assert said.startswith("device=gpu, but Paddle sees 0 GPUs")
    assert said.count("\n") == 1
