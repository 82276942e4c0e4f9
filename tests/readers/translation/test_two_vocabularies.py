import pytest

import zoo
from readers.errors import DataError
from readers.translation import read_split, read_training_data
from tests.readers.translation.corpora import ENGLISH, GERMAN, PAIRS, parallel, read, settings, texts, write

SPECIALS = ["<unk>", "<s>", "</s>"]  # as in IWSLT15's files


def words(lines):
    return [*SPECIALS, *sorted({word for line in lines for word in line.split()}), "ball", "Ball"]


@pytest.mark.parametrize("tokenizer", ["auto", "ready"])
def test_each_side_learns_its_own_vocabulary_of_its_own_size(tokenizer):
    sizes = {"auto": (40, 50), "ready": (12, 13)}[tokenizer]
    limits = {"source_vocabulary_size": sizes[0], "vocabulary_size": sizes[1]}
    data = read(parallel(), tokenizer=tokenizer, max_unknown=1, **limits)
    source, target = ("".join(one.tokens) for one in data.description.tokenizers())
    assert data.description.vocabulary_sizes == sizes
    assert ("run" in source, "run" in target, "ä" in source, "ä" in target) == (True, False, False, True)
    assert texts(data)[0] == PAIRS[0]


@pytest.mark.parametrize("names", [("vocab.en", "vocab.de"), ("vocab.en-de.src", "tgt.vocab"), ("vocab.en", "vocab")])
def test_a_folders_vocabularies_go_to_the_sides_that_they_are_named_for(names):
    parallel()
    path = write(dict(zip(names, (words(ENGLISH), words(GERMAN)), strict=True)))
    data = read(path, source_vocabulary_size=8)
    assert [set(one.tokens) for one in data.description.tokenizers()] == [{*words(ENGLISH)}, {*words(GERMAN)}]
    assert texts(data) == PAIRS
    assert not any("Not read" in note for note in data.detected)


def test_the_sources_file_can_be_named_and_must_stay_the_same():
    parallel()
    path = write({"mine": words(ENGLISH)})
    data = read(path, source_vocabulary="mine")
    assert {*data.description.source_tokens} == {*words(ENGLISH)}
    assert data.description.sentencepiece
    assert texts(read_split(path, "val", data.description, settings()), "val") == [("A ball runs.", "Ein Ball läuft.")]
    write({"mine": [*words(ENGLISH), "more"]})
    with pytest.raises(DataError, match="mine.*unset data.source_vocabulary"):
        read_split(path, "val", data.description, settings(source_vocabulary="mine"))
    with pytest.raises(DataError, match="gone: does not exist; correct data.source_vocabulary"):
        read(path, source_vocabulary="gone")


def test_two_files_for_one_side_are_refused():
    parallel()
    path = write({"vocab.en": words(ENGLISH), "vocab.big.en": words(ENGLISH)})
    with pytest.raises(DataError, match="could each be the source's vocabulary; set data.source_vocabulary,"):
        read(path, source_vocabulary_size=8)
    assert texts(read(path, source_vocabulary="vocab.en")) == PAIRS


def test_fine_tuning_keeps_both():
    earlier = read(parallel(), source_vocabulary_size=40).description
    tuned = read_training_data(parallel(ENGLISH[:1], GERMAN[:1]), settings(), earlier=earlier).description
    assert tuned.summary() == earlier.summary()
    assert earlier.summary() != read(parallel(), source_vocabulary_size=41).description.summary() | {
        "source_vocabulary_size": 40
    }


def test_a_model_with_one_vocabulary_refuses_two():
    with pytest.raises(zoo.InputError, match="transformer has one vocabulary for both languages; remove data.source_v"):
        zoo.check("transformer_base", parallel(), ["data.source_vocabulary_size=50"])
