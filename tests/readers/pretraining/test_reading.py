"""Files, documents, splits and the checks of plain text."""

import gzip
import pickle
import re
from pathlib import Path

import pytest

from readers.errors import DataError
from readers.pretraining import PretrainingDataConfig, corpus, read_split
from readers.pretraining import read as reading
from readers.pretraining.tokens import SAME_DOCUMENT, SAME_SENTENCE
from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece
from tests.readers.account.checking import check, put, said
from tests.readers.pretraining.texts import DATA, document, documents_in, read, samples, texts_of, write

PARAGRAPHS = [[f"{line}." for line in document(number, (3, 3, 3))] for number in range(4)]


def counts(data, split="train"):
    return tuple(data.splits[split].details[key] for key in ("documents", "sentences"))


@pytest.mark.parametrize(
    ("between", "within", "settings", "expected"),
    [
        ("\n\n", "\n", {}, (4, 12)),
        ("\r\n \r\n\r\n", "\r\n", {}, (4, 12)),
        ("\n", " ", {}, (4, 12)),
        ("\n\n", " ", {}, (4, 12)),
        ("\n", "\n", {}, (1, 12)),
        ("\n\n", "\n", {"documents": "files"}, (1, 12)),
        ("\n\n", "\n", {"documents": "lines"}, (12, 12)),
        ("\n", " ", {"documents": "blank_lines"}, (1, 12)),
        ("\n\n", " ", {"split_sentences": False}, (4, 4)),
    ],
)
def test_documents_and_sentences_are_found_or_set(between, within, settings, expected):
    write("a.txt", PARAGRAPHS, between, within)
    data = read(validate_on="none", **settings)
    assert counts(data) == expected
    assert any("is one document" in note and "Warning" in note for note in data.detected) == (expected[0] == 1)
    assert any("always random" in note for note in data.detected) == (expected[0] == expected[1])


def test_sentences_without_blank_lines_are_read_in_blocks():
    write("a.txt", [document(0, (1,) * 120)])
    assert counts(read(validate_on="none")) == (3, 120)


def test_chinese_paragraphs_in_gb18030_with_a_learned_vocabulary():
    DATA.mkdir()
    lines = [f"这家酒店的房间很{word}。服务员态度不错！下次还会再来。" for word in "大小好差新旧"]
    (DATA / "评论.txt").write_bytes("\n".join(lines).encode("gb18030"))
    for data in (read(vocabulary=100), read(vocabulary=100)):  # the second is from the cache
        assert (counts(data), counts(data, "val")) == ((4, 12), (2, 6))
        assert data.splits["train"].details["tokens"] == 4 * len(lines[0])
        assert any("read as gb18030" in note for note in data.detected)
    assert len(set("大小好差新旧") & set(data.description.subwords.tokens)) == 4  # none is from validation


def test_a_folder_is_read_whole_and_the_rest_is_accounted_for():
    for number, name in enumerate(["books/a.txt", "AA/wiki_00", "dev/b.txt", "c.test.txt", "README.txt", "x.csv"]):
        write(name, [document(2 * number), document(2 * number + 1)])
    (DATA / "more.txt.gz").write_bytes(gzip.compress("\n".join(document(20)).encode()))
    (DATA / "empty.txt").touch()
    data = read()
    assert (documents_in(data.splits["train"]), documents_in(data.splits["val"])) == ({0, 1, 2, 3, 20}, {4, 5})
    assert sorted(data.account["unread_files"]) == ["README.txt", "empty.txt", "x.csv"]
    assert data.account["unused_splits"]["test"]["documents"] == 2
    assert documents_in(read(validate_on="test").splits["val"]) == {6, 7}


def test_files_are_named_by_path_folder_or_pattern():
    for number, name in enumerate(["p1.md", "p2.md", "p3.md", "other.txt", "more/a.txt"]):
        write(name, [document(number)])
    data = read(train_files="p*.md", val_files=["p3.md"], test_files="more")
    assert (documents_in(data.splits["train"]), documents_in(data.splits["val"])) == ({0, 1}, {2})
    assert (data.account["unread_files"], list(data.account["unused_splits"])) == (["other.txt"], ["test"])


def test_whole_documents_are_held_out_with_their_copies_and_found_again(monkeypatch):
    monkeypatch.setattr(corpus, "_ROWS_AT_ONCE", 7)
    path = write("a.txt", [*map(document, range(30)), *([line.upper() for line in document(n)] for n in range(30))])
    data = read(path, val_fraction=0.2)
    train, val = (documents_in(data.splits[name]) for name in ("train", "val"))
    assert (train | val, train & val, data.splits["val"].findings.warnings) == (set(range(30)), set(), {})
    assert len(val) in (5, 6)
    assert documents_in(read(path, val_fraction=0.2, split_seed=1).splits["val"]) != val
    config = PretrainingDataConfig(val_fraction=0.2)
    moved = path.rename("b.txt")
    for name in ("train", "val"):
        assert (
            read_split(moved, name, data.description, config).splits[name].fingerprint == data.splits[name].fingerprint
        )
    with pytest.raises(DataError, match="has no split 'test'"):
        read_split(moved, "test", data.description, config)
    other = write("new.txt", map(document, range(30, 34)))
    assert counts(read_split(other, "val", data.description, config), "val") == (4, 32)


