"""Both protocols of mAP, and `eval` on a file of results."""

import json
from pathlib import Path

import numpy as np
import pytest

import zoo
from readers.errors import InputError
from tests.readers.temporal.folders import ROOT, database, write_annotations
from zoo.cli import main
from zoo.video.localisation.precision import ClassInVideo, activitynet_ap, thumos_ap


def case(detections, truth, ignored=()):
    rows = np.array(detections, float).reshape(-1, 3)
    return ClassInVideo(
        rows[:, :2], rows[:, 2], np.array(truth, float).reshape(-1, 2), np.array(ignored, float).reshape(-1, 2)
    )


@pytest.mark.parametrize(
    ("cases", "activitynet", "thumos"),
    [
        ([case([], [(0, 1)])], 0, 0),
        ([case([(0, 5, 1)], [(0, 10)])], 1, 0),
        ([case([(0, 8, 0.9), (0, 10, 0.8)], [(0, 10)])], 1, 1 / 2),
        ([case([(20, 30, 0.9), (0, 10, 0.8)], [(0, 10)], [(29, 31)])], 1 / 2, 1),
        ([case([(0, 1, 0.9)], []), case([(0, 1, 0.8), (2, 3, 0.7)], [(0, 1), (2, 3), (4, 5)])], 4 / 9, 7 / 18),
    ],
    ids=["nothing", "at the threshold", "by score or by fit", "ignored region", "interpolation"],
)
def test_the_protocols_on_worked_examples(cases, activitynet, thumos):
    assert activitynet_ap(cases, [0.5]) == pytest.approx([activitynet])
    assert thumos_ap(cases, [0.5]) == pytest.approx([thumos])


@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_s_cnn_gets_its_published_scores(shared_data, threshold):
    folder = shared_data("thumos14_eval")
    expected = json.loads((folder / "expected.json").read_text())[str(threshold)]

    def score(protocol):
        overrides = {"metric.protocol": protocol, "metric.tious": [threshold]}
        return zoo.score("ctcn", folder / expected["detections"], folder, overrides, quiet=True)

    thumos = score("thumos")
    assert thumos["metrics"]["map"] == pytest.approx(expected["thumos_protocol"]["published_mAP"], abs=1e-9)
    assert thumos["per_class"]["map"] == pytest.approx(expected["thumos_protocol"]["published_AP"], abs=1e-9)
    assert score("activitynet")["metrics"]["map"] == pytest.approx(expected["activitynet_protocol"]["mAP"], abs=1e-3)


def score(results, *overrides):
    write_annotations(database())
    Path("results.json").write_text(json.dumps({"results": results}))
    return zoo.score("ctcn", "results.json", ROOT, ["metric.tious=[0.5,0.9]", *overrides], quiet=True)


def run(start=1, end=4, score=0.5, label="run"):
    return [{"label": label, "segment": [start, end], "score": score}]


def test_scores_come_by_threshold_and_class():
    report = score({"v4": run(), "v5": run(end=3, score=0.4)})
    assert report["metrics"] == {"map": 0.375, "map50": 0.5, "map90": 0.25}
    assert report["per_class"]["map90"] == {"jump": 0, "run": 0.5}


def test_detections_outside_the_split_are_false_unless_the_video_is_excluded():
    results = {"v4": run(), "v5": run(), "v0": run(score=0.9)}
    assert score(results)["per_class"]["map"]["run"] == pytest.approx(2 / 3)
    excluding = score(results, "data.exclude=[v0]")
    assert (excluding["per_class"]["map"]["run"], excluding["excluded"]) == (1, ["v0"])


def test_annotations_without_subsets_are_scored_whole():
    write_annotations({name: {**video, "subset": None} for name, video in database().items()})
    Path("results.txt").write_text("".join(f"v{index} 1 4 run 0.5\n" for index in range(3)))
    report = zoo.score("ctcn", "results.txt", ROOT, quiet=True)
    assert (report["samples"], report["per_class"]["map"]["run"]) == (6, 0.5)


def test_activitynets_sample_submission_is_scored_against_bsns_prefixed_ids(shared_data):
    folder = shared_data("formats_tal")
    results = folder / "activitynet_submission/sample_detection_prediction.json"
    report = zoo.score("ctcn", results, folder / "bmn", quiet=True)
    assert report["samples"] == 118
    assert report["warnings"]["video without detections"] < 118


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"v4": run(label="fly")}, "'v4', detection 1: the label 'fly'"),
        ({"v4": run(score=None)}, "not a valid detection"),
        ({"v4": run(start=5)}, "not a valid detection"),
        ({"v4.mp4": run()}, "v4.mp4, but the split val has the videos v4, v5"),
        ([], "expected"),
    ],
)
def test_bad_results_are_refused(results, message):
    with pytest.raises(InputError, match=message):
        score(results)


def test_eval_says_what_a_file_of_results_needs(capsys):
    score({"v4": run()})
    assert main(["eval", "results.json"]) == main(["eval", "results.json", "-c", "ctcn"]) == 2
    assert main(["eval", "results.json", "-c", "vgg16", "--data", "data"]) == 2
    assert main(["eval", "results.json", "-c", "ctcn", "--data", "data"]) == 0
    printed = capsys.readouterr()
    assert all(part in printed.err for part in ("add -c CONFIG", "with --data", "cannot score"))
    assert "map: 0.2500" in printed.out
