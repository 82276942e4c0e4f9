import io
import pickle
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from readers.cache import cache_folder
from readers.errors import DataError
from readers.loader import Loader
from readers.translation import read_split
from readers.translation.buckets import Buckets
from readers.translation.inputs import Sources
from readers.translation.tokenizers import END, PAD, UNKNOWN, ReadyTokens, SentencePieces
from tests.readers.translation.corpora import ENGLISH, GERMAN, PAIRS, counts, parallel, read, settings, texts, write

TOKENS = ["<s>", "<e>", "<unk>", "a", "bi@@", "ke", "ein", "Fahr@@", "rad"]
READY = {
    f"{split}.{side}": [text]
    for split in ("train", "val")
    for side, text in (("en", "a bi@@ ke"), ("de", "ein Fahr@@ rad"))
}


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-8-sig"}, {"encoding": "utf-16"}, {"encoding": "cp1252"}, {"end": " \r\n"}]
)
def test_encodings_and_line_ends_read_the_same(options):
    plain, other = read(parallel()), read(parallel(folder="other", **options))
    assert texts(plain) == PAIRS
    assert (other.description, other.splits["train"].fingerprint) == (
        plain.description,
        plain.splits["train"].fingerprint,
    )


def test_separators_empty_sides_and_blank_lines_keep_the_alignment():
    english = ["A\u2028dog\rruns.", "", ENGLISH[1], "lost", "", *ENGLISH[2:], "", ""]
    german = [unicodedata.normalize("NFD", GERMAN[0]), "verloren", GERMAN[1].replace(" ", "\t"), " ", "", *GERMAN[2:]]
    for data in (read(parallel(english, german)), read("data")):  # the second comes from the cache
        assert texts(data) == PAIRS
        assert counts(data, "repaired") == {"line separator inside a line became a space": 1}
        assert counts(data, "examples")["one side of the pair is empty"] == ["train.en line 2", "train.de line 4"]
        assert data.splits["train"].dataset.name(2) == "train.en line 6"
    with pytest.raises(DataError, match="data.strict allows no skipped data"):
        read("data", strict=True)


@pytest.mark.parametrize(("english", "german"), [(3, 4), (4, 2)])
def test_files_of_different_lengths_are_refused_with_both_counts(english, german):
    with pytest.raises(DataError, match=f"train.en has {english} lines, but train.de has {german};"):
        read(parallel(ENGLISH[:english], GERMAN[:german]))


def test_a_long_sentence_is_skipped_or_cut_but_a_reference_stays_whole():
    sides = {"en": ["a b c", "a b c d", "a"], "de": ["x y z", "x", "x y z w"]}
    path = write({f"{split}.{side}": lines for split in ("train", "val") for side, lines in sides.items()})
    skipped, cut = (read(path, tokenizer="ready", max_length=4, cut_long=cut_long) for cut_long in (False, True))
    assert (texts(skipped), list(counts(skipped, "skipped").values())) == ([("a b c", "x y z")], [2])
    assert texts(cut) == [("a b c", "x y z"), ("a b c", "x"), ("a", "x y z")]
    assert (counts(cut, "repaired"), cut.description.longest) == ({"sentence cut to data.max_length": 2}, 4)
    assert texts(skipped, "val") == [("a b c", "x y z"), ("a b c", "x"), ("a", "x y z w")]
    assert counts(skipped, "repaired", "val") == {"source cut to data.max_length": 1}
    assert counts(skipped, "warnings", "val") == {"also in training, which inflates the score": 1}


@pytest.mark.parametrize("tokens", [TOKENS, ["<unk>", "<s>", "</s>", *TOKENS[3:]], None])
def test_ready_text_keeps_its_pieces_and_is_joined_again(tokens):
    data = read(write({**READY, **({"vocab_all.bpe.32000": tokens} if tokens else {})}))
    assert texts(data) == texts(data, "val") == [("a bike", "ein Fahrrad")]
    if tokens:
        sample = {key: ids.tolist() for key, ids in data.splits["train"].dataset.load(0, None).items()}
        assert sample == {"source": [3, 4, 5, END], "prefix": [PAD, 6, 7, 8], "target": [6, 7, 8, END]}


def test_special_tokens_in_a_text_neither_pad_nor_end_it():
    assert ReadyTokens(TOKENS).encode(["<s> a <e> zebra"]) == [[UNKNOWN, 3, UNKNOWN, UNKNOWN]]
    assert min(read(parallel()).description.tokenizer().encode(["<pad> A </s>"])[0]) == UNKNOWN
    assert ReadyTokens([*TOKENS[:3], "▁Fahr", "rad", "▁ein"]).decode([5, 3, 4]) == "ein Fahrrad"


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([*TOKENS, "ke"], "line 10: 'ke' is repeated from line 6"),
        (TOKENS[1:], "has no start token"),
        (TOKENS[:2] + TOKENS[3:], "has no unknown token"),
        (TOKENS[:7], "train.de: 66.7% of the target tokens are not in the vocabulary of 7 .such as 'Fahr@@', 'rad'."),
    ],
)
def test_a_bad_vocabulary_is_refused(tokens, message):
    with pytest.raises(DataError, match=message):
        read(write({**READY, "vocab.txt": tokens}))


def test_evaluation_refuses_text_of_another_vocabulary():
    path = write({**READY, "vocab.txt": TOKENS}, "ready")
    trained = read(path).description
    write({"vocab.txt": [*TOKENS[:3], *TOKENS[:2:-1]]}, "ready")
    with pytest.raises(DataError, match="id 3 is 'rad' here but 'a' in the checkpoint's"):
        read_split(path, "val", trained, settings())
    with pytest.raises(DataError, match="split into BPE subwords, but the model was trained on raw text"):
        read_split(path, "val", read(parallel()).description, settings())


