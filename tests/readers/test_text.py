"""Bytes to text and lines, in every encoding that users bring."""

import codecs
import gzip
import json
import logging
import re
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.settings import DataConfig
from readers.text import decoding
from readers.text.json_files import load_json
from readers.text.lines import load_lines, read_lines
from readers.text.rows import split_rows

CHINESE = "猫 0\n小狗 1\n向日葵 2\n"
WESTERN = "café 0\nGröße 1\ncrème brûlée 2\n"
FILE = Path("file.txt")


def read(content, load=load_lines, **settings):
    FILE.write_bytes(content)
    reading = Reading(DataConfig(**settings))
    return load(FILE, reading), reading.notes


@pytest.mark.parametrize(
    "content",
    [
        CHINESE.encode(),
        CHINESE.encode("utf-8-sig"),
        CHINESE.encode("utf-16"),
        codecs.BOM_UTF16_BE + CHINESE.encode("utf-16-be"),
        CHINESE.encode("utf-16-le"),
        CHINESE.encode("utf-32"),
        CHINESE.replace("\n", "\r\n").encode(),
        CHINESE.replace("\n", "\r").encode(),
        CHINESE.rstrip().encode(),
    ],
)
def test_marks_and_line_ends_read_the_same(content):
    assert read(content) == (["猫 0", "小狗 1", "向日葵 2"], [])


@pytest.mark.parametrize(("content", "encoding"), [(CHINESE, "gb18030"), (WESTERN, "cp1252"), ("Größe\n", "cp1252")])
def test_a_legacy_encoding_is_used_with_a_warning_that_quotes_a_line(content, encoding):
    lines, (note,) = read(f"first\n{content}".encode(encoding))
    assert lines == ["first", *content.splitlines()]
    assert re.match(rf"Warning: file.txt .* {encoding}, which gives '{lines[1]}' on line 2; .*data.encoding", note)


@pytest.mark.parametrize(("text", "encoding"), [("ねこといぬ", "shift_jis"), ("кошка", "cp1251")])
def test_the_remedy_that_the_warning_names_mends_a_wrong_guess(text, encoding):
    content = f"ok\n{text}\n".encode(encoding)
    lines, (note,) = read(content)
    assert lines[1] != text and repr(lines[1]) in note and "set data.encoding" in note
    assert read(content, encoding=encoding) == (["ok", text], [])


