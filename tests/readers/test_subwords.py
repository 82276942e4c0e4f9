"""Vocabularies from their files, against transformers' tokenisers and SentencePiece."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer

from readers.errors import DataError
from readers.reading import Reading
from readers.settings import DataConfig
from readers.subwords.files import WORDPIECE_SPECIALS, read_subwords, wordpiece
from readers.subwords.learning import learn_subwords

TOKENS = [*WORDPIECE_SPECIALS, "a", "b", "##a", "##b", "ab", "A", "e", "é", "中", "文", ",", '"']
TEXT = st.text('abAé 中文,"\t\u200b\xa0', max_size=14)
CORPUS = [f"the {word}s were {word}ing, Café 1{at}, 中文" for at, word in enumerate(["walk", "talk", "jump"] * 9)]


def read(name, content, lowercase=None, reading=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else "".join(f"{x}\n" for x in content).encode())
    return read_subwords(Path(name), lowercase, reading or Reading(DataConfig()))


def encode(subwords, texts, max_length):
    return [part.tolist() for part in subwords.assemble(subwords.split(texts), max_length)]


@given(st.lists(TEXT, min_size=1, max_size=2), st.integers(5, 16))
def test_an_input_is_cut_and_put_together_as_the_library_does_it(texts, max_length):
    subwords = wordpiece(TOKENS, lowercase=True)
    theirs = Tokenizer.from_str(subwords.serialised)
    theirs.enable_truncation(max_length)
    expected = theirs.encode(*texts)
    assert encode(subwords, texts, max_length) == [expected.ids, expected.type_ids]


@pytest.mark.parametrize("lowercase", [False, True])
def test_a_vocab_txt_gives_transformers_ids(lowercase):
    transformers = pytest.importorskip("transformers")
    Path("tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowercase}))
    ours = read("vocab.txt", TOKENS)
    theirs = transformers.BertTokenizer.from_pretrained(".")
    texts = ['Ab abba, "é"中文A', "b\u200ba [MASK] x"]
    expected = theirs(*texts)
    assert encode(ours, texts, 64) == [expected["input_ids"], expected["token_type_ids"]]
    theirs.save_pretrained("saved")
    assert encode(read_subwords(Path("saved/tokenizer.json"), None, Reading(DataConfig())), texts, 64) == encode(
        ours, texts, 64
    )


def test_without_a_stated_case_the_tokens_tell_and_the_user_outweighs_them():
    uncased = [token for token in TOKENS if token != "A"]
    assert read("vocab.txt", TOKENS).split(["A"]) == [[TOKENS.index("A")]]
    assert read("vocab.txt", uncased).split(["A"]) == read("vocab.txt", TOKENS, True).split(["A"]) == [[5]]


def test_the_oddities_of_published_vocabularies_keep_every_id():
    numbered = [f"{token}\t{index}" for index, token in enumerate(TOKENS)]
    assert read("ernie.txt", numbered[::-1]).tokens == TOKENS
    reading = Reading(DataConfig())
    odd = read("vocab.txt", [*TOKENS, "\u2028", "##\u2028", "b", "last"], reading=reading)
    assert odd.split(["b last"]) == [[len(TOKENS) + 2, len(TOKENS) + 3]]
    assert "repeats 'b' on line 7" in reading.warnings[0]


def test_a_spiece_model_gives_sentencepieces_ids_with_cls_last():
    model = io.BytesIO()
    symbols = ["<cls>", "<sep>", "<pad>", "<mask>"]
    options = {"vocab_size": 60, "hard_vocab_limit": False, "control_symbols": symbols, "minloglevel": 2}
    SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_writer=model, **options)
    theirs = SentencePieceProcessor(model_proto=model.getvalue())
    ours = read("spiece.model", model.getvalue(), lowercase=False)
    first, second = theirs.encode(["the walks were Cafe", 'talking " 中文'])
    ids, segments = encode(ours, ["the  walks were Café", "talking `` 中文"], 64)
    assert ids == [*first, 4, *second, 4, 3]
    assert segments == [0] * (len(first) + 1) + [1] * (len(second) + 1) + [2]
    assert ours.special("pad") == 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", ["a", "b", "[UNK]"], r"lacks \[CLS\], \[SEP\]"),
        ("vocab.txt", ["[UNK]\t0", "[CLS]\t1", "[SEP]\t3"], "no token has the id 2"),
        ("vocab.json", ['{"a": 0}'], "is not a valid tokenizer.json"),
        ("tokenizer.json", ['{"version": '], "not valid JSON"),
        ("spiece.model", b"\xff\xff not a model", "cannot be read as a SentencePiece model"),
        ("spiece.model", b"", "is not an XLNet vocabulary, which is a unigram model with <cls>"),
    ],
)
def test_a_file_that_is_no_vocabulary_is_refused(name, content, message):
    with pytest.raises(DataError, match=message):
        read(name, content)


def test_a_learned_vocabulary_covers_its_text_and_is_the_same_in_every_process():
    learned = learn_subwords(CORPUS, 70)
    assert len(learned) <= 70 and {"the", "walking"} <= set(learned.tokens)
    assert all(learned.special("unknown") not in ids for ids in learned.split(CORPUS))
    assert pickle.loads(pickle.dumps(learned)).tokens == learned.tokens
    script = f"from readers.subwords.learning import *; print(ascii(learn_subwords({CORPUS!a}, 70).tokens))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ascii(learned.tokens)
    assert len(learn_subwords(CORPUS, 16)) == 16
    assert learn_subwords(["中 文"], 50).tokens[5:] == ["中", "文"]
