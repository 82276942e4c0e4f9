import numpy as np
import pytest
from sklearn.metrics import recall_score, top_k_accuracy_score

from zoo.cv.classification.metric import Accuracy


def test_accuracy_equals_scikit_learns():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.random((200, 9)), rng.integers(8, size=200)
    metric = Accuracy(list("abcdefghi"))
    for rows in np.array_split(np.arange(200), 7):
        metric.update([{"probabilities": row} for row in probabilities[rows]], {"label": labels[rows]})
    expected = {f"top{k}": top_k_accuracy_score(labels, probabilities, k=k, labels=range(9)) for k in (1, 5)}
    assert metric.scores() == pytest.approx(expected)
    recalls = recall_score(labels, probabilities.argmax(1), labels=range(8), average=None)
    assert list(metric.per_class()["top1"].values()) == [*recalls, None]
