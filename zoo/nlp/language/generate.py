"""Continuing a prompt, one drawn token at a time."""

from collections.abc import Callable

import numpy as np
import paddle
from paddle import Tensor

from readers.corpus.prompts import Prompt
from zoo.nlp.language.config import GenerateConfig
from zoo.task import Inputs


def draw(logits: np.ndarray, config: GenerateConfig, unknown_id: int, rng: np.random.Generator) -> int:
    if not np.isfinite(logits).all():
        raise FloatingPointError("the model's logits are not finite")
    scores = logits.astype(np.float64)
    if not config.allow_unknown:
        scores[unknown_id] = -np.inf
    if config.top_k is not None:
        scores[np.argsort(-scores, kind="stable")[config.top_k :]] = -np.inf
    # The largest of logits / temperature plus Gumbel noise is a draw from their softmax.
    return int(np.argmax(scores + config.temperature * rng.gumbel(size=len(scores))))


def continue_prompt(
    read: Callable[[Inputs], dict[str, Tensor]], prompt: Prompt, config: GenerateConfig, unknown_id: int, window: int
) -> list[int]:
    """The prompt is read a window at a time, so its length does not change the memory needed."""
    rng, unread, drawn = np.random.default_rng(prompt.seed), prompt.ids, []
    states: dict[str, Tensor] = {}
    for _ in range(config.length):
        for start in range(0, len(unread), window):
            tokens = np.array([unread[start : start + window]], np.int64)
            logits = read(Inputs({"tokens": tokens}, paddle.to_tensor, states))["logits"]
        unread = [draw(logits[0, -1].numpy(), config, unknown_id, rng)]
        drawn += unread
    return drawn
