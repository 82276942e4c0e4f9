import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from readers.errors import DataError
from readers.images import transforms
from readers.images.decode import BadImage, ImageDecoder
from readers.images.inputs import ImageInputs

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 56, 3), dtype=np.uint8)
PHOTO = Image.fromarray(PIXELS)


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def decode(content, name="a.jpg", **settings):
    Path(name).write_bytes(content)
    return ImageDecoder(**settings).decode(name)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "RGBA", "LA"])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_modes_decode_by_content_to_rgb(mode, kind):
    image = PHOTO.convert(mode)
    decoded = decode(encoded(image, kind))
    np.testing.assert_array_equal(decoded.upright, image.convert("RGB"))
    assert decoded.repairs == ()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_with_trailing_bytes_equals_pillows(mode, options):
    content = encoded(PHOTO.convert(mode), "JPEG", **options)
    decoded = decode(content + b"trailer" * 9)
    np.testing.assert_array_equal(decoded.upright, Image.open(io.BytesIO(content)).convert("RGB"))
    assert decoded.repairs == ()


def test_cmyk_and_transparency_are_repaired():
    red = decode(encoded(Image.new("RGB", (8, 8), (200, 30, 30)).convert("CMYK"), "JPEG"))
    assert np.abs(red.upright.astype(int) - (200, 30, 30)).max() <= 3
    assert red.repairs == ("CMYK converted to RGB",)
    clear = decode(encoded(Image.new("RGBA", (2, 2), (0, 0, 0, 51)), "PNG"))
    assert clear.upright.tolist() == [[[204] * 3] * 2] * 2
    assert clear.repairs == ("transparency laid over white",)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_exif_rotation_gives_the_upright_image(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(PHOTO, kind, exif=exif)
    decoded = decode(content)
    np.testing.assert_array_equal(decoded.upright, ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert decoded.repairs == ()


@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!garbage!", b"Exif\0\0II*\0\x08\0\0\0\x09\0\x12\x01"])
def test_unreadable_exif_is_ignored_and_counted(exif):
    decoded = decode(encoded(PHOTO, "JPEG", exif=exif))
    assert decoded.upright.shape == PIXELS.shape
    assert decoded.repairs == ("unreadable EXIF ignored",)


def tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


WIDE = PIXELS.astype(np.uint16) * 257
GREY = np.repeat(PIXELS[..., :1], 3, axis=2)
FIVE = np.dstack([PIXELS[..., :2], PIXELS[..., ::-1]])
FOUR = np.dstack([PIXELS, PIXELS[..., 0]])
SIXTEEN_BITS = {"value_range": (0, 65535)}
DEEP = {
    "grey png": (cv2.imencode(".png", WIDE[..., 0])[1].tobytes(), SIXTEEN_BITS, GREY),
    "rgb png": (cv2.imencode(".png", WIDE[..., ::-1])[1].tobytes(), SIXTEEN_BITS, PIXELS),
    "rgb ppm": (cv2.imencode(".ppm", WIDE[..., ::-1])[1].tobytes(), SIXTEEN_BITS, PIXELS),
    "lzw tiff": (cv2.imencode(".tif", WIDE[..., ::-1])[1].tobytes(), SIXTEEN_BITS, PIXELS),
    "float": (tiff((PIXELS / 255).astype(np.float32), photometric="rgb"), {"value_range": (0, 1)}, PIXELS),
    "five bands": (tiff(FIVE, photometric="minisblack", planarconfig="contig"), {"bands": (4, 3, 2)}, PIXELS),
    "planes": (
        tiff(FIVE.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate"),
        {"bands": (4, 3, 2)},
        PIXELS,
    ),
    "pages": (tiff(FIVE.transpose(2, 0, 1), photometric="minisblack"), {"bands": (4, 3, 2)}, PIXELS),
    "infrared": (tiff(FOUR, photometric="rgb", extrasamples=["unspecified"]), {"bands": (0, 1, 2)}, PIXELS),
}


@pytest.mark.parametrize("case", DEEP)
def test_deep_images_need_their_range_or_bands_declared(case):
    content, settings, expected = DEEP[case]
    with pytest.raises(DataError, match=rf"values from 0 to .*data\.{next(iter(settings))}") as refusal:
        decode(content)
    assert not isinstance(refusal.value, BadImage)
    np.testing.assert_array_equal(decode(content, **settings).upright, expected)


class PlainInputs(ImageInputs):
    def load(self, index, rng):
        return {"image": self.image(index)}


@pytest.mark.parametrize("bands", [(3, 2, 1), (2, 1, 0), (0,)])
def test_rgb_pixels_are_the_same_from_a_file_an_array_or_pillow_whatever_the_bands(bands):
    PHOTO.save("a.png")
    inputs = PlainInputs(["a.png", PIXELS, PHOTO], ImageDecoder(bands=bands))
    for index in range(3):
        np.testing.assert_array_equal(inputs.image(index), PIXELS)


@pytest.mark.parametrize("pixels", [FIVE, PIXELS.astype(np.uint16)], ids=["five bands", "16 bits"])
def test_other_pixels_are_cut_to_their_bands_from_a_file_or_an_array(pixels):
    Path("a.tif").write_bytes(tiff(pixels, photometric="minisblack", planarconfig="contig"))
    inputs = PlainInputs(["a.tif", pixels], ImageDecoder(value_range=(0, 255), bands=(2, 1, 0)))
    for index in range(2):
        np.testing.assert_array_equal(inputs.image(index), pixels[..., [2, 1, 0]])


def test_values_outside_the_declared_range_are_never_clipped():
    with pytest.raises(DataError, match="from 0 to 65535"):
        decode(DEEP["rgb png"][0], value_range=(0, 4095))


def huge_png():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")


JPEG, PNG = encoded(PHOTO, "JPEG"), encoded(PHOTO, "PNG")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty file"),
        (JPEG[:1200], "truncated image"),
        (JPEG[:1200] + b"\xff\xd9", "truncated image"),
        (PNG[:3000], "truncated image"),
        (DEEP["rgb png"][0][:3000], "undecodable image"),
        (b"<html>404</html>", "undecodable image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "undecodable image"),
        (huge_png(), "more pixels than data.max_pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_images_give_no_pixels(content, cause):
    with pytest.raises(BadImage) as bad:
        decode(content)
    assert bad.value.cause == cause


@given(st.sampled_from(["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP"]), st.integers(0, 200), st.binary(max_size=4))
@example("TIFF", 8, b"\x01")  # a page without pixels
def test_any_damage_gives_pixels_or_a_message(kind, position, junk):
    content = encoded(PHOTO, kind)
    try:
        pixels = decode(content[:position] + junk + content[position + len(junk) :], max_pixels=10**6).upright
    except DataError as error:
        assert "a.jpg" in str(error)
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)


@given(st.integers(1, 500), st.integers(1, 500), st.integers(0, 2**32))
def test_a_random_window_lies_inside_the_image(height, width, seed):
    rows, columns = transforms.random_window(height, width, (0.08, 1), (3 / 4, 4 / 3), np.random.default_rng(seed))
    assert 0 <= rows.start < rows.stop <= height
    assert 0 <= columns.start < columns.stop <= width


def test_random_windows_cover_the_range_of_areas():
    rng = np.random.default_rng(0)
    windows = [transforms.random_window(300, 300, (0.2, 0.6), (3 / 4, 4 / 3), rng) for _ in range(500)]
    areas = [(rows.stop - rows.start) * (columns.stop - columns.start) / 300**2 for rows, columns in windows]
    assert (min(areas), np.mean(areas), max(areas)) == pytest.approx((0.2, 0.4, 0.6), abs=0.02)


def test_centre_crop_takes_the_middle_and_rotation_turns_anticlockwise():
    np.testing.assert_array_equal(transforms.centre_crop(PIXELS, (20, 20), 0.5), PIXELS[10:30, 18:38])
    np.testing.assert_array_equal(transforms.rotate(PIXELS[:, :40].copy(), 90), np.rot90(PIXELS[:, :40]))


@pytest.mark.parametrize(("position", "enhancer"), [(0, "Brightness"), (1, "Contrast"), (2, "Color")])
@pytest.mark.parametrize("factor", [0.6, 1.3])
def test_colour_adjustments_equal_pillows(position, enhancer, factor):
    factors = [factor if index == position else 1 for index in range(3)]
    expected = np.asarray(getattr(ImageEnhance, enhancer)(PHOTO).enhance(factor), int)
    assert np.abs(transforms.adjust_colour(PIXELS, *factors) - expected).max() <= 1


def test_a_third_of_a_turn_makes_red_green():
    green = transforms.shift_hue(np.full((1, 1, 3), (255, 0, 0), np.uint8), 1 / 3)
    assert np.abs(green.astype(int) - (0, 255, 0)).max() <= 3
