"""`zoo compare`, on copies of a real run with other settings and scores, and on released runs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.engine.report.pages import Page
from tests.support import ROOT
from zoo.cli import main
from zoo.config import load_config, plain_yaml

STORED = ROOT / "tests" / "formats" / "1"


def copy_run(name, scores=(0.5,), settings=None, **changes):
    """The released classifier under today's keys, with these scores at steps 10, 20 and so on."""
    run = Path(name)
    run.mkdir(parents=True)
    config = load_config(STORED / "classification", settings)
    (run / "config.yaml").write_text(plain_yaml.dump(config.model_dump(mode="json")), encoding="utf-8")
    history = []
    for step, value in enumerate(map(float, scores), 1):
        metrics = {"top1": value, "loss": 1 - value, "f1": value / 2}
        history += [{"step": 10 * step, "loss": 2 - value, "lr": 0.1}, {"step": 10 * step, "split": "val", **metrics}]
    summary = json.loads((STORED / "classification/summary.json").read_bytes())
    summary |= {"metrics": metrics, "steps": 10 * step, "best": {"step": 10, "checkpoint": "", "top1": max(scores)}}
    for split, fingerprint in changes.pop("fingerprints", {}).items():
        summary["data"]["splits"][split]["fingerprint"] = fingerprint
    (run / "summary.json").write_text(json.dumps(summary | changes))
    (run / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in history))
    return run