def test_damaged_utf8_is_never_read_in_silence():
    content = "é 0\nü 1\n".encode() + b"x\xe9y\n"
    lines, (note,) = read(content)
    assert repr(lines[0]) in note
    with pytest.raises(DataError, match="line 3.*not utf-8"):
        read(content, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_beats_the_setting_which_may_be_meant_for_other_files(encoding):
    assert read(CHINESE.encode(encoding), encoding="gbk") == (CHINESE.splitlines(), [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@seed(0)
@given(st.lists(st.sampled_from(["中" * 8, "中" * 9, "的", "工", "说", "付", "😀", "x", "ü", "\n"]), max_size=12))
def test_marked_text_whose_bytes_look_like_ascii_is_read(encoding, parts):
    text = f"{''.join(parts)}说付"  # in UTF-16, 中 is two printable bytes; out of step, 付 is half of a pair
    FILE.write_bytes(f"\ufeff{text}".encode(encoding))
    assert decoding.read_text(FILE) == text


@pytest.mark.parametrize("name", ["向日葵", "向日葵與貓"])  # the second byte of the last character is ASCII
def test_one_name_late_in_a_large_file_of_short_lines_is_enough(name, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 50_000)
    content = "a 0\n" * 40_000 + f"{name}_with_a_long_ascii_tail 1\n"
    lines, (note,) = read(content.encode("gbk"), lambda *given: list(read_lines(*given, Findings())))
    assert lines == content.splitlines()
    assert f"'{name}_with" in note and "line 40001" in note


@pytest.mark.parametrize("line", ["images/{number:06d}.jpg {name}", "{number},{name}", "{name}/{name}{number}.jpg"])
@pytest.mark.parametrize("names", [("猫", "狗"), ("正常", "异常"), ("游泳", "跑步"), ("安全帽",)], ids="-".join)
def test_a_long_list_that_repeats_one_or_two_chinese_names_is_read(names, line):
    lines = [line.format(number=number, name=name) for name in names for number in range(500)]
    assert read("\n".join(lines).encode("gbk"))[0] == lines


def test_a_sorted_list_whose_first_name_is_also_valid_utf8_is_read():
    lines = ["猫 0"] * 40_000 + ["狗 1"]
    assert read("\n".join(lines).encode("gbk"))[0] == lines


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@seed(0)
@given(chunk_bytes=st.integers(4, 40))
def test_a_character_may_lie_across_two_chunks(encoding, chunk_bytes):
    text = f"a 向日葵與貓{' x' * 30}\n向日葵 😀\n向日葵與貓{' y' * 30}\n"
    FILE.write_bytes(text.encode(encoding))
    with mock.patch.object(decoding, "CHUNK_BYTES", chunk_bytes):
        assert decoding.read_text(FILE) == text


def test_a_config_in_a_guessed_encoding_is_logged(caplog):
    FILE.write_bytes("path: 向日葵照片\n".encode("gbk"))
    with caplog.at_level(logging.WARNING):
        assert decoding.read_text(FILE) == "path: 向日葵照片\n"
    assert "'path: 向日葵照片' on line 1; if that is wrong, save it as UTF-8." in caplog.text


WORDS = {
    "chinese": ["向日葵", "玫瑰", "小狗", "汽车", "行人", "自行车", "建筑物", "天空", "道路", "蒲公英", "跳水", "篮球"],
    "western": ["café", "Größe", "crème brûlée", "niño", "façade", "Mädchen", "forêt", "árbol", "Straße", "São Paulo"],
}
SPELLINGS = [("chinese", "gbk"), ("western", "cp1252")]
SPELLINGS += [(language, encoding) for language in WORDS for encoding in ("utf-8", "utf-16")]


@pytest.mark.parametrize(("language", "encoding"), SPELLINGS)
@seed(0)
@given(data=st.data())
def test_generated_lists_tables_and_json_come_back_as_written(language, encoding, data):
    names = data.draw(st.lists(st.sampled_from(WORDS[language]), min_size=1, max_size=8, unique=True))
    rows = [[f"images/{name}/{number:06d}.jpg", name] for number, name in enumerate(names)]
    separator = data.draw(st.sampled_from("\t,;|"))
    lines, notes = read("\r\n".join(map(separator.join, rows)).encode(encoding))
    assert [row.fields for row in split_rows(lines)] == rows
    assert len(notes) == (not encoding.startswith("utf"))
    assert read("\n".join(names).encode(encoding))[0] == names
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(data.draw(st.integers(0, 300)))]
    document = {"images": images, "categories": [{"name": name} for name in names]}
    written = json.dumps(document, ensure_ascii=False, indent=data.draw(st.sampled_from([None, 1])))
    assert read(written.encode(encoding), load_json)[0] == document


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"ok\na\x81 b\x8d \n", "line 2.*data.encoding"),
        (CHINESE.encode()[:-4], "line 3.*cut off"),
        ("a 0\n".encode("utf-16-le"), "NUL"),
        (b"a long line of plain text\n" * 3 + b"\0" * 64, "line 4.*NUL"),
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


def bytes_read():
    return psutil.Process().io_counters().read_chars


def load_streamed(path, reading):
    return list(read_lines(path, reading, Findings()))


@pytest.mark.skipif(sys.platform != "linux", reason="counts the bytes that the process reads")
@pytest.mark.parametrize("load", [load_lines, load_streamed])
@pytest.mark.parametrize(("start", "line"), [("", 1), ("a 0\n", 2), ("a 0\r", 2), (CHINESE, 4)])
def test_a_long_line_is_refused_without_reading_it_to_its_end(load, start, line):
    read(CHINESE.encode())  # chardet reads its own files on first use
    before = bytes_read()
    with pytest.raises(DataError, match=f"line {line}.*max_line_bytes"):
        read(start.encode() + b"x" * (32 << 20), load)
    assert bytes_read() - before < 16 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="counts the bytes that the process reads")
def test_a_file_is_not_searched_for_an_encoding_that_is_declared():
    read(CHINESE.encode())
    FILE.write_bytes(b"a 0\n" * (8 << 20))
    before = bytes_read()
    assert next(read_lines(FILE, Reading(DataConfig(encoding="gbk")), Findings())) == "a 0"
    assert bytes_read() - before < 16 << 20


def test_an_encoding_is_found_behind_a_long_line_that_is_allowed():
    long = "x" * (4 << 20)
    lines, _ = read(f"{long}\n{CHINESE}".encode("gbk"), max_line_bytes=len(long))
    assert lines == [long, *CHINESE.splitlines()]
    document = {"images": long, "categories": CHINESE}
    assert read(json.dumps(document, ensure_ascii=False).encode("gbk"), load_json)[0] == document


LINES = st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\n\r\0\ufeff")), max_size=5)


@given(LINES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_only_a_newline_ends_a_line(lines, encoding, end):
    lines = ["first", *lines, "last"]
    assert read(end.join(lines).encode(encoding)) == (lines, [])
