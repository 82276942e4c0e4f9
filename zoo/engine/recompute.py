"""Gradient checkpointing: keep only a block's inputs, and run the block again in the backward pass.

Paddle's own `recompute` gives a block no gradients when its input needs none, as a first block's does.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import paddle
from paddle import Tensor, nn

from zoo.errors import ConfigError
from zoo.kernels.autograd import hookable
from zoo.kernels.passes import is_single_pass, pass_on, running_pass
from zoo.runtime.patching import Arguments, wrapped

Autocast = Callable[[], AbstractContextManager[Any]]


def _as_tuple(outputs: Any) -> tuple[Tensor, ...]:
    return tuple(outputs) if isinstance(outputs, list | tuple) else (outputs,)


def _reject_second_pass() -> None:
    """A `PyLayer` crashes in a second pass. Under `paddle.grad`, the replay would add to the weights' gradients."""
    if any(running_pass()):
        error = ConfigError(
            "train.recompute (gradient checkpointing) does not work with paddle.grad or retain_graph=True, which this "
            "model or its loss uses; set train.recompute=false."
        )
        pass_on(error)
        raise error


class _Replay(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], autocast: Autocast, anchor: Tensor, *inputs: Tensor) -> Any:
        ctx.run = run
        ctx.autocast = autocast
        ctx.random_state = paddle.get_rng_state()
        ctx.constant = [tensor.stop_gradient for tensor in inputs]
        ctx.save_for_backward(*inputs)
        return run(*inputs)

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        _reject_second_pass()
        inputs = [tensor.detach() for tensor in ctx.saved_tensor()]
        for tensor, constant in zip(inputs, ctx.constant, strict=True):
            tensor.stop_gradient = constant
        random_state = paddle.get_rng_state()
        paddle.set_rng_state(ctx.random_state)  # so that dropout drops the same units
        with paddle.set_grad_enabled(True), ctx.autocast():
            outputs = _as_tuple(ctx.run(*inputs))
        paddle.set_rng_state(random_state)
        pairs = [pair for pair in zip(outputs, output_grads, strict=True) if not pair[0].stop_gradient]
        if pairs:
            paddle.autograd.backward([output for output, _ in pairs], [grad for _, grad in pairs])
        grads = [x.grad if x.stop_gradient or x.grad is not None else paddle.zeros_like(x) for x in inputs]
        return paddle.zeros([]), *grads


def recomputing(blocks: Iterable[nn.Layer], autocast: Autocast) -> AbstractContextManager[None]:
    """A block may take tensors or lists of them, and must return a tensor or a flat sequence of tensors.

    The second run updates BatchNorm's statistics again; the caller restores them.
    """

    def replayed(block: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        inputs = Arguments.tensors(args, kwargs)
        if all(tensor.stop_gradient for tensor in (*inputs, *block.parameters())):
            return forward(*args, **kwargs)  # frozen, so nothing is stored anyway
        arguments = Arguments(args, kwargs)

        def run(*tensors: Tensor) -> Any:
            positional, named = arguments.filled(tensors)
            return forward(*positional, **named)

        anchor = paddle.zeros([])
        anchor.stop_gradient = False  # makes Paddle call `backward` even if no input needs a gradient
        outputs = _Replay.apply(run, autocast, anchor, *inputs)
        # A PyLayer drops what a hook on its own output returns.
        return outputs if is_single_pass() else paddle.utils.map_structure(hookable, outputs)

    return wrapped(blocks, replayed)
