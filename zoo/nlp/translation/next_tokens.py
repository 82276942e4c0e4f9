"""What both translation networks compute from their output layer: the loss, and the scores for beam search."""

import paddle
from paddle import Tensor

from readers.translation.tokenizers import PAD
from zoo.kernels import fusion, ops


def smoothed_cross_entropy(table: Tensor, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Summed over the tokens. `table` is [vocabulary, width], `states` [tokens, width] and `labels` [tokens].

    Padding is masked here, since Paddle's own label smoothing counts the tokens that it is told to ignore.
    """
    losses = fusion.table_cross_entropy(table, states, labels, smoothing)
    return (losses * (labels != PAD).astype(losses.dtype)).sum()


def log_softmax(logits: Tensor) -> Tensor:
    """Of [rows, vocabulary], for an exported graph. Paddle's own operator is slow on a CPU."""
    shifted = logits - logits.max(axis=1, keepdim=True)
    return shifted - shifted.exp().sum(axis=1, keepdim=True).log()


def likeliest_tokens(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The log-probabilities and ids of each row's `count` likeliest tokens."""
    values, ids = paddle.topk(logits, min(count, logits.shape[1]))
    # On the CPU, `log_softmax` takes time in the square of the vocabulary: 0.1 s a row for 37,000 tokens.
    first = ops.cross_entropy(logits, ids[:, 0]).reshape([-1, 1])
    return values - values[:, :1] - first, ids
