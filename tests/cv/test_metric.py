"""Classification's scores against scikit-learn's, gathered in parts as ranks do."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from tests.support import make_task
from zoo.cv.classification.metric import Accuracy, MultiLabelScores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn's, of absent classes
cases = given(st.integers(1, 40), st.sampled_from([3, 9, 34]), st.sampled_from([3, 1000]), st.integers(0, 99))


def gathered(make, probabilities, labels):
    parts = [make() for _ in range(3)]
    for number, rows in enumerate(np.array_split(np.arange(len(labels)), min(5, len(labels)))):
        parts[number % 3].update([{"probabilities": row} for row in probabilities[rows]], {"label": labels[rows]})
    for part in parts[1:]:
        parts[0].merge(pickle.loads(pickle.dumps(part)))
    return parts[0]


def names(count):
    return [f"c{index}" for index in range(count)]


def assert_equal(metric, score, classes, values):
    """`values` are those of `classes`. All others must be unscored."""
    found = {name: value for name, value in metric.per_class()[score].items() if value is not None}
    assert found == pytest.approx({f"c{index}": value for index, value in zip(classes, values, strict=True)})
    assert metric.scores().get(score) == (pytest.approx(np.mean(values)) if len(values) else None)


def test_accuracy_equals_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(9), 200)
    labels = rng.integers(9, size=200)
    metric = gathered(lambda: Accuracy(names(9)), probabilities, labels)
    said = probabilities.argmax(1)
    assert metric.scores() == pytest.approx(
        {
            **{f"top{k}": metrics.top_k_accuracy_score(labels, probabilities, k=k) for k in (1, 5)},
            "precision": metrics.precision_score(labels, said, average="macro"),
            "recall": metrics.recall_score(labels, said, average="macro"),
            "f1": metrics.f1_score(labels, said, average="macro"),
            "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
        }
    )
    assert list(metric.scores()) == metric.score_names()
    assert list(metric.per_class()["top1"].values()) == list(metrics.recall_score(labels, said, average=None))


@settings(max_examples=12)
@cases
def test_single_label_scores_with_ties_and_absent_classes(count, num_classes, levels, seed):
    rng = np.random.default_rng(seed)
    probabilities = (rng.integers(levels, size=(count, num_classes)) / levels).astype(np.float32)
    labels = rng.integers(num_classes, size=count)
    metric = gathered(lambda: Accuracy(names(num_classes)), probabilities, labels)
    said = probabilities.argmax(1)
    expected = metrics.precision_recall_fscore_support(labels, said, zero_division=0)
    for score, values in zip(("precision", "recall", "f1"), expected, strict=False):
        assert_equal(metric, score, np.union1d(labels, said), values)
    ranked = [at for at in np.unique(labels) if (labels != at).any()]
    assert_equal(metric, "auc", ranked, [metrics.roc_auc_score(labels == at, probabilities[:, at]) for at in ranked])


@settings(max_examples=12)
@cases
def test_multi_label_scores_with_ties_and_absent_classes(count, num_classes, levels, seed):
    rng = np.random.default_rng(seed)
    probabilities = (rng.integers(levels + 1, size=(count, num_classes)) / levels).astype(np.float32)
    labels = (rng.random(probabilities.shape) < 0.2).astype(np.float32)
    labels[0, 0] = 1
    metric = gathered(lambda: MultiLabelScores(names(num_classes), 2 / 3), probabilities, labels)
    said = probabilities >= 2 / 3
    seen = np.flatnonzero(labels.any(0) | said.any(0))
    expected = metrics.precision_recall_fscore_support(labels, said, labels=seen, zero_division=0)
    for score, values in zip(("precision", "recall", "f1"), expected, strict=False):
        assert_equal(metric, score, seen, values)
    present = np.flatnonzero(labels.any(0))
    aps = [metrics.average_precision_score(labels[:, at], probabilities[:, at]) for at in present]
    assert_equal(metric, "map", present, aps)
    ranked = [at for at in present if not labels[:, at].all()]
    assert_equal(metric, "auc", ranked, [metrics.roc_auc_score(labels[:, at], probabilities[:, at]) for at in ranked])
    scores = metric.scores()
    assert scores["micro_f1"] == pytest.approx(metrics.f1_score(labels, said, average="micro"))
    assert scores["exact_match"] == pytest.approx(metrics.accuracy_score(labels, said))
    assert scores["hamming_loss"] == pytest.approx(metrics.hamming_loss(labels, said))
    assert set(scores) <= set(metric.score_names())


def test_an_unreadable_sample_is_a_positive_that_is_never_found():
    labels = np.array([0, 0, 0, 1])
    perfect = np.eye(2, dtype=np.float32)[labels]
    single = gathered(lambda: Accuracy(names(2)), perfect, labels)
    several = gathered(lambda: MultiLabelScores(names(2), 0.5), perfect, perfect)
    for metric, truth in ((single, 0), (several, perfect[0])):
        assert metric.scores()["auc"] == 1
        assert metric.miss(truth)
        found = {score: list(values.values()) for score, values in metric.per_class().items()}
        assert (found["precision"], found["recall"], found["auc"]) == ([1, 1], [3 / 4, 1], [3 / 4, 1])
    scores = several.scores()
    assert (scores["map"], scores["exact_match"], scores["hamming_loss"]) == (7 / 8, 4 / 5, 1 / 5)


@pytest.mark.parametrize(("setting", "most"), [("auto", 10), ("true", 11), ("false", 0)])
def test_the_auc_is_left_out_if_too_many_probabilities_would_be_kept(setting, most, monkeypatch):
    monkeypatch.setattr("zoo.cv.classification.task.MAX_KEPT", 20)
    task = make_task("vgg16", "model.num_classes=2", f"eval.auc={setting}")
    for count in (10, 11):
        labels = np.arange(count) % 2
        assert ("auc" in gathered(task.metric, np.eye(2)[labels], labels).scores()) == (count <= most)