def test_unspaced_chinese_is_learned_raw_and_refused_as_ready():
    chinese = ["一只狗在跑。", "他说：“你好”。", "两只猫，一个球。", "一只猫在跑。"]
    path = write({"train.en": ENGLISH, "train.zh": chinese, "val.en": ["A cat runs."], "val.zh": ["一个球在跑。"]})
    data = read(path, vocabulary_size=20)
    assert ([target for _, target in texts(data)], data.description.target_script) == (chinese, "chinese")
    with pytest.raises(DataError, match="val.zh: 100.0% of the target tokens.*learns subwords from raw text"):
        read(path, tokenizer="ready")


def test_a_few_unknown_tokens_are_only_reported():
    parallel()
    data = read(write({"val.en": ["A dog runs. A cat runs. A dog runs €"]}))
    assert list(counts(data, "examples", "val").values()) == [["'€'"]]
    assert 0 < counts(data, "unknown_rate", "val")[0] < 0.1


def test_a_users_own_sentencepiece_model_keeps_its_pieces():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH + GERMAN), model_writer=model, vocab_size=40, minloglevel=2, num_threads=1
    )
    write({"own.model": model.getvalue(), "own.vocab": ["<unk>\t0"], "bad.model": b"no model"})
    data = read(parallel(), vocabulary="own.model")
    ours, theirs = data.description.tokenizer(), sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    assert texts(data) == PAIRS
    assert [ours.tokens[index] for index in ours.encode(GERMAN)[2]] == theirs.encode(GERMAN[2], out_type=str)
    assert SentencePieces(model.getvalue()).encode(["€"])[0][-1] == UNKNOWN
    with pytest.raises(DataError, match="bad.model: cannot be read as a SentencePiece model"):
        read("data", vocabulary="bad.model")


def test_a_corpus_is_tokenised_once_and_again_only_if_it_or_the_cache_changed(monkeypatch):
    first = read(parallel())
    with monkeypatch.context() as patch:
        patch.setattr("readers.translation.pairs.read_lines", None)
        assert read("data").to_json() == first.to_json()
    for file in cache_folder().glob("translation/*/source"):
        file.unlink()
    assert texts(read("data")) == PAIRS
    assert texts(read(parallel(ENGLISH[::-1], GERMAN[::-1]))) == PAIRS[::-1]


def test_workers_get_a_path_instead_of_the_corpus():
    data = read(parallel(ENGLISH * 500, GERMAN * 500), cache=False, vocabulary_pairs=121)
    dataset = data.splits["train"].dataset
    order, batches = Buckets(dataset.lengths(), 64, 0), []
    for workers in (0, 1):
        with Loader({"train": dataset}, settings(workers=workers)) as loader:
            batches.append([batch["target"].tolist() for batch in loader.batches("train", order, 0, 3)])
    assert batches[0] == batches[1]
    assert len(pickle.dumps(dataset)) < 2000
    assert not (cache_folder() / "translation").exists()


def test_an_unusable_cache_costs_only_time(monkeypatch, caplog):
    Path("blocked").write_text("a file")
    monkeypatch.setenv("PADDLE_ZOO_CACHE", "blocked")
    assert texts(read(parallel())) == PAIRS
    assert "PADDLE_ZOO_CACHE" in caplog.text


def test_inputs_are_sentences_or_the_lines_of_files():
    write({"in.txt": ["a", "", "a a a a"]})
    inputs = ["ein rad", "data/in.txt", "gone.txt", "data", "x" * 5000]
    sources = Sources(inputs, ReadyTokens(TOKENS), settings(max_length=4))
    assert [sources.name(index) for index in range(3)] == ["ein rad", "data/in.txt:1", "data/in.txt:2"]
    assert [sources.load(index, None)["source"].tolist() for index in range(4)] == [
        [6, 8, 1],
        [3, 1],
        [1],
        [3, 3, 3, 1],
    ]
    assert [sources.load(index, None)["sentence"].is_cut for index in (0, 3, 6)] == [False, True, False]
    for index, message in ((4, "gone.txt: no such file"), (5, "data: is a folder")):
        with pytest.raises(DataError, match=message):
            sources.load(index, None)


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=60), st.integers(1, 200))
def test_buckets_hold_every_sample_once_within_the_tokens(lengths, max_tokens):
    lengths = np.array(lengths)
    order = Buckets(lengths, max_tokens, seed=3)
    epochs = {epoch: [order.indices(epoch, step).tolist() for step in range(len(order))] for epoch in (0, 5)}
    for batches in epochs.values():
        assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
        assert all(len(batch) == 1 or len(batch) * lengths[batch].max() <= max_tokens for batch in batches)
    assert Buckets(lengths, max_tokens, seed=3).indices(5, len(order) - 1).tolist() == epochs[5][-1]


def test_buckets_are_full_pad_little_and_change_with_the_epoch():
    lengths = np.random.default_rng(0).integers(5, 25, (4000, 1)) + np.random.default_rng(1).integers(0, 4, (4000, 2))
    order = Buckets(lengths, 400, seed=0)
    first, second = ([order.indices(epoch, step) for step in range(len(order))] for epoch in (0, 1))
    assert lengths.sum() > 0.95 * sum(len(batch) * lengths[batch].max(axis=0).sum() for batch in first)
    assert lengths.max(axis=1).sum() > 0.95 * 400 * len(order)
    assert len({frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}) < len(order) / 10
