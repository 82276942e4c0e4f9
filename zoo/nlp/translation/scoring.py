"""Scoring a file of translations, whatever system wrote it."""

from pathlib import Path

from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.text.lines import read_lines
from readers.translation.dataset import Sentence
from readers.translation.layout import TranslationLayout
from readers.translation.pairs import Pair, read_pairs, read_rows
from readers.translation.read import find_corpus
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
    sentences = [Sentence(index, reference=reference) for index, reference in enumerate(references)]
    metric.update(
        [TranslatedSentence(text, 0.0, sentence) for text, sentence in zip(texts, sentences, strict=True)], {}
    )
    details = {"samples": len(pairs), "signature": metric.signature(), **findings.to_json()}
    return Scored(metric, details, [*reading.notes, *findings.lines()])
