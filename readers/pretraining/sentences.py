"""Where the sentences of a paragraph end, by its punctuation."""

import re

_CLOSERS = "[\"'”’»)\\]）】》」』]*"
_CJK = "[\u3040-\u30ff\u3400-\u9fff]"
# Chinese and Japanese put no space after a sentence, and are often typed with Western marks.
_END = re.compile(
    rf"(?P<unspaced>[。！？][。！？!?]*|(?<={_CJK})[.!?]+){_CLOSERS}\s*|(?<![.!?…।؟])[.!?…।؟]+{_CLOSERS}\s+"
)
_ABBREVIATION = re.compile(r"(?i)(?<![^\W_])(?:[^\W\d]|mrs?|ms|dr|prof|st|jr|sr|vs|no|fig|gen|sen|rep|gov|mt)$")
_LONGEST_ABBREVIATION = 4


def split_sentences(paragraph: str) -> list[str]:
    """Joined, they are the paragraph."""
    has_capitals = not paragraph.islower()
    sentences = []
    start = 0
    for match in _END.finditer(paragraph):
        mark, end = match.span()
        if end < len(paragraph) and (match["unspaced"] or _ends_sentence(paragraph, mark, end, has_capitals)):
            sentences.append(paragraph[start:end])
            start = end
    return [*sentences, paragraph[start:]]


def _ends_sentence(text: str, mark: int, following: int, has_capitals: bool) -> bool:
    if has_capitals and text[following].islower():
        return False
    return text[mark] != "." or not _ABBREVIATION.search(text, max(mark - _LONGEST_ABBREVIATION, 0), mark)
