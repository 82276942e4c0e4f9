"""The `data` keys of the language model and of translation."""

import numpy as np
import pytest

from readers.errors import DataError
from tests.readers.translation.corpora import ENGLISH, GERMAN, VALIDATION, texts, write
from tests.settings.probes import draws, read, sizes
from zoo.config import load_config
from zoo.families import task_type


def read_words(files, *settings):
    return read("lstm_ptb", write(files), *(f"data.{setting}" for setting in settings))


def words(data, split):
    dataset = data.splits[split].dataset
    samples = [dataset.load(index, None) for index in range(len(dataset))]
    tokens = [data.description.vocabulary[token] for one in samples for token in one["targets"][one["mask"] > 0]]
    return " ".join(tokens)


def read_test_split(config, data, *settings):
    experiment = load_config(config, list(settings), demo=True)
    return task_type(experiment.task)(experiment, data.description).read_split(write({}), "test", None)


def test_the_language_models_files_are_taken_by_name():
    usual = {f"{split}.txt": ["a a a a"] for split in ("train", "valid", "test")}
    files = {**usual, "first": ["a b c", "c b a"], "second": ["b b"], "third": ["c c"]}
    data = read_words(files, "train_file=first", "val_file=second")
    assert words(data, "train") == "a b c <eos> c b a <eos>"
    assert words(data, "val") == "b b <eos>"
    assert words(read_test_split("lstm_ptb", data, "data.test_file=third"), "test") == "c c <eos>"


def test_the_end_of_the_text_is_held_out():
    data = read_words({"train.txt": ["a b a"] * 7 + ["b b b"] * 3}, "val_fraction=0.3")
    assert words(data, "val") == " ".join(["b b b <eos>"] * 3)


def test_a_sample_is_one_window():
    (sample,) = draws(read_words({"train.txt": ["a b a"] * 20}, "window=3"), 1)
    assert sample["tokens"].shape == (3,)


COUNTED = {"train.txt": ["a a a a b b b c c d"], "valid.txt": ["a a a d"]}


@pytest.mark.parametrize(
    ("setting", "known"), [("min_count=1", "abcd"), ("min_count=3", "ab"), ("max_vocabulary=4", "ab")]
)
def test_the_vocabulary_has_the_commonest_words(setting, known):
    assert set(read_words(COUNTED, setting).description.vocabulary) == {*known, "<unk>", "<eos>"}


def test_a_vocabulary_is_taken_from_the_file_named():
    tokens = ["<unk>", "<eos>", "d", "z", "b", "a"]
    assert list(read_words({**COUNTED, "known": tokens}, "vocabulary=known").description.vocabulary) == tokens


def test_a_text_with_more_unknown_words_than_allowed_is_refused():
    assert words(read_words(COUNTED, "max_unknown=0.3"), "val") == "a a a <unk> <eos>"
    with pytest.raises(DataError, match="data.max_unknown"):
        read_words(COUNTED, "max_unknown=0.15")


def test_the_encoding_that_is_set_is_used():
    folder = write({"train.txt": ["да нет да нет"], "valid.txt": ["нет да"]}, encoding="koi8-r")
    assert words(read("lstm_ptb", folder, "data.encoding=koi8-r"), "val") == "нет да <eos>"


TRAINING = {"train.en": ENGLISH, "train.de": GERMAN}


def read_pairs(files, *settings):
    settings = ["source=en", "target=de", "vocabulary_size=100", "max_length=50", *settings]
    return read("transformer_base", write(files), *(f"data.{setting}" for setting in settings))


def test_translations_files_are_taken_by_name():
    named = {"second.en": ENGLISH[:1], "second.de": GERMAN[:1], "third.en": ENGLISH[3:], "third.de": GERMAN[3:]}
    usual = {**VALIDATION, "test.en": ENGLISH, "test.de": GERMAN}
    data = read_pairs({**TRAINING, **usual, **named}, "train_file=train", "val_file=second")
    assert texts(data, "val") == [(ENGLISH[0], GERMAN[0])]
    assert texts(read_test_split("transformer_base", data, "data.test_file=third"), "test") == [(ENGLISH[3], GERMAN[3])]


def test_a_share_of_the_pairs_is_held_out():
    files = {"train.en": [f"dog {n:b}" for n in range(20)], "train.de": [f"Hund {n:b}" for n in range(20)]}
    assert sizes(read_pairs(files, "val_fraction=0.3")) == {"train": 14, "val": 6}


@pytest.mark.parametrize(("quoted", "source"), [(True, "A dog."), (False, '"A dog."')])
def test_quotes_are_taken_off_only_if_fields_are_quoted(quoted, source):
    files = {"train.tsv": ['"A dog."\tEin Hund.', "A god.\tEin Hund da."], "val.tsv": ["A dog\tEin Hund"]}
    assert texts(read_pairs(files, f"quoted={quoted}", "header=false"))[0] == (source, "Ein Hund.")


@pytest.mark.parametrize("size", [45, 55])
def test_a_learned_vocabulary_has_its_size(size):
    assert read_pairs({**TRAINING, **VALIDATION}, f"vocabulary_size={size}").description.vocabulary_size == size


def test_a_vocabulary_is_learned_from_no_more_pairs_than_set():
    """Each pair has a letter of its own."""

    def num_known(*settings):
        tokenizer = read_pairs(files, "max_unknown=1", *settings).description.tokenizer()
        return sum(tokenizer.decode(tokenizer.encode([letter])[0]) == letter for letter in "abcdefghij")

    lines = [letter * 3 for letter in "abcdefghij"]
    files = {"train.en": lines, "train.de": lines, "val.en": ["a"], "val.de": ["a"]}
    assert (num_known(), num_known("vocabulary_pairs=4")) == (10, 4)


def test_a_side_with_more_unknown_tokens_than_allowed_is_refused():
    files = {"train.en": ["a b", "b a"], "train.de": ["c d", "d c"], "val.en": ["a b a b x"], "val.de": ["c d"]}
    assert sizes(read_pairs(files, "tokenizer=ready", "max_unknown=0.22")) == {"train": 2, "val": 1}
    with pytest.raises(DataError, match="data.max_unknown"):
        read_pairs(files, "tokenizer=ready", "max_unknown=0.1")


def test_a_batch_joins_buckets_of_no_more_than_their_size():
    lines = [" ".join("a" * (1 + number % 7)) for number in range(60)]
    data = read_pairs({"train.en": lines, "train.de": lines, "val.en": ["a"], "val.de": ["a"]}, "tokenizer=ready")
    config = load_config("transformer_base", ["data.max_length=8", "data.bucket_size=16", "train.batch_size=64"])
    task = task_type(config.task)(config, data.description)
    dataset = data.splits["train"].dataset
    rows = task.order(dataset, training=True).indices(0, 0)
    batch = dataset.collate([dataset.load(int(row), np.random.default_rng(0)) for row in rows])
    buckets = [batch["target"][group] for group in task.groups(batch)]
    assert len(buckets) >= 64 // 16
    assert max(len(bucket) * np.count_nonzero(bucket, axis=1).max() for bucket in buckets) <= 16
