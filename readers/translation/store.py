"""What a stored result of a parallel corpus depends on."""

from collections.abc import Sequence
from typing import Any

from readers.text.store import Build, Stored, build_stored, file_stamps
from readers.translation.pairs import Corpus
from readers.translation.settings import TranslationDataConfig

_VERSION = 4  # raise it whenever the cached results change, their messages included
_READING = {"encoding", "max_line_bytes", "header", "columns", "quoted", "rules"}


def stored(corpus: Corpus, config: TranslationDataConfig, recipe: Sequence[Any], build: Build) -> Stored:
    """What `build` makes of the corpus as its files are now. `recipe` holds all else that the result depends on."""
    key = None
    if config.cache:
        part = [corpus.languages, corpus.target_first, corpus.subset, sorted(corpus.cut), corpus.held_out]
        key = [_VERSION, file_stamps(corpus.files), part, config.model_dump(include=_READING), recipe]
    return build_stored("translation", key, build, corpus)
