import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from readers.classification import ClassificationDataConfig, read_training_data
from readers.classification.dataset import ClassificationInputs
from readers.images import transforms
from readers.images.decode import BadImage, ImageDecoder
from readers.images.partial import read_window
from readers.images.probe import ImageProbe
from readers.loader import Loader, Request
from readers.pool import WorkerPool

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (75, 90, 3), dtype=np.uint8))
KINDS = [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"restart_marker_blocks": 3}]


def sealed(image, orientation=1, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.save("a.jpg", exif=exif, **options)
    return ImageProbe(ImageDecoder())("a.jpg")["seal"]


def pillows():
    return ImageOps.exif_transpose(Image.open(io.BytesIO(Path("a.jpg").read_bytes()))).convert("RGB")


def anywhere(seed):
    return lambda height, width: transforms.random_window(
        height, width, (0.001, 1), (0.2, 5), np.random.default_rng(seed)
    )


@given(
    st.sampled_from(KINDS),
    st.sampled_from(["RGB", "L"]),
    st.sampled_from([1] * 8 + [*range(2, 9)]),
    st.integers(0, 9999),
)
def test_a_window_equals_that_of_pillows_whole_image(options, mode, orientation, seed):
    seal = sealed(NOISE.convert(mode), orientation, **options)
    whole = np.asarray(pillows())
    np.testing.assert_array_equal(read_window("a.jpg", seal, anywhere(seed)), whole[anywhere(seed)(*whole.shape[:2])])


def test_the_header_of_a_thumbnail_is_passed_over():
    thumbnail = io.BytesIO()
    NOISE.resize((8, 8)).save(thumbnail, "JPEG")
    seal = sealed(NOISE, comment=thumbnail.getvalue())
    np.testing.assert_array_equal(
        read_window("a.jpg", seal, lambda h, w: np.s_[h - 9 : h, 0:w]), np.asarray(pillows())[-9:]
    )


@pytest.mark.parametrize(("least", "factor"), [(161, 1), (160, 2), (80, 4), (41, 4), (7, 8)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_window_is_shrunk_by_the_decoder_but_never_below_the_crop(least, factor, orientation):
    seal = sealed(NOISE.resize((9, 8)).resize((560, 480), Image.BICUBIC), orientation, quality=95)
    found = read_window("a.jpg", seal, lambda h, w: np.s_[40:360, 80:440], (least, least))
    expected = np.asarray(pillows().crop((80, 40, 440, 360)).reduce(factor), int)
    assert found.shape == expected.shape
    assert np.abs(found - expected).mean() < 1


def test_only_flawless_jpegs_are_sealed():
    assert sealed(NOISE.convert("CMYK")) == sealed(NOISE, format="PNG") == 0
    assert sealed(NOISE)
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:-2] + b"stray bytes" * 9 + b"\xff\xd9")
    assert ImageProbe(ImageDecoder())("a.jpg")["seal"] == 0


@pytest.fixture
def photos():
    for index in range(10):
        Path(f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
        NOISE.rotate(9 * index).save(f"photos/{index % 2}/{index}.jpg")
    config = ClassificationDataConfig(image_size=16, workers=0)
    return read_training_data(Path("photos"), config).splits, config


def test_evaluation_sees_the_pixels_that_predict_does(photos):
    images, rng = photos[0]["val"].dataset, np.random.default_rng(0)
    expected = ClassificationInputs([images.name(0)], photos[1]).load(0, rng)["image"]
    np.testing.assert_array_equal(images.load(0, rng)["image"], expected)


def test_damage_after_the_scan_is_found_even_below_the_crop(photos):
    images = photos[0]["train"].dataset
    path = Path(images.name(1))
    path.write_bytes(path.read_bytes()[:-60] + b"\xff\xd9")
    for seed in range(10):
        with pytest.raises(BadImage, match="truncated"):
            images.load(1, np.random.default_rng(seed))
    with Loader({"train": images}, photos[1]) as loader:
        left, whole = loader.load(Request("train", 0, np.array(rows)) for rows in ([0, 1, 7], [0, 7]))
    assert list(left.failures) == [1]
    np.testing.assert_equal(left.batch, whole.batch)


@pytest.mark.parametrize("ratio", [1.1, 1.3, 1.6, 2, 2.2, 2.5, 4])
def test_training_crops_alias_no_more_than_averaging_and_blur_no_more_than_pillow(ratio):
    side = round(100 * ratio)

    def contrast(shrink, low, high):
        """What is left of stripes with `low` to `high` cycles a pixel."""
        rows = (128 + 100 * np.sin(2 * np.pi * f * np.arange(side) + 1) for f in np.linspace(low, high, 25))
        return (
            np.mean([shrink(np.tile(row.astype(np.uint8), (side, 1)), 100, 100)[9, 4:-4].var() for row in rows]) ** 0.5
        )

    def pillow(image, height, width):
        return np.asarray(Image.fromarray(image).resize((width, height), Image.BILINEAR))

    too_fine, visible = (0.5 / ratio, 0.49), (0.02, 0.45 / ratio)
    assert contrast(transforms.blur_and_resize, *too_fine) <= contrast(transforms.resize, *too_fine)
    assert contrast(transforms.blur_and_resize, *visible) >= 0.93 * contrast(pillow, *visible)


def test_arrays_of_any_layout_come_back_from_a_worker():
    def arrays(side):
        square = np.arange(side * side).reshape(side, side)
        return [square, square.T, square[::2], square[:0], square.astype(object)[:2]]

    with WorkerPool(arrays, 1) as pool:
        for side, found in zip((3, 700), pool.map((3, 700)), strict=True):
            np.testing.assert_equal(found, arrays(side))
            assert found[0].flags.writeable
