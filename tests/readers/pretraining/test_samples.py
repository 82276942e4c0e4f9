"""Pairs, masks and their order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.hook import Hook
from readers.pretraining import PretrainingDataConfig
from readers.pretraining.masking import Masker
from readers.pretraining.order import Permuted
from readers.pretraining.passages import passages_of
from readers.pretraining.sentences import split_sentences
from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece
from tests.readers.pretraining.texts import (
    CLS,
    MASK,
    MAX_WORDS,
    SEP,
    VOCABULARY,
    document,
    read,
    samples,
    texts_of,
    write,
)

PIECES = wordpiece([*WORDPIECE_SPECIALS, "a", "##b"], True)
START, PIECE = 5, 6
seeds = st.integers(0, 2**32)


@pytest.mark.parametrize("rate", [0.15, 0.4])
def test_the_shares_of_chosen_masked_replaced_and_kept_tokens(rate):
    masker = Masker(VOCABULARY, PretrainingDataConfig(mask_rate=rate))
    rng = np.random.default_rng(0)
    ids = VOCABULARY.assemble([range(10, 58), range(100, 149)], 100).ids
    times = np.zeros(100)
    fates = np.zeros(3)
    for _ in range(1500):
        positions = masker.choose(ids, rng)
        hidden = masker.hide(ids, positions, rng)
        assert len(set(positions)) == 100 * rate
        assert np.array_equal(np.delete(hidden, positions), np.delete(ids, positions))
        times[positions] += 1
        masked, kept = (hidden[positions] == MASK).sum(), (hidden == ids)[positions].sum()
        fates += masked, len(positions) - masked - kept, kept
    assert fates / fates.sum() == pytest.approx([0.8, 0.1, 0.1], abs=0.01)
    assert np.flatnonzero(times == 0).tolist() == [0, 49, 99]
    assert times[times > 0] / 1500 == pytest.approx(rate * 100 / 97, abs=0.05)


@given(st.lists(st.lists(st.sampled_from([START, PIECE]), min_size=1, max_size=40), min_size=1, max_size=2), seeds)
def test_whole_words_are_chosen_whole_until_no_other_fits(texts, seed):
    ids = PIECES.assemble(texts, 128).ids
    chosen = set(Masker(PIECES, PretrainingDataConfig(whole_words=True)).choose(ids, np.random.default_rng(seed)))
    words = []
    for at, token in enumerate(ids):
        if token == START or (token == PIECE and ids[at - 1] in (CLS, SEP)):
            words.append({at})
        elif token == PIECE:
            words[-1].add(at)
    assert chosen and chosen == set().union(*(word for word in words if word & chosen))
    room = max(1, round(0.15 * len(ids))) - len(chosen)
    assert room >= 0 or len(chosen) == min(map(len, words))
    assert all(len(word) > room for word in words if not word & chosen)


def test_without_whole_words_a_word_is_masked_in_part():
    ids = PIECES.assemble([[START, *[PIECE] * 17]], 128).ids
    assert len(Masker(PIECES, PretrainingDataConfig()).choose(ids, np.random.default_rng(0))) == 3


@given(st.lists(st.integers(1, 60), min_size=1, max_size=20), st.integers(5, 40))
def test_passages_cover_a_document_and_keep_its_sentences(lengths, room):
    bounds = 7 + np.cumsum([0, *lengths])
    passages = list(passages_of(bounds, room))
    assert {at for own in passages for at in range(own[0], own[-1])} == set(range(7, bounds[-1]))
    assert set(bounds) <= {bound for own in passages for bound in own}
    assert all(np.diff(own).min() > 0 and np.diff(own).max() < room and own[-2] - own[0] < room for own in passages)
    assert all(len(own) > 2 for own in passages) or (len(lengths) == 1 and lengths[0] < room)


def test_half_of_the_second_texts_follow_and_the_others_are_from_another_document():
    write("a.txt", [document(number, (3, 6, 4, 5, 7, 2) * 4) for number in range(10)])
    found = samples(read(max_length=32, validate_on="none").splits["train"].dataset, 25)
    for sample in found:
        first, second = texts_of(sample)
        assert len(first) and len(second) and len(sample["ids"]) <= 32
        assert (np.diff(first) == 1).all() and (np.diff(second) == 1).all()
        assert sample["segments"].tolist() == [0] * (len(first) + 2) + [1] * (len(second) + 1)
        assert (first[0] // MAX_WORDS != second[0] // MAX_WORDS) == sample["is_random"]
        if not sample["is_random"]:
            assert second[0] > first[-1]
            assert second[0] == first[-1] + 1 or len(sample["ids"]) == 32
    assert np.mean([sample["is_random"] for sample in found]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("rate", [0.0, 0.5])
def test_some_inputs_are_short(rate):
    write("a.txt", [document(0, (1,) * 120)])
    dataset = (
        read(pairs=False, max_length=62, short_rate=rate, documents="files", validate_on="none").splits["train"].dataset
    )
    found = samples(dataset, 200)
    assert np.mean([len(sample["ids"]) < 62 for sample in found]) == pytest.approx(rate, abs=0.08 * bool(rate))
    assert not any(sample["segments"].any() for sample in found)


def test_training_draws_anew_and_an_evaluation_follows_the_split_seed_alone():
    write("train.txt", map(document, range(5)))
    write("val.txt", map(document, range(5, 10)))

    def drawn(split, seed, **settings):
        sample = read(**settings).splits[split].dataset.load(0, np.random.default_rng(seed))
        return sample["ids"].tolist()

    assert drawn("train", 0) == drawn("train", 0) != drawn("train", 1)
    assert drawn("val", 0) == drawn("val", 1) != drawn("val", 0, split_seed=1)


def test_a_hook_gets_the_texts_before_they_are_masked():
    write("a.txt", map(document, range(5)))
    dataset = read().splits["train"].dataset
    first, second = texts_of(samples(dataset.with_hook(Hook("tests.readers.pretraining.texts:reverse_first")))[0])
    assert (set(np.diff(first)), set(np.diff(second))) == ({-1}, {1})
    with pytest.raises(DataError, match="a wrong one in `first`; give ids from 0 to"):
        samples(dataset.with_hook(Hook("tests.readers.pretraining.texts:shift_ids")))


@given(st.integers(1, 300), st.integers(20, 70), st.booleans(), seeds)
def test_an_epoch_has_every_sample_once(size, batch_size, drop_last, seed):
    order = Permuted(size, batch_size, seed, drop_last)
    first, second = (np.concatenate([order.indices(epoch, step) for step in range(len(order))]) for epoch in (0, 1))
    assert len(set(first)) == len(first) == (size - size % batch_size if drop_last and size > batch_size else size)
    assert 0 <= first.min() <= first.max() < size
    assert size < 20 or not np.array_equal(first, second)


def test_a_batch_of_a_huge_corpus_comes_from_all_of_it():
    indices = Permuted(10**12, 4000, 0).indices(3, 10**6)
    assert np.bincount(indices // 10**11) == pytest.approx(400, rel=0.2)


@pytest.mark.parametrize(
    "marked",
    [
        'Dr. J. Smith paid $3.50, e.g. in Rome. |"Why?" he asked. |"No idea!" |It rained... |The end',
        "房间很小。|“服务好吗？”|还行!!|价格是3.5元.|好",
        "it 's fine . |so is this . ",
    ],
)
def test_where_sentences_end(marked):
    assert split_sentences(marked.replace("|", "")) == marked.split("|")


@given(st.text(st.sampled_from('aA .!?"。好'), min_size=1))
def test_splitting_loses_nothing(text):
    assert "".join(sentences := split_sentences(text)) == text and all(sentences)
