"""Running the decoder a token at a time, with the keys and values of earlier tokens cached.

`CachedDecoder` keeps them on the device. `encode` and `decode_step` are functions of tensors alone, which an export can
hold. Their `memory` and `past` stack all decoder layers: slot 2n has layer n's keys, and 2n + 1 its values.
"""

import numpy as np
import paddle
from paddle import Tensor

from zoo.nlp.layers import Context
from zoo.nlp.translation.next_tokens import likeliest_tokens, log_softmax
from zoo.nlp.translation.transformer.layers import LayerCache
from zoo.nlp.translation.transformer.network import Transformer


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
        return likeliest_tokens(model.logits(model.decoder_norm(x)), count)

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
        """The costliest step of a search, on a made-up past, with all that is alive after it and a row per sentence."""
        rows = self._mask.shape[0]
        self._position = limit - 1
        for cache in self._caches:
            one = cache.source.keys[:1, :, :1]  # under AMP it has the type of a real past
            cache.past = Context(*(one.tile([rows * beam_size, 1, limit - 1, 1]) for _ in range(2)))
        alive = {"log_probabilities": self.likeliest(paddle.zeros([rows * beam_size], "int64"), beam_size + 1)[0]}
        for number, cache in enumerate(self._caches):
            assert cache.past is not None
            for side, context in (("source", cache.source), ("past", cache.past)):
                alive |= {f"{side}_{name}_{number}": tensor for name, tensor in vars(context).items()}
        return {name: tensor.reshape([rows, -1]) for name, tensor in alive.items()}


class _CacheBehindBlank(LayerCache):
    """The past starts with a blank position, since not every runtime takes an empty tensor."""

    def extend(self, new: Context) -> Context:
        whole = LayerCache.extend(self, new)
        return Context(whole.keys[:, :, 1:], whole.values[:, :, 1:])


def encode(model: Transformer, source: Tensor) -> dict[str, Tensor]:
    """[sentences, length] -> `memory`, [sentences, slots, heads, length, head width]"""
    states = model.encode(source)[0]
    slots = []
    for layer in model.decoder.children():
        context = layer.cross_attention.context(states, source.shape[0])
        slots += [context.keys, context.values]
    return {"memory": paddle.stack(slots, axis=1)}


def decode_step(model: Transformer, source: Tensor, memory: Tensor, tokens: Tensor, past: Tensor) -> dict[str, Tensor]:
    """`tokens` [sentences, beam] follow `past`, [sentences, beam, slots, heads, 1 + earlier tokens, head width].

    Gives `log_probabilities` of the next token, [sentences, beam, vocabulary], and the `next_past`.
    """
    sentences, beam, num_slots, heads, steps, head_width = past.shape
    past = past.reshape([-1, num_slots, heads, steps, head_width])
    mask = model.source_mask(source)
    slots = []
    x = model.embed_target(tokens.reshape([-1, 1]), steps - 1)
    for number, layer in enumerate(model.decoder.children()):
        keys = 2 * number
        values = 2 * number + 1
        earlier = Context(past[:, keys], past[:, values])
        x = layer.step(x, _CacheBehindBlank(Context(memory[:, keys], memory[:, values]), earlier), mask)
        slots += [earlier.keys, earlier.values]  # which the step has extended
    logits = model.logits(model.decoder_norm(x))
    return {
        "log_probabilities": log_softmax(logits).reshape([sentences, beam, logits.shape[1]]),
        "next_past": paddle.stack(slots, axis=1).reshape([sentences, beam, num_slots, heads, steps + 1, head_width]),
    }
