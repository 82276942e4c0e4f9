"""The mask that `predict --out` names after its image."""

import numpy as np
import pytest
from PIL import Image

from readers.errors import DataError
from readers.segmentation.masks import MaskDecoder
from tests.support import make_task, write_image


@pytest.mark.parametrize("num_classes", [2, 19, 300])
def test_a_written_mask_reads_back_as_a_label(num_classes, tmp_path):
    task = make_task("deeplabv3p", f"model.num_classes={num_classes}")
    write_image(tmp_path / "street.v2.jpg")
    labels = np.random.default_rng(0).integers(num_classes, size=(24, 20)).astype(np.min_scalar_type(num_classes))
    inputs = task.read_inputs([tmp_path / "street.v2.jpg"])
    (path,) = task.presenter.write_prediction(inputs, 0, labels, tmp_path / "street.v2")
    assert path == tmp_path / "street.v2.png"
    assert (Image.open(path).mode == "P") == (num_classes <= 256)
    np.testing.assert_array_equal(MaskDecoder().decode(str(path)).values, labels)
    np.testing.assert_array_equal(Image.open(path), labels)  # as PaddleSeg reads a label


def test_a_mask_never_replaces_its_image(tmp_path):
    task = make_task("deeplabv3p")
    pixels = write_image(tmp_path / "street.png")
    inputs = task.read_inputs([tmp_path / "street.png"])
    with pytest.raises(DataError, match="would replace it"):
        task.presenter.write_prediction(inputs, 0, np.zeros((24, 20), np.uint8), tmp_path / "street")
    np.testing.assert_array_equal(Image.open(tmp_path / "street.png"), pixels)
