"""The file of scores, and the script that measures them again."""

import json
import re
import shlex

import pytest

import zoo
from benchmarks import scores
from zoo.catalogue import CATALOGUE
from zoo.config import load_config
from zoo.results import FILE, load_results

DOCUMENT = json.loads(FILE.read_text(encoding="utf-8"))
SHORT = {"train.max_steps": 3, "data.workers": 0, "log.visualdl": False}


def write(path, **record):
    record = {"config": "lstm_series", "data": "Town", "split": "test", "cpu_minutes": 1, **record}
    document = {
        "metrics": {"rmse": "RMSE", "map": "mAP"},
        "datasets": {"Town": {"metrics": {"map": "mAP at 0.5"}}},
        "published": [],
        "measured": [{"commands": [], "hardware": "", "commit": "", **record}],
    }
    path.write_text(scores.dump(document))
    return path


def test_a_score_is_the_mean_and_the_sample_deviation_under_its_full_name(tmp_path):
    file = write(tmp_path / "results.json", seeds=[0, 1, 2], scores={"map": [0.5, 0.6, 0.7], "rmse": [2, 4, 9]})
    found = load_results(file).measured[0].scores
    assert [(score.metric, score.number()) for score in found] == [
        ("mAP at 0.5", "0.600 ± 0.100"),
        ("RMSE", "5.00 ± 3.61"),
    ]


def test_every_record_is_of_a_shipped_config():
    named = {record["config"] for record in (*DOCUMENT["published"], *DOCUMENT["measured"])}
    assert named <= {entry.name for entry in CATALOGUE}
    assert scores.dump(DOCUMENT) == FILE.read_text(encoding="utf-8")


@pytest.mark.parametrize("record", DOCUMENT["measured"], ids=lambda record: f"{record['config']}, {record['data']}")
def test_a_measured_score_says_how_to_repeat_it(record):
    *_, train, evaluate = map(shlex.split, record["commands"])
    assert train[:4] == ["zoo", "train", "-c", record["config"]]
    assert evaluate[:4] == ["zoo", "eval", "RUN", "--split"]
    assert evaluate[4] == record["split"].replace("dev", "val")
    assert load_config(record["config"], [word.replace("SEED", "7") for word in train if "=" in word]).seed == 7
    assert {len(values) for values in record["scores"].values()} == {len(record["seeds"])}
    assert re.fullmatch("[0-9a-f]{7,}", record["commit"])
    assert "about" in DOCUMENT["datasets"][record["data"]]


def test_the_script_records_what_the_commands_score(tmp_path, monkeypatch):
    monkeypatch.setattr(scores, "current_commit", lambda: "abcdef0")
    settings = " ".join(f"{key}={value}" for key, value in SHORT.items())
    commands = [f"zoo train -c lstm_series --out RUN -o {settings} seed=SEED", "zoo eval RUN --split test"]
    file = write(tmp_path / "results.json", seeds=[3], scores={"rmse": [0]}, commands=commands)
    scores.main([str(tmp_path), "work", "--write"], file)
    (record,) = load_results(file).measured
    expected = zoo.train("lstm_series", overrides=SHORT | {"seed": 3}, out="own", quiet=True).evaluate(split="test")
    assert record.scores[0].value == pytest.approx(expected["metrics"]["rmse"], rel=1e-3)
    assert (record.commit, "Paddle" in record.hardware) == ("abcdef0", True)