def test_seeds_give_numpys_mean_and_deviation_and_only_differences_show(capsys):
    scores = np.random.default_rng(0).random((2, 3, 4))
    for row, seed in np.ndindex(2, 3):
        machine = {"data.workers": seed, "data.path": f"/copy/{seed}", "cpu.threads": row + 1}
        copy_run(f"runs/{row}-{seed}", scores[row, seed], {"optimizer.lr": 0.5 + row, "seed": seed, **machine})
    copy_run("runs/late", [0.99], {"optimizer.lr": 0.5, "seed": 9}, status="interrupted")
    assert main(["compare", "runs", "runs/0-0", "--json", "--out", "new/page.html"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert [run["group"] for run in result["runs"]] == [0, 0, 0, 2, 2, 2, 1]
    for row, group in enumerate(result["groups"][::2]):
        last = scores[row, :, -1]
        assert group["settings"] == {"optimizer.lr": 0.5 + row}
        assert (group["mean"]["top1"], group["std"]["top1"]) == pytest.approx((last.mean(), last.std(ddof=1)))
        assert group["mean"]["best top1"] == pytest.approx(scores[row].max(axis=1).mean())
        assert f"{last.mean():.4f} ± {last.std(ddof=1):.4f}" in printed.err
        assert f"step 20: {scores[row, :, 1].mean():.5g}" in Page("new/page.html").sections["curves"]
    assert result["warnings"] == ["Not finished, and left out of the means: late."]
    assert "workers" not in printed.err + Page("new/page.html").text()


def test_the_best_is_the_highest_score_and_the_lowest_loss():
    zoo.compare(copy_run("a", [0.25], {"train.epochs": 7}), copy_run("b", [0.875]), out="page.html", quiet=True)
    bold = re.findall(r'class="n best">([\d.]+)', Path("page.html").read_text(encoding="utf-8"))
    assert bold == ["0.8750", "0.8750", "0.1250", "0.4375", "1.1250"]


def test_runs_of_different_lengths_are_averaged_as_far_as_each_got():
    zoo.compare(copy_run("a", [0.25]), copy_run("b", [0.75, 0.625], {"seed": 5}), out="page.html", quiet=True)
    assert Page("page.html").sections["curves"].count("step 10: 0.5") == 2  # top1 and loss
    assert "step 20: 0.625" in Page("page.html").sections["curves"]


def test_a_setting_of_the_machine_counts_when_one_seed_has_several_values():
    runs = [copy_run(f"{n}/{s}", [0.5], {"train.micro_batch_size": n, "seed": s}) for n in (2, 4) for s in (0, 1)]
    groups = zoo.compare(runs, quiet=True)["groups"]
    assert [(group["settings"], group["runs"]) for group in groups] == [
        ({"train.micro_batch_size": n}, [f"{n}/0", f"{n}/1"]) for n in (2, 4)
    ]
    shutil.copytree("2/0", "again")
    assert "repeat a seed" in zoo.compare("2", "again", quiet=True)["warnings"][0]


def test_other_data_is_never_averaged_in():
    result = zoo.compare(copy_run("a"), copy_run("b", settings={"seed": 5}, fingerprints={"val": "x"}), quiet=True)
    assert [list(group["settings"]) for group in result["groups"]] == [["data"], ["data"]]
    assert "2 different sets of validation data" in result["warnings"][0]


def test_another_model_shows_its_name_but_not_the_keys_that_only_it_has():
    runs = copy_run("a"), copy_run("b", settings={"model.name": "my.net:Net", "model.args": {"width": 3}})
    assert list(zoo.compare(*runs, quiet=True)["groups"][1]["settings"]) == ["model.name"]


def test_released_runs_of_all_tasks_need_no_paddle_and_equal_their_copies_under_todays_keys():
    copy_run("today", settings={"seed": 5})
    script = (
        "import json, sys, zoo; result = zoo.compare(sys.argv[1], 'today', out='page.html', quiet=True)\n"
        "print(json.dumps([result, 'paddle' in sys.modules]))"
    )
    result, has_paddle = json.loads(subprocess.check_output([sys.executable, "-c", script, STORED]))
    assert not has_paddle
    assert (len(result["runs"]), len(result["groups"])) == (12, 11)
    for run in result["runs"]:
        assert run["metrics"] == json.loads(Path(run["path"], "summary.json").read_bytes())["metrics"]
    assert "different tasks" in result["warnings"][0]
    assert {"scores-of-series", "curves-of-detection"} <= set(Page("page.html").sections)


@pytest.mark.skipif(sys.platform == "win32", reason="no such file names")
def test_names_and_values_stay_text(capsys):
    name = "<u onclick=x>&amp;{{ 1 }}"
    copy_run(f"{name}/{name}\x1b", settings={"model.pretrained_needed": name}, status="diverged", cause=name)
    copy_run(f"{name}/b", settings={"model.pretrained_needed": f"{name}\n"})
    zoo.compare(name, out="page.html")
    page = Page("page.html")
    assert page.is_inert()
    assert all(name in page.text(section) for section in ("", "scores", "curves", "runs"))
    assert "\x1b" not in capsys.readouterr().out


def test_of_many_rows_the_best_are_drawn():
    runs = [copy_run(f"r{n}", [n / 16], {"train.epochs": n}) for n in range(1, 16)]
    zoo.compare(runs, out="page.html", quiet=True)
    texts = Page("page.html").sections["curves"]
    assert [text for text in texts if text.startswith("epochs=")] == [f"epochs={n}" for n in range(4, 16)]


def test_many_differences_get_a_table_of_their_own(capsys):
    changes = {"train.epochs": 9, "optimizer.lr": 0.7, "optimizer.rho": 0.7, "schedule.power": 2, "model.hidden": 77}
    zoo.compare(copy_run("a"), copy_run("b", settings=changes), out="page.html")
    settings, scores = capsys.readouterr().out.split("\n\n")[:2]
    assert {line.split()[0]: float(line.split()[2]) for line in settings.splitlines()[2:]} == changes
    assert scores.splitlines()[2].split()[:3] == ["2", "b", "0.5000"]
    assert "model.hidden 8 77" in Page("page.html").text("scores")


def test_what_is_no_run_gets_a_message(capsys):
    copy_run("run")
    copy_run("edited").joinpath("metrics.jsonl").write_text('{"loss": 1}\n')
    Path("empty").mkdir()
    cases = {"no such run": ["nowhere"], "holds none": ["empty"], ".html": ["run", "--out", "run/config.yaml"]}
    for message, arguments in (cases | {"metrics.jsonl": ["edited"]}).items():
        assert main(["compare", *arguments]) == 2
        assert message in capsys.readouterr().err
