"""Running the decoder a token at a time.

`encode` and `decode_step` are functions of tensors alone, which an export can hold. Their `past` stacks the state of
`DecoderStep` in slots. `DeviceDecoder` keeps that state on the device.
"""

import numpy as np
import paddle
from paddle import Tensor

from zoo.nlp.translation.next_tokens import likeliest_tokens, log_softmax
from zoo.nlp.translation.seq2seq.network import Seq2Seq


def _first_state(model: Seq2Seq, source: Tensor) -> tuple[Tensor, list[Tensor]]:
    memory, *states = model.encode(source)
    return memory, [paddle.zeros_like(states[0]), *states]


def _next_state(model: Seq2Seq, tokens: Tensor, state: list[Tensor], memory: Tensor, mask: Tensor) -> list[Tensor]:
    token_gates = model.decoder.token_gates(model.target_embedding(tokens))
    following: list[Tensor] = model.decoder.step(token_gates, state, memory, mask)
    return following


class DeviceDecoder:
    """The `Decoder` of beam search, for the sentences of `source`, which is [rows, length]."""

    def __init__(self, model: Seq2Seq, source: Tensor) -> None:
        self._model = model
        self._memory, self._state = _first_state(model, source)
        self._mask = model.source_mask(source)

    def likeliest(self, tokens: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Append `tokens`, one for each hypothesis. Returns log-probabilities and ids, [hypotheses, count]."""
        self._state = _next_state(self._model, tokens, self._state, self._memory, self._mask)
        return likeliest_tokens(self._model.logits(self._state[0]), count)

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        values, ids = self.likeliest(paddle.to_tensor(tokens, "int64"), count)
        return values.numpy(), ids.numpy()

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        if len(sentences) < self._mask.shape[0]:
            rows = paddle.to_tensor(sentences)
            self._memory = paddle.gather(self._memory, rows)
            self._mask = paddle.gather(self._mask, rows)
        rows = paddle.to_tensor(hypotheses)
        self._state = [paddle.gather(part, rows) for part in self._state]

    def full_step(self, beam_size: int) -> dict[str, Tensor]:
        """A step with every beam full, with all that is alive after it and a row per sentence."""
        rows = self._mask.shape[0]
        self._state = [part.tile([beam_size, 1]) for part in self._state]
        values, _ = self.likeliest(paddle.zeros([rows * beam_size], "int64"), beam_size + 1)
        alive = {"log_probabilities": values, "memory": self._memory}
        alive |= {f"state_{slot}": part for slot, part in enumerate(self._state)}
        return {name: tensor.reshape([rows, -1]) for name, tensor in alive.items()}


def encode(model: Seq2Seq, source: Tensor) -> dict[str, Tensor]:
    """[sentences, length] -> `memory`, [sentences, length, width], and the first `past`, [sentences, slots, width]"""
    memory, state = _first_state(model, source)
    return {"memory": memory, "past": paddle.stack(state, axis=1)}


def decode_step(model: Seq2Seq, source: Tensor, memory: Tensor, tokens: Tensor, past: Tensor) -> dict[str, Tensor]:
    """`tokens` [sentences, beam] follow `past`, [sentences, beam, slots, width].

    Gives `log_probabilities` of the next token, [sentences, beam, vocabulary], and the `next_past`.
    """
    sentences, beam, num_slots, width = past.shape
    state = paddle.split(past.reshape([-1, num_slots * width]), num_slots, axis=1)
    state = _next_state(model, tokens.reshape([-1]), state, memory, model.source_mask(source))
    logits = model.logits(state[0])
    return {
        "log_probabilities": log_softmax(logits).reshape([sentences, beam, logits.shape[1]]),
        "next_past": paddle.concat(state, axis=1).reshape([sentences, beam, num_slots, width]),
    }
