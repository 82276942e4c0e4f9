"""Words or characters as numbers: building a vocabulary, reading one from a file, and checking that it fits."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from readers.errors import DataError, some
from readers.findings import Findings
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import suffix_of
from readers.text.json_files import load_json
from readers.text.lines import read_lines

Unit = Literal["words", "characters"]
Role = Literal["unknown", "end", "start", "padding"]

# How vocabularies spell their special tokens, in any letter case. A new one gets the first spelling.
SPELLINGS: dict[Role, tuple[str, ...]] = {
    "unknown": ("<unk>", "[unk]", "_unk"),
    "end": ("<eos>", "</s>", "<e>", "[eos]", "_eos"),
    "start": ("<bos>", "<s>", "<sos>", "[bos]", "_go"),
    "padding": ("<pad>", "[pad]", "_pad"),
}
_NUMBERED = re.compile(r"(.+?)[ \t]+(-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)\s*")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana and Chinese
_LONGEST_UNSPACED_WORD = 4  # on average, once such text is segmented


def split_tokens(line: str, unit: Unit, config: DataConfig) -> list[str]:
    return line.split() if unit == "words" else list(line.strip() if config.has_first_rules else line)


def join_tokens(tokens: Iterable[str], unit: Unit) -> str:
    return (" " if unit == "words" else "").join(tokens)


class Vocabulary:
    """Distinct tokens, each numbered by its position."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = tuple(tokens)
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self._specials: dict[Role, int | None] = {}

    @classmethod
    def from_counts(
        cls, counts: Mapping[str, int], roles: Sequence[Role], max_size: int | None = None, min_count: int = 1
    ) -> "Vocabulary":
        """The special tokens, then the rest by falling count and by code point. `max_size` includes both."""
        specials = [SPELLINGS[role][0] for role in roles]
        kept = [token for token, count in counts.items() if count >= min_count and token not in specials]
        kept.sort(key=lambda token: (-counts[token], token))
        return cls([*specials, *kept[: None if max_size is None else max(max_size - len(specials), 0)]])

    def __len__(self) -> int:
        return len(self.tokens)

    def find(self, role: Role) -> int | None:
        if role not in self._specials:
            spellings = (form for spelling in SPELLINGS[role] for form in (spelling, spelling.upper()))
            self._specials[role] = next((self.ids[form] for form in spellings if form in self.ids), None)
        return self._specials[role]

    def special(self, role: Role) -> int:
        """The id of a special token that the vocabulary was built or read with."""
        index = self.find(role)
        assert index is not None, f"no {role} token"
        return index

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return list(map(self.ids.get, tokens, itertools.repeat(self.special("unknown"))))

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in ids]

    def missing(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The counts of the tokens that become unknown. A literal <unk> in the text is not one of them."""
        return {token: count for token, count in counts.items() if token not in self.ids}


def read_vocabulary(path: Path, roles: Sequence[Role], reading: Reading[DataConfig]) -> Vocabulary:
    """One token per line, alone or before its id or count; or JSON, as a list of tokens or as token -> id."""
    entries = (_json_entries if suffix_of(path) == ".json" else _text_entries)(path, reading)
    places: dict[str, str] = {}
    by_id: dict[int, str] = {}
    for place, token, index in entries:
        if token in places:
            raise DataError(f"{path}, {place}: {token!r} is repeated from {places[token]}; keep one.")
        if not 0 <= index < len(entries) or index in by_id:
            problem = f"is already used by {by_id[index]!r}" if index in by_id else "is out of range"
            raise DataError(
                f"{path}, {place}: the id {index} of {token!r} {problem}; "
                f"number the tokens from 0 to {len(entries) - 1}, or list them without numbers."
            )
        places[token] = place
        by_id[index] = token
    vocabulary = Vocabulary(by_id[index] for index in range(len(by_id)))
    for role in roles:
        if vocabulary.find(role) is None:
            raise DataError(f"{path}: has no {role} token; add one of {', '.join(SPELLINGS[role])}.")
    return vocabulary


def _json_entries(path: Path, reading: Reading[DataConfig]) -> list[tuple[str, str, int]]:
    value = load_json(path, reading)
    pairs = list(value.items()) if isinstance(value, dict) else []
    if isinstance(value, list):
        pairs = [(token, index) for index, token in enumerate(value)]
    if not pairs:
        raise DataError(f"{path}: holds no tokens; expected a list of them, or an object of token: id.")
    for position, (token, index) in enumerate(pairs, 1):
        if not isinstance(token, str) or type(index) is not int:
            raise DataError(
                f"{path}, entry {position}: {str([token, index])[:80]} is not a string and an integer; fix it."
            )
    return [(f"entry {position}", token, index) for position, (token, index) in enumerate(pairs, 1)]


def _text_entries(path: Path, reading: Reading[DataConfig]) -> list[tuple[str, str, int]]:
    lines = list(enumerate(read_lines(path, reading, Findings()), 1))
    while not lines[-1][1].strip(" \t") and lines[-1][1] != " ":
        lines.pop()
    if blank := next((number for number, line in lines if not line), None):
        raise DataError(f"{path}, line {blank}: is blank, which makes the ids after it ambiguous; remove it.")
    matches = [_NUMBERED.fullmatch(line) for _, line in lines]
    if 2 * sum(match is not None for match in matches) <= len(lines):
        tokens = [line.strip(" \t") or line for _, line in lines]
        ids = list(range(len(lines)))
    else:
        # The special tokens at the top of a list of counts often have none.
        tokens = [match[1] if match else line.strip(" \t") for match, (_, line) in zip(matches, lines, strict=True)]
        ids = _ids([match[2] if match else "" for match in matches])
    for (number, line), token in zip(lines, tokens, strict=True):
        if len(token) > 1 and re.search("[ \t]", token):
            raise DataError(
                f"{path}, line {number}: {line[:60]!r} is more than one token; "
                "write one token per line, alone or before its id or count."
            )
    return [(f"line {number}", token, index) for (number, _), token, index in zip(lines, tokens, ids, strict=True)]


def _ids(column: Sequence[str]) -> list[int]:
    """A second column of ids, or else the positions. Counts and scores fall down the file, or often repeat."""
    positions = list(range(len(column)))
    if not all(re.fullmatch("-?[0-9]{1,18}", text) for text in column):
        return positions
    numbers = [int(text) for text in column]
    falls = all(first >= second for first, second in itertools.pairwise(numbers))
    rises = all(first <= second for first, second in itertools.pairwise(numbers))
    are_ids = sorted(numbers) == positions or (not falls and (rises or len(set(numbers)) > 0.9 * len(numbers)))
    return numbers if are_ids else positions


def check_same(found: Vocabulary, trained: Sequence[str], path: Path, setting: str = "data.vocabulary") -> None:
    """Reject a vocabulary file that is not the one that a model was trained with."""
    for index, pair in enumerate(itertools.zip_longest(found.tokens, trained)):
        if pair[0] != pair[1]:
            here, there = ("absent" if token is None else repr(token) for token in pair)
            raise DataError(
                f"{path}: id {index} is {here} here but {there} in the checkpoint's vocabulary; "
                f"restore the file, or unset {setting} to use the checkpoint's."
            )


def check_coverage(
    vocabulary: Vocabulary,
    counts: Mapping[str, int],
    where: str,
    max_rate: float,
    remedy: str = "set data.unit=characters, use a vocabulary that fits, or raise data.max_unknown",
) -> float:
    """The out-of-vocabulary rate of a text. It is an error above `max_rate`."""
    missing = vocabulary.missing(counts)
    rate = sum(missing.values()) / max(sum(counts.values()), 1)
    if rate > max_rate:
        commonest = sorted(missing, key=lambda token: -missing[token])[:3]
        hint = " The text seems to have no spaces between its words." if is_unspaced(counts) else ""
        raise DataError(
            f"{where}: {rate:.1%} of the tokens are not in the vocabulary of {len(vocabulary):,} "
            f"(such as {some(repr(token[:20]) for token in commonest)}), over the limit of {max_rate:.0%}; "
            f"{remedy}.{hint}"
        )
    return rate


def is_unspaced(counts: Mapping[str, int]) -> bool:
    """Whether the words of a text are mostly whole phrases of a script that is written without spaces."""
    foreign = {token: count for token, count in counts.items() if not token.isascii() and _UNSPACED.search(token)}
    num_chars = sum(len(token) * count for token, count in foreign.items())
    num_all = sum(len(token) * count for token, count in counts.items())
    return 2 * num_chars > num_all and num_chars > _LONGEST_UNSPACED_WORD * sum(foreign.values())
