"""Whether a vocabulary fits a text."""

from readers.errors import DataError
from readers.subwords.settings import SubwordDataConfig


def check_unknown(where: object, num_unknown: int, num_tokens: int, example: str, config: SubwordDataConfig) -> float:
    """The share of tokens that are unknown, which is an error above the limit. `example` is a place with many."""
    rate = num_unknown / max(num_tokens, 1)
    if rate > config.max_unknown:
        raise DataError(
            f"{where}: {rate:.1%} of the tokens are not in the vocabulary (as in {example}), over the limit of "
            f"{config.max_unknown:.0%}; choose weights for this language, such as "
            "google-bert/bert-base-multilingual-cased, or raise data.max_unknown."
        )
    return rate
