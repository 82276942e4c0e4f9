"""Sequences of layers that the CPU fuses into one or two kernels. On other devices they run one after the other.

A fused layer is not called, so its hooks would not run. Maps are fused only while they are channels-last, and a
model with a user's hook never is.
"""

from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.kernels import ops, paths, softmax, tracing
from zoo.kernels.switch import is_on, may_fuse, takes
from zoo.runtime import layer_internals
from zoo.runtime.layout import is_channels_last
from zoo.runtime.patching import has_own_forward


def conv_norm(
    conv: nn.Layer, norm: nn.Layer | None, x: Tensor, shortcut: Tensor | None = None, relu: bool = False
) -> Tensor:
    """`relu(norm(conv(x)) + shortcut)`. A frozen batch norm is folded into `conv`."""
    if is_channels_last() and may_fuse():
        return _fused(conv, norm, x, shortcut, relu)
    y = conv(x)
    y = y if norm is None else norm(y)
    y = y if shortcut is None else y + shortcut
    y = ops.relu(y) if relu else y
    tracing.hold([x, shortcut])
    return y


def _fused(conv: nn.Layer, norm: nn.Layer | None, x: Tensor, shortcut: Tensor | None, relu: bool) -> Tensor:
    is_stock = type(conv) is nn.Conv2D
    keeps_inner = False  # the convolution's result
    if is_stock and (norm is None or paths.can_fold(conv, norm)):
        y = paths.conv2d(conv, x, shortcut, relu, norm)
    elif is_stock and norm is not None and paths.is_map_norm(norm):
        y = paths.conv2d_norm(conv, norm, x, shortcut, relu)
        keeps_inner = True
    elif type(conv) is nn.Conv2DTranspose and norm is None and shortcut is None:
        y = paths.conv2d_transpose(conv, x, relu)
    else:
        y = normalised(norm, conv(x), shortcut, relu)
        tracing.hold([x])
        return y
    if y is not None:
        return y
    mark = tracing.start()
    y = _finished(conv(x) if norm is None else norm(conv(x)), shortcut, relu)
    tracing.hold([x])
    if keeps_inner:
        return tracing.as_kernel(mark, y, [x, _for_mask(norm, y, shortcut, relu)], own=tracing.is_grad_enabled())
    has_own_gradient = norm is not None or (relu and shortcut is None)  # for the convolution's result
    return tracing.as_kernel(mark, y, [x, y if relu else None], temporary=has_own_gradient)


def _for_mask(norm: nn.Layer | None, y: Tensor, shortcut: Tensor | None, relu: bool) -> Tensor | None:
    """The result, if a norm's kernel keeps it for the ReLU's gradient."""
    is_fixed = norm is not None and paths.is_batch_norm(norm) and layer_internals.uses_stored_statistics(norm)
    return y if relu and (shortcut is not None or is_fixed) else None


def _finished(y: Tensor, shortcut: Tensor | None, relu: bool) -> Tensor:
    result = y if shortcut is None else y + shortcut
    result = ops.relu(result) if relu else result
    tracing.hold([y, shortcut])
    return result


def normalised(norm: nn.Layer | None, x: Tensor, shortcut: Tensor | None, relu: bool) -> Tensor:
    """`relu(norm(x) + shortcut)`"""
    if norm is None or not paths.is_map_norm(norm):
        return _finished(x if norm is None else norm(x), shortcut, relu)
    y = paths.map_norm(norm, x, shortcut, relu)
    if y is not None:
        return y
    mark = tracing.start()
    y = _finished(norm(x), shortcut, relu)
    tracing.hold([x])
    return tracing.as_kernel(mark, y, [x, _for_mask(norm, y, shortcut, relu)])


