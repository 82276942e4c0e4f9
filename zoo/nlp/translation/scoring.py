"""Scoring a file of translations, whatever system wrote it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.text.lines import read_lines
from readers.translation.dataset import Sentence
from readers.translation.doubts import misalignment, tokenisation
from readers.translation.layout import TranslationLayout
from readers.translation.pairs import Pair, read_pairs, read_rows
from readers.translation.read import find_corpus
from readers.translation.settings import TranslationDataConfig
from readers.translation.survey import survey
from readers.translation.tokenizers import WORD_START, clean, join_pieces
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.metric import Bleu, TranslatedSentence
from zoo.task import Scored


def score_translations(results: Path, path: Path, split: str, config: TranslationExperiment) -> Scored:
    """The file has a line for each line of the split, for each that is not blank, or for each usable pair."""
    reading = Reading(config.data)
    findings = Findings()
    one_sided: list[Pair] = []
    corpus = find_corpus(TranslationLayout(path, config.data), split, reading)
    usable = list(read_pairs(corpus, reading, findings, one_sided))
    seen = survey(corpus, config.data)
    findings.enforce(str(corpus), len(usable), config.data)
    texts = [clean(line) for line in read_lines(results, reading, findings)]
    pairs = sorted(usable + one_sided)
    if len(texts) != len(pairs):
        rows = usable if len(texts) == len(usable) else list(read_rows(corpus, Reading(config.data), Findings()))
        if len(texts) != len(rows):
            raise DataError(
                f"{results} has {len(texts):,} lines, but {corpus} has {len(pairs):,} pairs; "
                "give a translation of each, or choose another --split."
            )
        by_line = {row.line: text for row, text in zip(rows, texts, strict=True)}
        texts = [by_line.get(pair.line, "") for pair in pairs]
    references = [pair.target for pair in pairs]
    is_ready = config.data.tokenizer == "ready" or (config.data.tokenizer == "auto" and seen.is_split)
    metric = Bleu(config.metric, seen.target_script, is_ready and WORD_START not in usable[0].target)
    if is_ready:
        texts = list(map(join_pieces, texts))
        references = list(map(join_pieces, references))
    seen.warn(corpus, reading, is_scored=True)
    _check_plausible(results.name, texts, references, pairs, config.metric.lowercase, reading, findings)
    sentences = [Sentence(index, reference=reference) for index, reference in enumerate(references)]
    metric.update(
        [TranslatedSentence(text, 0.0, sentence) for text, sentence in zip(texts, sentences, strict=True)], {}
    )
    details = {"samples": len(pairs), "signature": metric.signature(), "detected": reading.notes, **findings.to_json()}
    return Scored(metric, details, [*reading.notes, *findings.lines()])


def _check_plausible(
    name: str,
    texts: Sequence[str],
    references: Sequence[str],
    pairs: Sequence[Pair],
    ignores_case: bool,
    reading: Reading[TranslationDataConfig],
    findings: Findings,
) -> None:
    """The translations pass the checks that a corpus passes, and must be written as their references are."""
    for text, pair in zip(texts, pairs, strict=True):
        if not text and pair.source:
            findings.warn("empty translation", f"for line {pair.line}")
    lengths = np.array([(len(text), len(reference)) for text, reference in zip(texts, references, strict=True)])
    if doubt := misalignment((name, "the references"), lengths, np.array([pair.line for pair in pairs])):
        reading.warn(doubt)
    for side, others in (("source", [pair.source for pair in pairs]), ("reference", references)):
        if (num_same := sum(map(str.__eq__, texts, others))) > max(2, 0.95 * len(texts)):
            reading.warn(
                f"{num_same:,} of the {len(texts):,} lines of {name} are the {side} itself; is it the right file?"
            )
    if 2 * sum(re.match(r"[HDST]-[0-9]+ ", text) is not None for text in texts) > len(texts):
        reading.warn(
            f"{name} looks like fairseq's log ({texts[0][:30]!r}); extract only the translations, sorted by their ids."
        )
        return
    ours, theirs = (_style(lines) for lines in (texts, references))
    if ours != theirs:
        reading.warn(
            f"{name} is {ours}, but the references are {theirs}, which lowers BLEU; tokenise both in the same way."
        )
    num_cased, num_expected = (sum(line != line.lower() for line in lines) for lines in (texts, references))
    if not ignores_case and min(num_cased, num_expected) == 0 and 2 * max(num_cased, num_expected) > len(texts):
        lower = "the references are" if num_cased else f"{name} is"
        reading.warn(f"only {lower} in lower case, which lowers BLEU; restore the case, or set metric.lowercase=true.")


def _style(texts: Sequence[str]) -> str:
    is_split = sum("@@ " in text or WORD_START in text for text in texts) > len(texts) / 20
    return "split into pieces" if is_split else tokenisation(texts) or "raw text"
