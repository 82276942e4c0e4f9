"""A language model's text: lines, layouts, vocabularies and streams."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.corpus.read import read_split, read_training_data
from readers.corpus.settings import StreamDataConfig
from readers.corpus.streams import Streams, TokenWindows
from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.text import decoding, lines

TEXT = "我们 今天 学习 the cat\nthe dog 今天 学习 我们\n" * 3
WORDS = ["the", "今天", "学习", "我们", "cat", "dog"]


def write(**files):
    Path("text").mkdir(exist_ok=True)
    for name, content in files.items():
        Path("text", name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path("text")


def read(path, **settings):
    return read_training_data(path, StreamDataConfig(window=4, **settings))


def words_of(data, split):
    dataset = data.splits[split].dataset
    samples = [dataset.load(index, None) for index in range(len(dataset))]
    return [data.description.vocabulary[i] for s in samples for i in s["targets"][s["mask"] > 0]]


@pytest.mark.parametrize(
    "raw",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("gbk"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.strip().encode(),
        f"\n{TEXT}\n\n".replace(" ", " \t").encode(),
    ],
)
def test_every_spelling_of_a_file_gives_the_same_tokens(raw):
    data = read(write(ptb_train_txt=raw, ptb_valid_txt="the cow\n"))
    assert words_of(data, "train") == TEXT.replace("\n", " <eos> ").split()
    assert words_of(data, "val") == ["the", "<unk>", "<eos>"]
    assert data.description.vocabulary == ("<unk>", "<eos>", *WORDS)
    assert data.splits["val"].details["unknown_rate"] == 0.5


@pytest.mark.parametrize("separator", ["\r", "\u2028", "\x85"])
def test_a_separator_inside_a_sentence_becomes_a_space(separator):
    data = read(write(train_txt=f"a{separator}b\nb a\n", valid_txt="a\n"))
    assert words_of(data, "train") == ["a", "b", "<eos>", "b", "a", "<eos>"]
    assert [tally.count for tally in data.splits["train"].findings.repaired.values()] == [1]


@given(st.lists(st.text("ab é中😀", max_size=6), min_size=1, max_size=6), st.integers(4, 9))
def test_lines_do_not_depend_on_where_the_chunks_end(tmp_path_factory, texts, size):
    path, texts = tmp_path_factory.getbasetemp() / "chunks.txt", [*texts, "end"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "CHUNK_BYTES", size)
        for encoding in ("utf-8", "utf-16"):
            path.write_bytes("\r\n".join(texts).encode(encoding))
            assert list(lines.read_lines(path, Reading(StreamDataConfig()), Findings())) == texts


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"train_txt": " \n"}, {}, "train.txt: the file is empty"),
        ({"train_txt": "<!DOCTYPE html>"}, {}, "a web page"),
        ({"train_txt": "é a\né b\nc ".encode() + b"\xff\xfe d\n"}, {"encoding": "utf-8"}, "line 3.*data.encoding"),
        ({"train_txt": "a\n" + "b " * 30}, {"max_line_bytes": 40}, "line 2.*data.max_line_bytes"),
        ({"a_txt": TEXT, "b_txt": TEXT}, {}, "holds a.txt, b.txt.*data.train_file"),
        ({"a_train_txt": TEXT, "b_train_txt": TEXT}, {}, "could each be.*data.train_file"),
        ({"train_txt": "".join(f"今天是第{n}个晴朗的日子\n" for n in range(30))}, {}, "100.0%.*data.unit=characters"),
        ({"train_txt": TEXT, "vocab_txt": "<unk>\n<eos>\ncat\n"}, {}, "not in the vocabulary of 3"),
        ({"train_txt": TEXT, "vocab_txt": "<unk>\n<eos>\na\na\n"}, {}, "line 4: 'a' is repeated from line 3"),
        ({"train_txt": TEXT, "vocab_txt": "<unk>\nthe\n"}, {}, "no end token"),
        ({"train_txt": TEXT, "vocab_json": '{"<unk>": 0, "<eos>": 1, "a": 7}'}, {}, "id 7 of 'a' is out of range"),
    ],
)
def test_bad_text_is_refused_with_its_place_and_remedy(files, settings, message):
    with pytest.raises(DataError, match=message):
        read(write(**files), **settings)


@pytest.mark.parametrize("form", ["plain", "ids", "counts", "json"])
def test_a_vocabulary_file_sets_the_ids_and_must_stay_the_same(form):
    def spelt(tokens):
        if form == "json":
            return {"vocab_json": json.dumps({token: at for at, token in enumerate(tokens)})}
        ends = {"plain": lambda at: "", "ids": lambda at: f"\t{at}", "counts": lambda at: f" {90 - 7 * at}"}
        return {"vocab_txt": "".join(f"{token}{ends[form](at)}\n" for at, token in enumerate(tokens))}

    tokens = [*WORDS[::-1], "</s>", "<UNK>"]
    data = read(write(train_txt=TEXT, valid_txt="cat bird\n", **spelt(tokens)))
    assert list(data.description.vocabulary) == tokens
    assert words_of(data, "val") == ["cat", "<UNK>", "</s>"]
    with pytest.raises(DataError, match="id 0 is '<UNK>' here but 'dog' in the checkpoint's"):
        read_split(write(**spelt(tokens[::-1])), "val", data.description, StreamDataConfig())


def test_one_file_holds_out_its_end_which_the_vocabulary_never_sees():
    path = write(book_txt="ab ba\n" * 18 + "abz\n" * 3) / "book.txt"
    data, config = read(path, unit="characters"), StreamDataConfig(window=4)
    assert data.description.vocabulary == ("<unk>", "<eos>", "a", "b", " ")
    assert words_of(data, "val") == ["a", "b", "<unk>", "<eos>"] * 3
    assert words_of(read_split(path, "val", data.description, config), "val") == words_of(data, "val")
    other = write(other_txt="ba\n") / "other.txt"
    assert words_of(read_split(other, "val", data.description, config), "val") == ["b", "a", "<eos>"]
    with pytest.raises(DataError, match="no file for the split test"):
        read_split(path, "test", data.description, config)


@given(st.integers(1, 200), st.integers(1, 7), st.integers(1, 9), st.booleans())
def test_each_row_continues_itself_and_evaluation_scores_every_token_once(count, window, rows, training):
    windows = TokenWindows(np.arange(1, count + 1), window, 0)
    order, streams = Streams(len(windows), rows, training), {}
    for step in range(len(order)):
        for row, index in enumerate(order.indices(3, step)):
            sample = windows.load(index, None)
            kept = sample["mask"] > 0
            assert (sample["tokens"][kept] + 1 == sample["targets"][kept]).all()
            streams.setdefault(row, []).extend(sample["targets"][kept])
    seen = [token for stream in streams.values() for token in stream]
    assert seen == list(range(1, len(seen) + 1))
    assert count - len(seen) < (rows * window if training else 1)


def test_a_table_given_as_text_is_pointed_out(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "the cat sat"}\n' * 50)
    assert "read as plain text" in "".join(read_training_data(tmp_path / "a.jsonl", StreamDataConfig()).lines())