def squeeze_excite(reduce: nn.Layer, expand: nn.Layer, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
    """Each map times its gate, which two linear layers make of the means. A ReLU follows a `shortcut`'s sum."""
    x, squeezed = ops.fork(x)
    gains = F.sigmoid(expand(linear_relu(reduce, ops.global_mean(squeezed))))
    return ops.gate(x, gains, shortcut, relu=shortcut is not None)


def conv_norm_excite(
    conv: nn.Layer, norm: nn.Layer, reduce: nn.Layer, expand: nn.Layer, x: Tensor, shortcut: Tensor
) -> Tensor:
    """`squeeze_excite(reduce, expand, norm(conv(x)), shortcut)`"""
    is_plain = type(conv) is nn.Conv2D and paths.is_batch_norm(norm) and all(map(_is_plain_linear, (reduce, expand)))
    has_kernel = is_plain and (paths.can_fold(conv, norm) or not layer_internals.uses_stored_statistics(norm))
    can_fuse = has_kernel and is_channels_last()
    y = paths.conv2d_excite(conv, norm, reduce, expand, x, shortcut) if can_fuse else None
    if y is not None:
        return y
    mark = tracing.start()
    y = squeeze_excite(reduce, expand, conv_norm(conv, norm, x), shortcut)
    tracing.hold([x, shortcut])
    return tracing.as_kernel(mark, y, [x, y], own=tracing.is_grad_enabled()) if can_fuse else y


def _is_plain_linear(layer: nn.Layer) -> bool:
    return may_fuse() and type(layer) is nn.Linear and not (layer_internals.hooks(layer) or has_own_forward(layer))


def linear_relu(layer: nn.Layer, x: Tensor, rate: float = 0.0, training: bool = False) -> Tensor:
    """`dropout(relu(layer(x)))`"""
    can_fuse = _is_plain_linear(layer) and rate < 1
    y = paths.linear(layer, x, True, rate if training else 0.0) if can_fuse and is_on() else None
    if y is not None:
        return y
    mark = tracing.start()
    y = ops.dropout(ops.relu(layer(x)), rate, training)
    tracing.hold([x])
    return tracing.as_kernel(mark, y, [x, y], temporary=1) if can_fuse else y


def linear_cross_entropy(layer: nn.Layer, x: Tensor, labels: Tensor) -> Tensor:
    """`cross_entropy(layer(x), labels)` in float32. [rows, width] and [rows] -> [rows]"""
    can_fuse = _is_plain_linear(layer)
    losses = paths.linear_cross_entropy(layer, x, labels) if can_fuse and is_on() else None
    if losses is not None:
        return losses
    mark = tracing.start()
    losses = ops.cross_entropy(layer(x).astype("float32"), labels)
    tracing.hold([x])
    return tracing.as_kernel(mark, losses, [x], own=layer.weight.shape[1], temporary=x.shape[1]) if can_fuse else losses


def table_logits(table: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """`dot_with_rows(x, table) + bias`, in the table's precision."""
    logits = ops.dot_with_rows(x, table).astype(table.dtype)
    return logits if bias is None else logits + bias


def table_cross_entropy(
    table: Tensor, x: Tensor, labels: Tensor, smoothing: float = 0.0, bias: Tensor | None = None
) -> Tensor:
    """That of `table_logits`, with `smoothing` spread over all classes. -> [rows]

    Smoothing adds `smoothing * (the label's logit - the mean logit)`. Logits are linear in the table, so that term
    needs no tensor of [rows, classes].
    """
    suits = takes(x, table, bias) and x.ndim == 2 and x.shape[1:] == table.shape[1:]
    classes = ops.classes_for_kernel(labels, x.shape[0], table.shape[0]) if suits else None
    if classes is not None:
        return softmax.linear_cross_entropy(x, table, bias, labels=classes, smoothing=smoothing, transposed=True)
    mark = tracing.start()
    losses = ops.cross_entropy(table_logits(table, x, bias), labels)
    if smoothing and not tracing.is_for_kernels():  # their smoothing takes no memory
        margins = x.astype(table.dtype) * (F.embedding(labels, table) - ops.mean_row(table))
        losses = losses + smoothing * margins.sum(axis=1)
        if bias is not None:
            losses = losses + smoothing * (bias.gather(labels) - bias.mean())
    return tracing.as_kernel(mark, losses, [x], own=table.shape[0], temporary=x.shape[1])
