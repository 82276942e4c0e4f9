"""A WordPiece vocabulary from text, for a model that starts without weights.

The trainer of `tokenizers` breaks ties differently in every process, and a run could then not be repeated. So the
pieces come from SentencePiece's byte-pair encoding.
"""

import io
from collections import Counter
from collections.abc import Iterable

from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece
from readers.subwords.vocabulary import Subwords

BERT_VOCABULARY = 30522  # tokens
MAX_CHARS = 50_000_000  # of text that is worth learning from
_WORD_START = "▁"
_MAX_WORD = 100  # a longer one is unknown to WordPiece


def learn_subwords(texts: Iterable[str], size: int, lowercase: bool = True) -> Subwords:
    """At most `size` tokens. Of much text, pass an even sample of about `MAX_CHARS`."""
    blank = wordpiece(WORDPIECE_SPECIALS, lowercase).tokenizer
    chunks = Counter(chunk for text in texts for chunk in text.split())
    words: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word, _ in blank.pre_tokenizer.pre_tokenize_str(blank.normalizer.normalize_str(chunk)):
            if len(word) <= _MAX_WORD and _WORD_START not in word:
                words[word] += count
    letters: Counter[str] = Counter()
    for word, count in words.items():
        for token in (word[0], *(f"##{letter}" for letter in word[1:])):
            letters[token] += count
    tokens = [*WORDPIECE_SPECIALS, *sorted(letters, key=lambda token: (-letters[token], token))]
    longer = {word: count for word, count in words.items() if len(word) > 1}
    if longer and len(tokens) < size:
        tokens += _merged_pieces(longer, size + len(letters))
    return wordpiece(list(dict.fromkeys(tokens))[:size], lowercase)


def learned_note(subwords: Subwords) -> str:
    return f"No pretrained vocabulary was given, so {len(subwords):,} tokens were learned from the training text."


def _merged_pieces(words: dict[str, int], size: int) -> list[str]:
    """In the order of their merging, so the commonest come first."""
    from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

    model = io.BytesIO()
    SentencePieceTrainer.train(
        # Only a file can give counts, so a word is repeated. Scaled down, the counts keep their order.
        sentence_iterator=(word for word, count in sorted(words.items()) for _ in range(round(count**0.75))),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        num_threads=1,
        minloglevel=2,
    )
    learned = SentencePieceProcessor(model_proto=model.getvalue())
    ids = [index for index in range(len(learned)) if not (learned.is_control(index) or learned.is_unknown(index))]
    pieces = [piece for piece in learned.id_to_piece(ids) if len(piece.removeprefix(_WORD_START)) > 1]
    return [piece[1:] if piece.startswith(_WORD_START) else f"##{piece}" for piece in pieces]
