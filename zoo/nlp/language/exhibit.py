"""Text for the report: a window with the tokens that surprised the model."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from readers.text.vocabulary import Unit, Vocabulary, join_tokens
from zoo.exhibits import Case, Exhibit
from zoo.nlp.language.metric import perplexity

_NUM_SURPRISES = 3


def spell(ids: Iterable[int], vocabulary: Vocabulary, unit: Unit, line_end: str = "\n") -> str:
    end, pieces = vocabulary.special("end"), []
    for is_end, run in itertools.groupby(ids, lambda index: index == end):
        tokens = vocabulary.decode(run)
        pieces.append(line_end * len(tokens) if is_end else join_tokens(tokens, unit))
    return "".join(pieces)


def exhibit(case: Case, vocabulary: Vocabulary, unit: Unit) -> Exhibit:
    count = int(np.count_nonzero(case.sample["mask"]))
    ids, losses = case.sample["targets"][:count].tolist(), case.prediction["token_losses"][:count]
    surprises = (
        f"“{spell([ids[at]], vocabulary, unit, '¶')}” (1 in {math.ceil(perplexity(float(losses[at]))):,})"
        for at in np.argsort(-losses, kind="stable")[:_NUM_SURPRISES]
    )
    return Exhibit(
        notes={
            "Text": spell(ids, vocabulary, unit, " ¶ "),
            "Perplexity": f"{perplexity(float(losses.mean())):,.1f}",
            "Least expected": ", ".join(surprises),
        }
    )