def test_a_folder_of_blank_files_is_told_to_have_no_text():
    write("train.txt", [])
    with pytest.raises(DataError, match="holds train.txt, but no text; .* not empty"):
        read()


def test_text_that_a_model_has_learned_is_not_scored_as_validation():
    path = write("a.txt", map(document, range(3)))
    with pytest.raises(DataError, match="has no split 'val'"):
        read_split(path, "val", read(validate_on="none").description, PretrainingDataConfig())


@pytest.mark.parametrize("checked_chars", [1 << 26, 5000])
def test_overlap_with_training_is_found_also_from_a_sample_of_it(checked_chars, monkeypatch):
    monkeypatch.setattr(reading, "_CHECKED_CHARS", checked_chars)
    documents = [document(number, (12,) * 4) for number in range(40)]
    write("train.txt", documents[:30])
    write("val.txt", documents[20:])
    write("test.txt", [lines[1:] for lines in documents[:10]])
    data = read()
    found = data.splits["val"].findings.warnings[SAME_DOCUMENT]
    if data.description.key_stride == 1:
        assert (found.count, found.examples[:2]) == (10, ["val.txt line 1", "val.txt line 6"])
    else:
        assert 0 < found.count < 10 and checked_chars == 5000
    assert list(data.account["unused_splits"]["test"]["warnings"]) == [SAME_SENTENCE]


def test_a_special_token_in_the_text_is_plain_text():
    write("a.txt", [["d0w0 [SEP] d0w1"]])
    (sample,) = samples(read(pairs=False, validate_on="none").splits["train"].dataset)
    assert [len(text) for text in texts_of(sample)] == [5]


def test_text_is_tokenised_once_until_it_changes(monkeypatch):
    write("a.txt", map(document, range(10)))
    before = read(validate_on="none").splits["train"]
    with monkeypatch.context() as patch:
        patch.setattr(corpus, "document_lines", None)
        shorter = read(validate_on="none", max_length=16).splits["train"]
    assert shorter.fingerprint == before.fingerprint and len(shorter.dataset) > len(before.dataset)
    assert len(samples(pickle.loads(pickle.dumps(shorter.dataset)))) == len(shorter.dataset)
    write("a.txt", map(document, range(1, 11)))
    assert read(validate_on="none").splits["train"].fingerprint != before.fingerprint


def test_a_worker_is_sent_none_of_the_text():
    sizes = []
    for count in (2, 40):
        write("a.txt", map(document, range(count)))
        sizes.append(len(pickle.dumps(read(validate_on="none").splits["train"].dataset)))
    assert sizes[1] - sizes[0] < 10


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"a.jsonl": '{"text": "d0w0"}'}, {}, "holds JSON Lines"),
        ({"a.tsv": "d0w0\t1"}, {"train_files": "a.tsv"}, "a.tsv: is a table or JSON"),
        ({"a.txt": "d0w0"}, {"val_files": "b*"}, "no such text file; correct data.val_files"),
        ({"val.txt": "d0w0"}, {}, "has text only for val"),
        ({"a.txt": "d0w0\n\nd0w0"}, {}, "is one document, or copies of one"),
        ({"a.txt": "d0w0"}, {"validate_on": "test"}, "has no test split"),
        ({"a.txt": "\x07\x08"}, {"validate_on": "none"}, "has only control characters"),
        ({"a.txt": "d0w0\n\nd1w0 что это"}, {"validate_on": "none"}, r"50.0% of the tokens .* a.txt line 3"),
        ({"a.txt": "d0w0\n\nd1w0"}, {"vocabulary": wordpiece(WORDPIECE_SPECIALS[:4], True)}, r"has no \[MASK\]"),
    ],
)
def test_bad_text_is_refused_with_its_cause(files, settings, message):
    for name, text in files.items():
        write(name, [[text]])
    with pytest.raises(DataError, match=message):
        read(Path("data"), **settings)


def test_the_limit_of_unknown_tokens_can_be_raised():
    write("a.txt", [["d0w0", "d1w0 что это"]])
    assert read(validate_on="none", max_unknown=0.6).splits["train"].details["unknown_rate"] == 0.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("lengths", "most"), [((2, 2, 2, 200), 0.05), ((50, 50, 50, 50), 0.26)])
def test_a_long_document_does_not_become_most_of_validation(lengths, most, seed):
    for number, length in enumerate(lengths):
        put(f"notes_{number}.txt", [f"The owl {number} sleeps {at % 10}." for at in range(length)])
    put("blank.txt", [""])
    put("index", b"\x80\0\1")
    report = check("bert_pretrain", "data.documents=files", f"data.split_seed={seed}", "data.max_unknown=1")
    train, val = (split["tokens"] for split in report["splits"].values())
    stated = float(re.search(r"([0-9.]+)% of the text", said(report))[1])
    assert 0 < val / (train + val) < most and stated == pytest.approx(100 * val / (train + val), abs=1)
    assert report["account"]["unread_files"] == ["blank.txt", "index"]


def test_a_title_does_not_make_the_rest_one_document():
    put("text.txt", ["Owls", "", *(f"The owl {at} sleeps all day. It eats at night." for at in range(100))])
    assert sum(split["documents"] for split in check("bert_pretrain")["splits"].values()) == 101
