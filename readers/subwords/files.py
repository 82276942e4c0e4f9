"""The files of a vocabulary: tokenizer.json, WordPiece's vocab.txt, and XLNet's spiece.model."""

import re
from collections.abc import Sequence
from pathlib import Path

from readers.errors import DataError, some
from readers.files import open_binary
from readers.reading import Reading
from readers.settings import MAX_LINE_BYTES, DataConfig
from readers.subwords.vocabulary import FILE, Subwords, require_tokenizers
from readers.text.decoding import TextFile, read_text
from readers.text.json_files import parse_json
from readers.text.lines import split_lines

VOCABULARY_FILES = (FILE, "vocab.txt", "spiece.model")  # the first that a folder holds is read
SETTINGS_FILE = "tokenizer_config.json"
WORDPIECE_SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")

_XLNET_SPECIALS = ("<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eop>", "<eod>")
_MAX_BYTES = 1 << 27
_CASED_SHARE = 0.02  # of tokens with a capital. An uncased vocabulary has a few, such as [unused1] or signs
_WITH_ID = re.compile(r"(.*)\t([0-9]{1,9})")


def vocabulary_file(folder: Path) -> Path | None:
    return next((folder / name for name in VOCABULARY_FILES if (folder / name).is_file()), None)


def read_subwords(path: Path, lowercase: bool | None, reading: Reading[DataConfig]) -> Subwords:
    """`lowercase` is data.lowercase. If it is None, tokenizer_config.json decides, or else the tokens do."""
    require_tokenizers()
    reading.use([path])
    if path.suffix.lower() == ".json":
        return _from_json(path)
    if lowercase is None:
        lowercase = _stated_lowercase(path.with_name(SETTINGS_FILE))
    if path.suffix.lower() == ".model":
        return _from_sentencepiece(path, lowercase)
    tokens = _wordpiece_tokens(path, reading)
    return wordpiece(tokens, _looks_uncased(tokens) if lowercase is None else lowercase)


def _from_json(path: Path) -> Subwords:
    from tokenizers import Tokenizer

    content = read_text(path, _MAX_BYTES)
    parse_json(content, path)
    try:
        subwords = Subwords.of(Tokenizer.from_str(content))
        num_special = subwords.num_special(1)
    except Exception as error:  # the library raises no narrower kind
        raise DataError(
            f"{path}: is not a valid {FILE} of the `tokenizers` library ({error}); give a valid one, or a vocab.txt."
        ) from error
    if not num_special:
        raise DataError(
            f"{path}: adds no special token such as [CLS] to a text; give the vocabulary of an encoder such as BERT."
        )
    return subwords


def _stated_lowercase(path: Path) -> bool | None:
    settings = parse_json(read_text(path, _MAX_BYTES), path) if path.is_file() else {}
    stated = settings.get("do_lower_case") if isinstance(settings, dict) else None
    return stated if isinstance(stated, bool) else None


def _looks_uncased(tokens: Sequence[str]) -> bool:
    words = [token for token in tokens if not re.fullmatch(r"\[.+\]|<.+>", token)]
    return sum(word != word.lower() for word in words) <= _CASED_SHARE * len(words)


def _wordpiece_tokens(path: Path, reading: Reading[DataConfig]) -> list[str]:
    """A token a line, or in ERNIE 1.0's first files a token, a tab and its id. A token may be any kind of space."""
    tokens = list(split_lines(TextFile(path, remedy="save it as UTF-8", max_bytes=_MAX_BYTES), MAX_LINE_BYTES))
    while not tokens[-1]:
        tokens.pop()
    numbered = [match for line in tokens if (match := _WITH_ID.fullmatch(line))]
    if len(numbered) == len(tokens):
        by_id = {int(match[2]): match[1] for match in numbered}
        if (absent := next((index for index in range(len(tokens)) if index not in by_id), None)) is not None:
            raise DataError(f"{path}: no token has the id {absent}; number them from 0 to {len(tokens) - 1}.")
        tokens = [by_id[index] for index in range(len(tokens))]
    if missing := [token for token in WORDPIECE_SPECIALS[1:4] if token not in tokens]:
        raise DataError(f"{path}: lacks {some(missing)}; give a WordPiece vocabulary, with a token on each line.")
    # Published vocabularies repeat a few tokens, and their own code then uses the last id.
    last = {token: index for index, token in enumerate(tokens)}
    if repeated := [f"{token!r} on line {at + 1}" for at, token in enumerate(tokens) if last[token] != at]:
        reading.warn(f"{path.name} repeats {some(repeated, 3)} further down; the later ids are used.")
    return [token if last[token] == index else f"[repeated{index}]" for index, token in enumerate(tokens)]


def wordpiece(tokens: Sequence[str], lowercase: bool) -> Subwords:
    """BERT's tokeniser."""
    require_tokenizers()
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.add_special_tokens([token for token in WORDPIECE_SPECIALS if token in ids])
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    tokenizer.decoder = decoders.WordPiece()
    return Subwords.of(tokenizer)


def _from_sentencepiece(path: Path, lowercase: bool | None) -> Subwords:
    """XLNet's tokeniser: accents are removed, and <cls> comes last."""
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

    with open_binary(path) as file:
        try:
            model = ModelProto.FromString(file.read(_MAX_BYTES))
        except DecodeError as error:
            raise DataError(f"{path}: cannot be read as a SentencePiece model; copy it again.") from error
    ids = {one.piece: index for index, one in enumerate(model.pieces)}
    if model.trainer_spec.model_type != TrainerSpec.UNIGRAM or not {"<cls>", "<sep>"} <= ids.keys():
        raise DataError(
            f"{path}: is not an XLNet vocabulary, which is a unigram model with <cls> and <sep>; give the model's "
            f"{FILE}."
        )
    # XLNet never keeps a comma on the digit before it.
    pieces = [(one.piece, one.score - 100 * bool(re.search(r"\d,$", one.piece))) for one in model.pieces]
    tokenizer = Tokenizer(models.Unigram(pieces, model.trainer_spec.unk_id))
    tokenizer.add_special_tokens([token for token in _XLNET_SPECIALS if token in ids])
    steps = [normalizers.Replace(pair, '"') for pair in ("``", "''")] + [normalizers.NFKD(), normalizers.StripAccents()]
    if _looks_uncased(list(ids)) if lowercase is None else lowercase:
        steps.append(normalizers.Lowercase())
    if table := model.normalizer_spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(table))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A <sep> <cls>:2", "$A <sep> $B:1 <sep>:1 <cls>:2", [(token, ids[token]) for token in ("<sep>", "<cls>")]
    )
    tokenizer.decoder = decoders.Metaspace()
    return Subwords.of(tokenizer)
