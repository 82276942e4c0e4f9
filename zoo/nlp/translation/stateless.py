"""The encoder and one decoder step as functions of tensors alone, which an export can hold, and a search over them.

`memory` and `past` stack each decoder layer's keys and values: slot 2n has layer n's keys, and 2n + 1 its values.
"""

from collections.abc import Callable, Mapping

import numpy as np
import paddle
from paddle import Tensor

from zoo.nlp.translation.layers import Context, LayerCache
from zoo.nlp.translation.transformer import Transformer
from zoo.task import Inputs


class _CacheBehindBlank(LayerCache):
    """The past starts with a blank position, since not every runtime takes an empty tensor."""

    def extend(self, new: Context) -> Context:
        whole = LayerCache.extend(self, new)
        return Context(whole.keys[:, :, 1:], whole.values[:, :, 1:])


def encode(model: Transformer, source: Tensor) -> dict[str, Tensor]:
    """[sentences, length] -> `memory`, [sentences, slots, heads, length, head width]"""
    states, slots = model.encode(source)[0], []
    for layer in model.decoder.children():
        context = layer.cross_attention.context(states, source.shape[0])
        slots += [context.keys, context.values]
    return {"memory": paddle.stack(slots, axis=1)}


def decode_step(model: Transformer, source: Tensor, memory: Tensor, tokens: Tensor, past: Tensor) -> dict[str, Tensor]:
    """`tokens` [sentences, beam] follow `past`, [sentences, beam, slots, heads, 1 + earlier tokens, head width].

    Gives `log_probabilities` of the next token, [sentences, beam, vocabulary], and the `next_past`.
    """
    sentences, beam, num_slots, heads, steps, head_width = past.shape
    past, mask, slots = past.reshape([-1, num_slots, heads, steps, head_width]), model.source_mask(source), []
    x = model.embed_target(tokens.reshape([-1, 1]), steps - 1)
    for number, layer in enumerate(model.decoder.children()):
        keys, values = 2 * number, 2 * number + 1
        earlier = Context(past[:, keys], past[:, values])
        x = layer.step(x, _CacheBehindBlank(Context(memory[:, keys], memory[:, values]), earlier), mask)
        slots += [earlier.keys, earlier.values]  # which the step has extended
    logits = model.logits(model.decoder_norm(x))
    logits = logits - logits.max(axis=1, keepdim=True)
    log_probabilities = logits - logits.exp().sum(axis=1, keepdim=True).log()  # `log_softmax` is slow on a CPU
    return {
        "log_probabilities": log_probabilities.reshape([sentences, beam, logits.shape[1]]),
        "next_past": paddle.stack(slots, axis=1).reshape([sentences, beam, num_slots, heads, steps + 1, head_width]),
    }


class HostDecoder:
    """The `Decoder` of beam search over these two functions. It keeps their state in NumPy."""

    def __init__(
        self, step: Callable[[Inputs], dict[str, Tensor]], source: np.ndarray, encoded: Mapping[str, Tensor]
    ) -> None:
        self._step, self._source, self._memory = step, source, encoded["memory"].numpy()
        sentences, slots, heads, _, head_width = self._memory.shape
        self._past = np.zeros((sentences, 1, slots, heads, 1, head_width), np.float32)

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        tokens = tokens.astype(np.int64).reshape(self._past.shape[:2])
        batch = {"source": self._source, "memory": self._memory, "tokens": tokens, "past": self._past}
        outputs = self._step(Inputs(batch, paddle.to_tensor))
        self._past, scores = outputs["next_past"].numpy(), outputs["log_probabilities"].flatten(0, 1)
        values, ids = paddle.topk(scores, min(count, scores.shape[1]))
        return values.numpy(), ids.numpy()

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        shape = self._past.shape[2:]
        self._past = self._past.reshape(-1, *shape)[hypotheses].reshape(len(sentences), -1, *shape)
        if len(sentences) < len(self._source):
            self._source, self._memory = self._source[sentences], self._memory[sentences]
