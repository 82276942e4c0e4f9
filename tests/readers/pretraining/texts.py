"""Text in which every token tells its document, its sentence and its place."""

from pathlib import Path

import numpy as np

from readers.pretraining import PretrainingDataConfig, read_training_data
from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece

DATA = Path("data")
NUM_DOCUMENTS, MAX_WORDS = 40, 120
FIRST_ID = len(WORDPIECE_SPECIALS)
WORDS = [f"d{document}w{place}" for document in range(NUM_DOCUMENTS) for place in range(MAX_WORDS)]
VOCABULARY = wordpiece([*WORDPIECE_SPECIALS, *WORDS, ".", "[", "]", "sep"], True)
PAD, UNKNOWN, CLS, SEP, MASK = range(FIRST_ID)


def document(number, lengths=(5,) * 8):
    ends = np.cumsum(lengths).tolist()
    return [
        " ".join(f"d{number}w{place}" for place in range(end - length, end))
        for length, end in zip(lengths, ends, strict=True)
    ]


def write(name, documents, between="\n\n", within="\n"):
    path = DATA / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(between.join(within.join(lines) for lines in documents) + "\n", encoding="utf-8")
    return path


def read(path=DATA, vocabulary=VOCABULARY, pairs=True, **settings):
    return read_training_data(path, PretrainingDataConfig(**settings), None, vocabulary, pairs)


def texts_of(sample):
    """The ids of each text, with nothing masked, counted from the first word's."""
    ids = sample["ids"].copy()
    ids[sample["positions"]] = sample["labels"]
    assert (ids[0], ids[-1]) == (CLS, SEP)
    return [part[1:] - FIRST_ID for part in np.split(ids[:-1], np.flatnonzero(ids[:-1] == SEP))]


def samples(dataset, epochs=1):
    rng = np.random.default_rng(0)
    return [dataset.load(index, rng) for _ in range(epochs) for index in range(len(dataset))]


def documents_in(split):
    return {int(text[0]) // MAX_WORDS for sample in samples(split.dataset) for text in texts_of(sample)}


def reverse_first(sample, rng):
    return {**sample, "first": sample["first"][::-1]}


def shift_ids(sample, rng):
    return {**sample, "first": sample["first"] + 10**6}
