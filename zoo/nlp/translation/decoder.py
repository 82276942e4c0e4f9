"""Running the decoder a token at a time, with the keys and values of earlier tokens cached."""

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

from zoo.nlp.translation.layers import Context, LayerCache
from zoo.nlp.translation.transformer import Transformer


class CachedDecoder:
    """The `Decoder` of beam search, for the sentences of `source`, which is [rows, length]."""

    def __init__(self, model: Transformer, source: Tensor) -> None:
        self._model = model
        memory, self._mask = model.encode(source)
        self._caches = [LayerCache(layer.cross_attention.context(memory, source.shape[0])) for layer in model.decoder]
        self._position = 0

    def likeliest(self, tokens: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Append `tokens`, one for each hypothesis. Returns log-probabilities and ids, [hypotheses, count]."""
        model = self._model
        x = model.embed_target(tokens.unsqueeze(1), self._position)
        for layer, cache in zip(model.decoder, self._caches, strict=True):
            x = layer.step(x, cache, self._mask)
        self._position += 1
        logits = model.logits(model.decoder_norm(x))
        values, ids = paddle.topk(logits, min(count, logits.shape[1]))
        # On the CPU, `log_softmax` takes time in the square of the vocabulary: 0.1 s a row for 37,000 tokens.
        first = F.cross_entropy(logits, ids[:, :1], reduction="none").reshape([-1, 1])
        return values - values[:, :1] - first, ids

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        values, ids = self.likeliest(paddle.to_tensor(tokens, "int64"), count)
        return values.numpy(), ids.numpy()

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        if len(sentences) < self._mask.shape[0]:
            rows = paddle.to_tensor(sentences)
            self._mask = paddle.gather(self._mask, rows)
            for cache in self._caches:
                cache.source.keep(rows)
        rows = paddle.to_tensor(hypotheses)
        for cache in self._caches:
            assert cache.past is not None
            cache.past.keep(rows)

    def last_step(self, beam_size: int, limit: int) -> dict[str, Tensor]:
        """The costliest step of a search, on a blank past, with all that is alive after it and a row per sentence."""
        rows, heads, _, head_width = self._caches[0].source.keys.shape
        self._position = limit - 1
        for cache in self._caches:
            cache.past = Context(*(paddle.zeros([rows * beam_size, heads, limit - 1, head_width]) for _ in range(2)))
        alive = {"log_probabilities": self.likeliest(paddle.zeros([rows * beam_size], "int64"), beam_size + 1)[0]}
        for number, cache in enumerate(self._caches):
            assert cache.past is not None
            for side, context in (("source", cache.source), ("past", cache.past)):
                alive |= {f"{side}_{name}_{number}": tensor for name, tensor in vars(context).items()}
        return {name: tensor.reshape([rows, -1]) for name, tensor in alive.items()}
