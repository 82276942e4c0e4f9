"""Average recall, class scores for whole videos, and the result files of BMN and ActionFormer."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import zoo
from readers.errors import InputError
from tests.readers.temporal.folders import ROOT, database, write_annotations
from zoo.cli import main


def write_random_case(seed=0):
    """Times in halves of a second meet thresholds exactly. Some videos lack actions or proposals, and one is extra."""
    rng = np.random.RandomState(seed)  # its streams never change

    def spans(count):
        starts = rng.randint(0, 40, count)
        return (np.column_stack([starts, starts + rng.randint(1, 21, count)]) / 2).tolist()

    videos = {}
    results = {}
    for index in range(30):
        annotations = [{"label": "ab"[index % 2], "segment": span} for span in spans(index % 4)]
        videos[f"v{index}"] = {"subset": "validation", "duration": 30, "annotations": annotations}
    for index in range(2, 31):
        results[f"v{index}"] = [{"score": rng.rand(), "segment": span} for span in spans(rng.randint(1, 300))]
    write_annotations(videos, version="", taxonomy=[])
    Path("proposals.json").write_text(json.dumps({"version": "", "external_data": {}, "results": results}))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [  # from `Evaluation/eval_proposal.py` of activitynet/ActivityNet, on these files
        (
            [],
            {
                "ar1": 0.0255813953488,
                "ar5": 0.1116279069767,
                "ar10": 0.2302325581395,
                "ar100": 0.5627906976744,
                "auc": 0.4478720930233,
            },
        ),
        (
            ["metric.recall_at=[50,200,1000]", "metric.recall_tious=[0.5,1]"],
            {"ar50": 0.4862579281184, "ar200": 0.5898520084567, "ar1000": 0.5898520084567, "auc": 0.569577167019},
        ),
    ],
)
def test_recall_is_that_of_activitynets_evaluator(settings, expected):
    write_random_case()
    report = zoo.score("ctcn", "proposals.json", ROOT, settings, quiet=True)
    assert report["metrics"] == pytest.approx(expected, abs=1e-12)


def score(*overrides, results="proposals.json", config="bmn"):
    return zoo.score(config, results, ROOT, ["metric.tious=[0.5]", *overrides], quiet=True)


def write_proposals():
    """The true `run`, and the true `jump` below it."""
    write_annotations(database())
    found = [{"score": 0.9, "segment": [1, 4]}, {"score": 0.5, "segment": [5, 8.5]}]
    Path("proposals.json").write_text(json.dumps({"results": {"v4": found, "v5": found}}))


CLASS_SCORES = {
    "named.json": {"class": ["run", "swim", "jump"], "results": {"v4": [0.3, 0.6, 0.1], "v5": [0.2, 0, 0.8]}},
    "ordered.json": {"results": {"v_v4": [0.1, 0.3], "v_v5": [0.8, 0.2]}},
    "submission.json": {
        "results": {
            "v4": [{"label": "run", "score": 0.3}, {"label": "jump", "score": 0.1}],
            "v5": [{"label": "run", "score": 0.2}, {"label": "jump", "score": 0.8}],
        }
    },
    "arrays.pkl": {"v4": np.float32([0.1, 0.3]), "v5": np.float32([0.8, 0.2])},
}


@pytest.mark.parametrize("name", CLASS_SCORES)
def test_class_scores_turn_proposals_into_detections(name):
    write_proposals()
    content = CLASS_SCORES[name]
    (ROOT / name).write_bytes(pickle.dumps(content) if name.endswith(".pkl") else json.dumps(content).encode())
    alone = score()
    assert list(alone["metrics"]) == ["ar1", "ar5", "ar10", "ar100", "auc"]
    assert (alone["metrics"]["ar1"], alone["metrics"]["ar5"]) == (0.5, 1)
    # `jump` ranks 0.72 (false), 0.4, 0.09 (false), 0.05. `run` ranks 0.27, 0.18 and then its false ones.
    both = score(f"metric.class_scores={name}")
    assert both["per_class"]["map"] == {"jump": 0.5, "run": 1}
    assert both["metrics"]["auc"] == alone["metrics"]["auc"]
    best = score(f"metric.class_scores={name}", "metric.top_classes=1")
    assert best["per_class"]["map"] == {"jump": 0.25, "run": 0.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"v4": [0.5, 0.5]}, "no scores for v5, only for v4"),
        ({"v4": [0.5, 0.2, 0.3]}, "video 'v4': has 3 scores for 2 classes"),
        ({"v4": [2, -1]}, "the score -1; give probabilities"),
        ({"v4": [None, 1]}, "the score nan"),
        ({"class": ["Run", "jump"], "results": {"v4": [0.5, 0.5]}}, "scores for 'Run', but the classes are jump, run"),
        ({"v4": 0.5}, "found 0.5; expected"),
        ([], "lists no videos"),
        (None, "does not exist; correct metric.class_scores"),
    ],
)
def test_bad_class_scores_are_refused(content, message):
    write_proposals()
    if content is not None:
        Path("scores.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        score("metric.class_scores=scores.json")


def test_a_file_with_and_without_labels_is_refused():
    write_annotations(database())
    found = [{"score": 0.9, "segment": [1, 4], "label": "run"}, {"score": 0.5, "segment": [5, 8.5]}]
    Path("proposals.json").write_text(json.dumps({"results": {"v4": found}}))
    with pytest.raises(InputError, match="detection 2: some detections have a label and some have none"):
        score()


def columns(labels):
    """As ActionFormer's `eval.py --saveonly` writes them."""
    return {
        "video-id": ["v4", "v5", "v5"],
        "t-start": np.float32([1, 1, 5]),
        "t-end": np.float32([4, 4, 8.5]),
        "label": np.array(labels),
        "score": np.float32([0.9, 0.8, 0.7]),
    }


@pytest.mark.parametrize(("ids", "labels"), [({"run": 3, "jump": 7}, [3, 3, 7]), ({}, [1, 1, 0])])
def test_actionformers_pickle_is_scored_by_its_label_ids(ids, labels, capsys):
    videos = database()
    for annotation in (annotation for video in videos.values() for annotation in video["annotations"] if ids):
        annotation["label_id"] = ids[annotation["label"]]
    write_annotations(videos)
    Path("eval_results.pkl").write_bytes(pickle.dumps(columns(labels)))
    assert score(results="eval_results.pkl", config="ctcn")["per_class"]["map"] == {"run": 1, "jump": 0.5}
    assert main(["eval", "eval_results.pkl", "-c", "ctcn_thumos", "--data", "data"]) == 0
    assert "map: 0.7500" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(columns([0, 0])), "is not ActionFormer's eval_results.pkl"),
        (pickle.dumps([1]), "is not ActionFormer's eval_results.pkl"),
        (pickle.dumps(columns([0, 0, 1]))[:-40], "is a truncated or damaged pickle"),
        (pickle.dumps({"label": Path("x")}), "could run code, so nothing was run"),
        (pickle.dumps(columns([0, 0, 2])), "detection 3: the label 2 is not a class"),
    ],
    ids=["lengths", "list", "cut", "object", "label"],
)
def test_a_bad_pickle_is_refused(content, message):
    write_annotations(database())
    Path("results.pkl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        score(results="results.pkl")
