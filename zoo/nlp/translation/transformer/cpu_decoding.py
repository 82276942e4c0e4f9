"""`CachedDecoder` for a loaded model on the CPU's kernels, which it calls on arrays.

A step for one sentence is some two hundred small operations. As tensors, they would take longer than their arithmetic.
"""

from typing import cast

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.kernels import packing
from zoo.kernels.autograd import empty, view
from zoo.kernels.native import call
from zoo.kernels.products import Epilogue, product
from zoo.kernels.softmax import attention_weights
from zoo.kernels.switch import takes
from zoo.nlp.layers import Attention, Residual
from zoo.nlp.translation.transformer.layers import DecoderLayer
from zoo.nlp.translation.transformer.network import Transformer
from zoo.runtime import layer_internals
from zoo.runtime.patching import has_own_forward


class _Linear:
    def __init__(self, layer: nn.Linear) -> None:
        self._weight = view(layer.weight)
        self._bias = None if layer.bias is None else view(layer.bias)

    def __call__(
        self, x: np.ndarray, shortcut: np.ndarray | None = None, relu: bool = False, out: np.ndarray | None = None
    ) -> np.ndarray:
        out = np.empty((len(x), self._weight.shape[1]), np.float32) if out is None else out
        return product(x, self._weight, out, epilogue=Epilogue(None, self._bias, shortcut, relu))


class _Norm:
    """A LayerNorm, or without one nothing."""

    def __init__(self, layer: nn.Layer | None) -> None:
        self._settings = None
        if isinstance(layer, nn.LayerNorm) and layer.weight is not None and layer.bias is not None:
            self._settings = view(layer.weight), view(layer.bias), layer_internals.layer_norm_settings(layer)[1]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self._settings is None:
            return x
        scale, shift, epsilon = self._settings
        y = np.empty_like(x)
        call("layer_norm", x, scale, shift, y, np.empty((len(x), 2), np.float32), *x.shape, epsilon)
        return y


def _norms(residual: Residual) -> tuple[_Norm, _Norm]:
    """Ahead of the sub-layer, and after the sum."""
    return (_Norm(residual.norm), _Norm(None)) if residual.spec.pre_norm else (_Norm(None), _Norm(residual.norm))


class _Attention:
    def __init__(self, layer: Attention, residual: Residual) -> None:
        self.query, self.key, self.value, self._out = map(_Linear, (layer.query, layer.key, layer.value, layer.out))
        self.before, self._after = _norms(residual)

    def __call__(
        self, x: np.ndarray, branch: np.ndarray, keys: np.ndarray, values: np.ndarray, mask: np.ndarray | None
    ) -> np.ndarray:
        """`branch` is `before(x)`. The keys and values are [rows, heads, length, width / heads]."""
        rows, heads, _, width = keys.shape
        query = self.query(branch)
        by_head = query.reshape(rows, -1, heads, width).swapaxes(1, 2)
        weights = attention_weights(by_head, keys, mask, np.empty((*by_head.shape[:3], keys.shape[2]), np.float32))
        product(weights, values, by_head)
        return self._after(self._out(query, x))


class _Layer:
    def __init__(self, layer: DecoderLayer) -> None:
        self._heads = layer.attention.spec.heads
        self._attention = _Attention(layer.attention, layer.around_attention)
        self._cross_attention = _Attention(layer.cross_attention, layer.around_cross_attention)
        self._expand = _Linear(layer.ffn.expand)
        self._reduce = _Linear(layer.ffn.reduce)
        self._before, self._after = _norms(layer.around_ffn)

    def step(self, x: np.ndarray, past: list[np.ndarray], source: list[np.ndarray], mask: np.ndarray) -> np.ndarray:
        """Both lists are keys and values. Those of the past are [position, hypotheses, width], and get their last."""
        branch = self._attention.before(x)
        self._attention.key(branch, out=past[0][-1])
        self._attention.value(branch, out=past[1][-1])
        keys, values = (one.reshape(*one.shape[:2], self._heads, -1).transpose(1, 2, 0, 3) for one in past)
        x = self._attention(x, branch, keys, values, None)
        x = self._cross_attention(x, self._cross_attention.before(x), source[0], source[1], mask)
        return self._after(self._reduce(self._expand(self._before(x), relu=True), x))


def _is_plain(model: Transformer) -> bool:
    layers = layer_internals.all_layers(model)
    return not any(layer_internals.hooks(layer) or has_own_forward(layer) for layer in layers) and takes(
        *model.parameters()
    )


class CPUDecoder:
    """The `Decoder` of beam search, for the sentences of `source`, which is [rows, length]."""

    def __init__(self, model: Transformer, source: Tensor) -> None:
        self._model = model
        self._layers = packing.kept(
            (model, "decoder"), lambda: [_Layer(cast(DecoderLayer, one)) for one in model.decoder]
        )
        self._norm = _Norm(model.decoder_norm)
        memory, mask = model.encode(source)
        self._mask = view(mask)
        contexts = (layer.cross_attention.context(memory, len(self._mask)) for layer in model.decoder)
        self._sources = [[view(context.keys), view(context.values)] for context in contexts]
        self._pasts = [[empty(1, len(self._mask), model.spec.width) for _ in range(2)] for _ in self._layers]

    @staticmethod
    def suits(model: Transformer) -> bool:
        """It calls no layer, so it is only for our own, with weights that stay as they are."""
        return packing.is_keeping() and not model.training and packing.kept((model, "plain"), lambda: _is_plain(model))

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        position = len(self._pasts[0][0]) - 1
        x = view(self._model.embed_target(paddle.to_tensor(tokens[:, None], "int64"), position))
        for layer, past, source in zip(self._layers, self._pasts, self._sources, strict=True):
            x = layer.step(x, past, source, self._mask)
        table = view(self._model.output_embedding)
        scores = product(self._norm(x), table.T, empty(len(x), len(table)))
        call("log_softmax", scores, scores, *scores.shape)
        count = min(count, len(table))
        ids = np.array([np.argpartition(row, -count)[-count:] for row in scores])
        rows = np.arange(len(scores))[:, None]
        ids = ids[rows, np.lexsort((ids, -scores[rows, ids]))]
        return scores[rows, ids], ids

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        """It also makes room for the next position."""
        if len(sentences) < len(self._mask):
            self._mask = self._mask[sentences]
            for source in self._sources:
                source[:] = [one[sentences] for one in source]
        for past in self._pasts:
            for slot, old in enumerate(past):
                past[slot] = empty(len(old) + 1, len(hypotheses), old.shape[2])
                np.take(old, hypotheses, 1, past[slot][:-1], "clip")
