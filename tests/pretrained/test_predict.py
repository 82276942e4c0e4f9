"""What `predict` adds on request, videos as inputs, and the names of its files."""

import json
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from readers.images.decode import ImageDecoder
from readers.images.video import Video
from readers.segmentation.dataset import SegmentationInputs
from tests.support import tiny_config, write_image
from zoo.cli import main
from zoo.config import load_config
from zoo.prediction_files import result_stems


def converted(config, overrides=None):
    paddle.save(zoo.create_model(config, False, 3, overrides).state_dict(), "w.pdparams")
    zoo.convert("w.pdparams", config, "made", ["a", "b", "c"], overrides)
    return zoo.load("made")


def write_video(path, count):
    """Frame n is red, and 20 n bright."""
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 5, (32, 24))
    for number in range(count):
        writer.write(np.full((24, 32, 3), (0, 0, 20 * number), np.uint8))
    writer.release()


def test_embeddings_are_what_the_last_layer_reads_in_any_micro_batches():
    model = converted(tiny_config()).model
    for index in range(3):
        write_image(f"in/{index}.png", index, index)
    Path("in/3.png").write_text("no image")
    flags = ["--embeddings", "--probabilities", "--no-pictures", "-o", "train.micro_batch_size=2"]
    assert main(["predict", "made", "in", "--out", "out", *flags]) == 2
    assert sorted(path.name for path in Path("out").iterdir()) == ["embeddings.npy", "predictions.json"]
    *reports, _ = json.loads(Path("out/predictions.json").read_text())["predictions"]
    embeddings = np.load("out/embeddings.npy")
    expected = paddle.nn.functional.softmax(model.fc(paddle.to_tensor(embeddings[:3]))).numpy()
    np.testing.assert_allclose([list(report["probabilities"].values()) for report in reports], expected, atol=1e-6)
    assert np.isnan(embeddings[3]).all() and len(np.unique(embeddings[:3], axis=0)) == 3
    assert main(["predict", "made", "in", "--embeddings"]) == 2


def test_frames_are_read_in_any_order():
    write_video("clip.avi", 12)
    inputs = SegmentationInputs([Video("clip.avi", 2)], ImageDecoder())
    order = [0, 1, 2, 0, 1, 2, 3, 5, 4, 4, 0]
    colors = [inputs.image(index)[5, 5] for index in order]
    np.testing.assert_allclose(colors, [(40 * index, 0, 0) for index in order], atol=4)
    assert inputs.origin(5) == {"input": "clip.avi", "frame": 10, "time_s": 2.0}
    Path("broken.mp4").write_bytes(bytes(100))
    with pytest.raises(zoo.InputError, match="broken.mp4: no frame"):
        SegmentationInputs(["broken.mp4"], ImageDecoder())


def test_masks_are_named_after_their_images_and_frames():
    segmenter = converted("deeplabv3p", {"model": load_config("deeplabv3p", demo=True).model.model_dump(mode="json")})
    write_video("clip.avi", 3)
    write_image("street.v2.jpg")
    reports = segmenter.predict("street.v2.jpg", "clip.avi", out="out", pictures=False, frame_step=2)
    masks = ["street.v2.png", "clip-000000.png", "clip-000002.png"]
    assert [report["files"] for report in reports] == [[str(Path("out", name))] for name in masks]
    assert {path.name for path in Path("out").iterdir()} == {*masks, "predictions.json"}
    segmenter.predict("street.v2.jpg", out="out")  # its own mask may be replaced,
    pixels = write_image("labels/street.v2.png")
    with pytest.raises(zoo.InputError, match="would replace"):  # but no other file
        segmenter.predict("street.v2.jpg", out="labels")
    np.testing.assert_array_equal(ImageDecoder().read("labels/street.v2.png"), pixels)
    for option in ("embeddings", "probabilities"):
        with pytest.raises(zoo.InputError, match=f"--{option}: task segmentation"):
            segmenter.predict("street.v2.jpg", **{option: True})


def test_only_inputs_of_one_name_keep_their_folders():
    assert result_stems(["x/a.jpg", "y/b.jpg"]) == [Path("a"), Path("b")]
    assert result_stems(["d/x/a.jpg", "d/y/a.jpg", "d/y/a.png"]) == [Path("x/a"), Path("y/a.jpg"), Path("y/a.png")]


_NAMES = st.builds("{}{}.{}".format, *map(st.sampled_from, (["", "x/", "../", "x/y/"], "aAb.", ["jpg", "png"])))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(_NAMES | st.sampled_from(["a.jpg.png", "a.jpg-0.png", "...png"]), min_size=1, max_size=6))
def test_no_two_results_share_a_name_or_leave_the_folder(names):
    stems = result_stems(names)
    assert len({str(stem).casefold() for stem in stems}) == len(names)
    assert not any(stem.is_absolute() or ".." in stem.parts or not stem.parts for stem in stems)
