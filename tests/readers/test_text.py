import codecs
import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.text.decoding import read_text

CHINESE = "猫 0\n小狗 1\n向日葵 2\n"
WESTERN = "café 0\nGröße 1\ncrème brûlée 2\n"


def read(content, *arguments, **options):
    Path("file.txt").write_bytes(content)
    return read_text(Path("file.txt"), *arguments, **options)


@pytest.mark.parametrize(
    "content",
    [
        CHINESE.encode(),
        CHINESE.encode("utf-8-sig"),
        CHINESE.encode("utf-16"),
        codecs.BOM_UTF16_BE + CHINESE.encode("utf-16-be"),
        CHINESE.encode("utf-32"),
        CHINESE.replace("\n", "\r\n").encode(),
        CHINESE.replace("\n", "\r").encode(),
        CHINESE.rstrip().encode(),
    ],
)
def test_marks_and_line_ends_read_the_same(content):
    text = read(content)
    assert text.lines() == ["猫 0", "小狗 1", "向日葵 2"]
    assert text.guessed_encoding is None


@pytest.mark.parametrize(("content", "encoding"), [(CHINESE, "gb18030"), (WESTERN, "cp1252"), ("Größe\n", "cp1252")])
def test_a_legacy_encoding_that_clearly_fits_is_used_and_reported(content, encoding):
    text = read(content.encode(encoding))
    assert (text.content, text.guessed_encoding) == (content, encoding)


def test_a_declared_encoding_is_used():
    assert read("ねこ\n".encode("shift_jis"), "shift_jis").lines() == ["ねこ"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"ok\n" + "ねこといぬ\n".encode("shift_jis"), "line 2.*data.encoding"),
        ("é 0\nü 1\n".encode() + b"x\xe9y\n", "line 3.*not UTF-8"),
        (CHINESE.encode()[:-4], "line 3.*cut off"),
        ("a 0\n".encode("utf-16-le"), "NUL"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04....", "zip archive"),
        (gzip.compress(b"a 0\n"), "gzip"),
        (b"a\nb\n" + b"x" * (2**20 + 1), "line 3.*max_line_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_text_is_refused_with_its_place(content, message):
    with pytest.raises(DataError, match=f"file.txt.*{message}"):
        read(content)


LINES = st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\n\r\0")), max_size=5)


@given(LINES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_only_a_newline_ends_a_line(lines, encoding, end):
    lines = ["first", *lines, "last"]
    assert read(end.join(lines).encode(encoding)).lines() == lines
