"""The window decoder against libjpeg's decode of the whole file, to the bit."""

import io
import logging
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from readers.compiling import JPEG_WINDOW, NativeLibrary
from readers.images import jpeg_window, partial, transforms
from readers.images.decode import orient
from readers.images.jpeg_window import decode_window

NOISE = np.random.default_rng(0).integers(0, 256, (150, 170, 3), dtype=np.uint8)
TEXTURES = [NOISE, NOISE // 128 * 255, np.asarray(Image.fromarray(NOISE[:9, :9]).resize((170, 150), Image.BICUBIC))]
OPTIONS = st.fixed_dictionaries(
    {
        "quality": st.sampled_from([5, 50, 90, 100]),
        "subsampling": st.integers(0, 2),
        "optimize": st.booleans(),
        "restart_marker_blocks": st.sampled_from([0, 0, 1, 7]),
    }
)


@pytest.fixture(scope="module")
def native():
    if not JPEG_WINDOW.runs_here():
        pytest.skip("needs Linux, AVX2 and a compiler")
    assert jpeg_window.library() is not None


def jpeg(pixels, mode="RGB", **options):
    file = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("PIL.ImageFile.MAXBLOCK", 1 << 20)  # `optimize` needs room for the whole file
        Image.fromarray(pixels).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def libjpegs(content, factor=1):
    height, width = (-(-side // factor) for side in simplejpeg.decode_jpeg_header(content)[:2])
    return simplejpeg.decode_jpeg(content, min_factor=factor, min_height=height, min_width=width)


def span(data, size):
    start = data.draw(st.integers(0, size - 1))
    return slice(start, size - data.draw(st.integers(0, size - 1 - start)))


@settings(max_examples=250)
@given(st.integers(0, 2), st.sampled_from(["RGB"] * 4 + ["L"]), OPTIONS, st.sampled_from([1, 1, 2, 4, 8]), st.data())
def test_any_window_equals_that_of_the_whole(native, texture, mode, options, factor, data):
    height = data.draw(st.integers(1 if factor == 1 else 8, 150))
    width = data.draw(st.integers(4 * factor + 1, 170))
    content = jpeg(TEXTURES[texture][:height, :width], mode, **options)
    whole = libjpegs(content, factor)
    rows, columns = (span(data, side) for side in whole.shape[:2])
    found = decode_window(content, rows, columns, factor)
    if (mode, options["subsampling"], factor) == ("RGB", 1, 8):
        assert found is None
    else:
        np.testing.assert_array_equal(found, whole[rows, columns])


@pytest.mark.parametrize(
    "content",
    [
        lambda: jpeg(NOISE, progressive=True),
        lambda: jpeg(NOISE, "CMYK"),
        lambda: jpeg(NOISE, keep_rgb=True),
        lambda: jpeg(NOISE, qtables=[[300] * 64] * 2),
        lambda: jpeg(NOISE[:, :4]),
        lambda: simplejpeg.encode_jpeg(NOISE, colorsubsampling="440"),
        lambda: simplejpeg.encode_jpeg(NOISE, colorsubsampling="411"),
        lambda: jpeg(NOISE).replace(b"\xff\xc4", b"\xff\xfe"),  # as a webcam's frame, without Huffman tables
        lambda: jpeg(NOISE)[:3000] + b"\xff\xd9",
    ],
)
def test_other_kinds_are_left_to_libjpeg(native, content):
    assert decode_window(content(), slice(140, 150), slice(0, 4)) is None


def test_damaged_bytes_never_crash_it(native):
    rng = np.random.default_rng(0)
    files = [jpeg(NOISE[:40, :40], subsampling=n % 3, restart_marker_blocks=n // 3) for n in range(6)]
    outcomes = set()
    for number in range(1500):
        content = np.frombuffer(files[number % 6], np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.choice([0, 255, rng.integers(256)], 3)
        try:
            found = decode_window(content.tobytes(), slice(20, 40), slice(9, 33))
        except ValueError as error:
            assert "is not a window" in str(error)
        else:
            outcomes.add(None if found is None else found.shape)
    assert outcomes == {None, (20, 24, 3)}


@pytest.mark.parametrize("has_library", [True, False])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_reader_gives_the_same_pixels_with_and_without_it(orientation, has_library, request, monkeypatch):
    content = jpeg(NOISE[:147, :165], quality=90)
    Path("a.jpg").write_bytes(content)
    wholes = {factor: orient(libjpegs(content, factor), orientation) for factor in (1, 2, 4, 8)}
    if has_library:
        request.getfixturevalue("native")
        monkeypatch.setattr(simplejpeg, "decode_jpeg", None)
    else:
        monkeypatch.setattr(jpeg_window, "library", lambda: None)
    for seed, factor in enumerate([1, 2, 4, 8] * 3):
        window = transforms.random_window(*wholes[1].shape[:2], (0.2, 1), (0.5, 2), np.random.default_rng(seed))
        least = tuple((side.stop - side.start) // factor for side in window)
        found = partial.read_window("a.jpg", partial.seal("a.jpg", orientation), lambda *_, w=window: w, least)
        reduced = tuple(slice(side.start // factor, -(-side.stop // factor)) for side in window)
        np.testing.assert_array_equal(found, wholes[factor][reduced])


def test_a_failing_compiler_costs_only_time(native, tmp_path, monkeypatch, caplog):
    (tmp_path / "broken.cc").write_text("not C++")
    monkeypatch.setattr(jpeg_window, "JPEG_WINDOW", NativeLibrary("broken", tmp_path / "broken.cc"))
    with caplog.at_level(logging.WARNING):
        assert jpeg_window.library.__wrapped__() is None
    assert "JPEGs are read more slowly" in caplog.text
