"""Cross-entropy with label smoothing, summed over the tokens that are not padding."""

from paddle import Tensor
from paddle.nn import functional as F

from readers.translation.tokenizers import PAD
from zoo.kernels import ops
from zoo.nlp.translation.transformer import Transformer


def smoothed_cross_entropy(model: Transformer, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """`states` is [tokens, width] and `labels` [tokens]. The smoothing is spread over the whole vocabulary.

    Smoothing adds `smoothing * (the label's logit - the mean logit)` to the plain cross-entropy. Logits are linear
    in the embedding, so that term needs no tensor of [tokens, vocabulary]. Padding is masked here, since Paddle's
    own smoothing counts the tokens that it is told to ignore.
    """
    table = model.output_embedding
    losses = ops.cross_entropy(model.logits(states), labels)
    if smoothing:
        margins = states.astype(table.dtype) * (F.embedding(labels, table) - ops.mean_row(table))
        losses = losses + smoothing * margins.sum(axis=1)
    return (losses * (labels != PAD).astype(losses.dtype)).sum()
