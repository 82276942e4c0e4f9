"""Sparse gradients for embedding tables, so that a step's time does not grow with their size.

A table asks for them with `sparse=True`. Paddle's own sparse gradient is not used, since it cannot be clipped, summed
over ranks or traced. The lookup runs outside the graph, and its result becomes a leaf: that leaf's gradient and the ids
are the table's gradient.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import paddle
from paddle import Tensor, nn

from zoo.errors import ConfigError
from zoo.kernels import tracing
from zoo.kernels.autograd import hookable
from zoo.kernels.bags import EmbeddingBag
from zoo.kernels.rows import SparseGradient
from zoo.runtime import compat, layer_internals
from zoo.runtime.patching import has_own_forward, wrapped


class Lookup(NamedTuple):
    path: str  # of the table
    layer: nn.Layer
    ids: Tensor
    result: Tensor


def _is_plain_table(layer: nn.Layer, table: Tensor) -> bool:
    """Whether all that the layer does with the table is to look rows up."""
    return (
        type(layer).forward in (nn.Embedding.forward, EmbeddingBag.forward)
        and not has_own_forward(layer)
        and layer_internals.is_sparse(layer)
        and not layer_internals.rescales_rows(layer)
        and table.dtype == paddle.float32
        and (not paddle.in_dynamic_mode() or compat.is_plain_parameter(table))
    )


def _obstacle(model: nn.Layer, table: Tensor, static: Collection[nn.Layer]) -> str | None:
    layers = layer_internals.all_layers(model)
    owners = {layer for layer in layers if any(one is table for one in layer.parameters(include_sublayers=False))}
    if not all(_is_plain_table(layer, table) for layer in owners):
        return "it is shared with another kind of layer, or its layer is not a plain float32 embedding lookup"
    if any(owners.intersection(layer_internals.all_layers(layer)) for layer in static):
        return "it is inside a static graph; remove it from the architecture's `static_layers`"
    return None


class SparseTables:
    """The sparse embedding tables that one update trains. `notes` name any that fall back to a dense gradient."""

    def __init__(
        self,
        model: nn.Layer,
        parameters: Mapping[str, Tensor],
        static: Collection[nn.Layer],
        needs_dense: Callable[[str], str | None],
        fast: bool,
    ) -> None:
        """`static` are the layers that run as graphs. `needs_dense` tells why the table at a path must be dense."""
        paths = {id(parameter): path for path, parameter in parameters.items()}
        self._asking = [layer for layer in layer_internals.all_layers(model) if layer_internals.is_sparse(layer)]
        trained = {layer: paths[id(layer.weight)] for layer in self._asking if id(layer.weight) in paths}
        self.gradients: dict[str, SparseGradient] = {}  # by the table's path
        self.notes: list[str] = []
        for path in sorted(set(trained.values())):
            if obstacle := _obstacle(model, parameters[path], static) or needs_dense(path):
                self.notes.append(f"The table {path} gets dense updates, though it has sparse=True: {obstacle}.")
            else:
                self.gradients[path] = SparseGradient(parameters[path], fast)
        self._paths = {layer: path for layer, path in trained.items() if path in self.gradients}
        self.lookups: list[Lookup] = []  # since the last backward pass

    def applied(self) -> AbstractContextManager[None]:
        """For both passes, since gradient checkpointing repeats the forward pass during the backward one."""
        return self._applied() if self._asking else nullcontext()

    @contextmanager
    def _applied(self) -> Iterator[None]:
        try:
            with layer_internals.with_dense_gradients(self._asking), wrapped(self._paths, self._look_up):
                yield
        finally:
            self.lookups = []

    def _look_up(self, layer: nn.Layer, forward: Callable[..., Tensor], x: Tensor) -> Tensor:
        if not tracing.is_grad_enabled() or layer.weight.stop_gradient:
            return forward(x)
        layer.weight.stop_gradient = True
        try:
            result = forward(x)
        finally:
            layer.weight.stop_gradient = False
        result.stop_gradient = False
        self.lookups.append(Lookup(self._paths[layer], layer, x, result))
        return hookable(result) if paddle.in_dynamic_mode() else result  # a leaf could not be changed in place

    def finish_backward(self) -> None:
        """Adds the gradients of the lookups to those of the tables."""
        lookups = self.lookups
        self.lookups = []
        for path, layer, ids, result in lookups:
            if result.grad is not None:
                self.gradients[path].add(_with_negative_padding(layer, ids), result.grad)
        for path, gradient in self.gradients.items():
            if gradient.table.grad is not None:
                raise ConfigError(
                    f"The table {path} has sparse=True, but the model also uses its weight directly, which "
                    "gives every row a gradient; use sparse=False."
                )


def _with_negative_padding(layer: nn.Layer, ids: Tensor) -> Tensor:
    padding_id, _ = layer_internals.embedding_settings(layer)
    if padding_id is None:
        return ids
    return paddle.where(ids == padding_id % layer.weight.shape[0], paddle.full_like(ids, -1), ids)
