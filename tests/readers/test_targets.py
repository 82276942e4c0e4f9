"""A training sample's targets are the model's, and a data set assumes no anchors."""

import numpy as np
import pytest

from readers.detection import Needs
from readers.temporal import TemporalDataConfig, read_training_data
from readers.temporal.anchors import check_length
from tests.readers.detection import files
from tests.readers.temporal import folders


def count_objects(objects, height, width, rng):
    return {"seen": np.array([len(objects.boxes), height, width])}


def copy_spans(segments, length):
    return {"spans": segments.spans, "length": np.array(length)}


@pytest.mark.parametrize(
    ("needs", "keys"),
    [
        (Needs(), {"anchor_cells", "anchor_labels", "anchor_offsets"}),
        (Needs(targets=count_objects), {"seen"}),
        (Needs(anchors=None), set()),
    ],
)
def test_an_image_gets_the_targets_that_the_model_asks_for(needs, keys):
    rng = np.random.default_rng(0)
    files.write()
    splits = files.read(needs=needs).splits
    sample = splits["train"].dataset.load(0, rng)
    assert set(sample) == {"image", "size", "objects", *keys}
    assert keys.isdisjoint(splits["val"].dataset.load(0, rng))
    if "seen" in keys:
        assert sample["seen"].tolist() == [2, 40, 60]


def test_a_model_without_anchors_takes_any_length_and_is_told_of_no_anchors():
    folders.write()
    config = TemporalDataConfig(workers=0, cache=False, length=100, augment={"move": False, "crop": False})
    data = read_training_data(folders.ROOT, config, targets=copy_spans, anchor_fit=None)
    sample = data.splits["train"].dataset.load(0, np.random.default_rng(0))
    assert set(sample) == {"features", "spans", "length"}
    assert sample["length"] == len(sample["features"]) == 100
    assert sample["spans"] == pytest.approx(np.array([[10, 40], [50, 85]]))
    assert not [line for line in data.lines() if "anchor" in line]


@pytest.mark.parametrize("length", [32, 100])
def test_the_pyramid_of_anchors_needs_a_power_of_two(length):
    with pytest.raises(ValueError, match="a power of two, at least 64"):
        check_length(length)
