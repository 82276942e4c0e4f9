"""The kernels on feature maps, channels-last or fused from several operations, against PyTorch in float64."""

import numpy as np
import paddle
import pytest
import torch
import torchvision
from hypothesis import assume, example, given
from hypothesis import strategies as st
from paddle import nn
from torch.nn import functional as TF

from tests.kernels.comparing import Layers, compare, flags, seeds, sizes
from zoo import kernels
from zoo.cv.detection import pooling
from zoo.cv.layers import Norm, normalise
from zoo.kernels import fusion, ops

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))
maps = st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 8, 17, 40, 70]), sizes, sizes)


def finished(y, shortcut, has_shortcut, relu):
    y = y + shortcut if has_shortcut else y + 0 * shortcut
    return y.relu() if relu else y


CONVOLUTIONS = st.sampled_from(
    [
        # Channels in and out, groups, and taps.
        *((24, 20, 1, taps) for taps in ((1, 1), (3, 3), (3, 1), (5, 2))),
        *((5 * width, 5 * width, 5, (3, 3)) for width in (1, 2, 3, 4, 8, 16, 32, 48)),
        (150, 150, 150, (5, 5)),
        (20, 20, 10, (7, 7)),
        (12, 12, 3, (2, 1)),
        (6, 18, 6, (3, 3)),
        (3, 17, 1, (7, 7)),
    ]
)


@given(CONVOLUTIONS, maps, st.sampled_from([1, 1, 2, 3]), st.sampled_from([1, 1, 2, 6]), flags, flags, flags, seeds)
@example((24, 20, 1, (3, 3)), (3, 1, 17, 16), 1, 1, True, True, True, 0)
@example((24, 20, 1, (3, 3)), (3, 1, 17, 16), 1, 2, True, True, False, 1)
@example((24, 20, 1, (3, 1)), (3, 1, 16, 9), 1, 1, False, True, True, 2)
@example((160, 160, 5, (3, 3)), (3, 1, 17, 16), 2, 1, True, True, True, 3)
@example((40, 40, 5, (3, 3)), (3, 1, 17, 16), 1, 1, True, True, True, 4)
@example((80, 80, 5, (3, 3)), (3, 1, 17, 16), 1, 1, True, True, True, 5)
@example((150, 150, 150, (5, 5)), (3, 1, 17, 16), 2, 1, True, True, True, 6)
def test_a_convolution_with_a_bias_or_a_folded_norm(kind, shape, stride, gap, has_shortcut, relu, is_folded, seed):
    (channels, outputs, groups, taps), rng = kind, np.random.default_rng(seed)
    padding = [gap * (side // 2) for side in taps]
    conv, norm = nn.Conv2D(channels, outputs, taps, stride, padding, gap, groups), Norm("frozen")(outputs)
    for tensor in (*norm.parameters(), conv.bias):
        tensor.set_value(rng.uniform(0.5, 2, outputs).astype(np.float32))
        tensor.stop_gradient = True
    fixed = [
        torch.tensor(one.numpy()).double() for one in (norm._mean, norm._variance, norm.weight, norm.bias, conv.bias)
    ]

    def theirs(x, shortcut, weight, bias=fixed[-1]):
        y = TF.conv2d(x, weight, bias, stride, padding, gap, groups)
        return finished(TF.batch_norm(y, *fixed[:4]) if is_folded else y, shortcut, has_shortcut, relu)

    def ours(x, shortcut):
        y = fusion.conv_norm(conv, norm if is_folded else None, x, shortcut if has_shortcut else None, relu)
        return y + 0 * shortcut

    shape = (shape[0], channels, *shape[2:])
    output = TF.conv2d(torch.zeros(shape), torch.zeros(conv.weight.shape), None, stride, padding, gap, groups).shape
    learning = [conv.weight] if is_folded else [conv.weight, conv.bias]
    assert compare(ours, theirs, shape, output, layers=[conv, norm], seed=seed, learning=learning) == ["conv2d"]


@given(maps, st.sampled_from(["batch", "stock", "frozen", "group"]), flags, flags, seeds)
@example((2, 8, 60, 70), "batch", True, True, 0)
@example((2, 8, 60, 70), "group", False, True, 1)
def test_a_norm_with_a_sum_and_a_relu(shape, kind, has_shortcut, relu, seed):
    _, channels, height, width = shape
    assume(height * width > 2)
    conv = nn.Identity()
    norm = nn.BatchNorm2D(channels) if kind == "stock" else Norm(kind, max_groups=4)(channels)
    mean, variance = np.random.default_rng(seed).uniform(0.5, 2, (2, channels)).astype(np.float32)
    if kind != "group":
        norm._mean.set_value(mean)
        norm._variance.set_value(variance)
    seen = []

    def theirs(x, shortcut, *affine):
        seen.append(x.detach().numpy() + 9)
        if kind == "group":
            return finished(TF.group_norm(x + 9, norm._num_groups, *affine), shortcut, has_shortcut, relu)
        stored = [torch.tensor(one).double() for one in (mean, variance)]
        return finished(TF.batch_norm(x + 9, *stored, *affine, training=kind != "frozen"), shortcut, has_shortcut, relu)

    def ours(x, shortcut):
        return fusion.normalised(norm, conv(x + 9), shortcut if has_shortcut else None, relu) + 0 * shortcut

    assert len(compare(ours, theirs, shape, shape, layers=[norm], seed=seed, tolerance=3e-4)) == 1
    if kind != "group":
        share = 0 if kind == "frozen" else 0.1
        np.testing.assert_allclose(norm._mean.numpy(), mean + share * (seen[0].mean((0, 2, 3)) - mean), 1e-5)
        np.testing.assert_allclose(norm._variance.numpy(), variance + share * (seen[0].var((0, 2, 3)) - variance), 1e-5)


@given(maps, sizes, seeds)
def test_a_transposed_convolution_with_a_relu(shape, outputs, seed):
    conv = nn.Conv2DTranspose(shape[1], outputs, 2, 2)

    def ours(x):
        return fusion.conv_norm(conv, None, x, relu=True)

    compare(ours, lambda *given: TF.conv_transpose2d(*given, 2).relu(), shape, layers=[conv], seed=seed)


@given(maps, st.tuples(sizes, sizes), flags, flags, seeds)
def test_operations_on_maps_in_either_layout(shape, size, last, flag, seed):
    def check(ours, theirs, *shapes):
        compare(ours, theirs, *(shapes or [shape]), last=last, seed=seed)

    check(
        lambda x, gains, shortcut: ops.gate(x, gains, shortcut, flag),
        lambda x, gains, shortcut: finished(x * gains[..., None, None], shortcut, True, flag),
        *(shape, shape[:2], shape),
    )
    check(ops.global_mean, lambda x: x.mean((2, 3)))
    check(ops.log_softmax_of_maps, lambda x: x.log_softmax(1))
    check(lambda x: ops.max_pool2d(x, 3, 2, 1), lambda x: TF.max_pool2d(x, 3, 2, 1))
    check(lambda x: ops.upsample_nearest(x, 2), lambda x: TF.interpolate(x, scale_factor=2))
    check(lambda x: ops.adaptive_avg_pool2d(x, size[0]), lambda x: TF.adaptive_avg_pool2d(x, size[0]))
    check(lambda x: ops.expand_pixel(x, size), lambda x: x.expand(-1, -1, *size), (*shape[:2], 1, 1))
    larger = [side + 1 for side in size]
    check(lambda x: ops.resize_bilinear(x, larger, flag), lambda x: TF.interpolate(x, larger, None, "bilinear", flag))
    wider = (shape[0], size[0], *shape[2:])
    check(
        lambda *parts: ops.concat(parts, kernels.layout.channel_axis()),
        lambda *parts: torch.cat(parts, 1),
        shape,
        wider,
    )


@given(maps)
def test_normalising_images(shape):
    images = paddle.to_tensor(np.random.default_rng(0).integers(256, size=(shape[0], *shape[2:], 3), dtype=np.uint8))
    mean, std = (0.4, 0.5, 0.6), (0.2, 0.3, 0.1)
    with kernels.tuned(Layers(), channels_last=True):
        np.testing.assert_allclose(normalise(images, mean, std).numpy(), (images.numpy() / 255 - mean) / std, atol=1e-5)


@given(maps, st.sampled_from([1, 3, 7]), flags, flags, seeds)
def test_roi_align_over_a_pyramid(shape, size, aligned, last, seed):
    rng, (count, channels, height, width) = np.random.default_rng(seed), shape
    corners = rng.uniform(-3, [8 * width, 8 * height], (3 * count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 90, corners.shape)]).astype(np.float32)
    levels = rng.integers(2, size=len(boxes))

    def theirs(*pyramid):
        rows = torch.tensor(np.column_stack([np.repeat(np.arange(count), 3), boxes]))
        pooled = [
            torchvision.ops.roi_align(level, rows, size, 1 / stride, 0 if aligned else 2, aligned)
            for level, stride in zip(pyramid, (4, 8), strict=True)
        ]
        return torch.where(torch.tensor(levels)[:, None, None, None] == 0, *pooled)

    def ours(*pyramid):
        return pooling.pool_known(pyramid, np.split(boxes, count), size, levels, aligned)

    compare(ours, theirs, (count, channels, 2 * height, 2 * width), shape, last=last, seed=seed)


@given(maps, flags, seeds)
def test_the_gradients_of_a_fork_add_up(shape, uses_both, seed):
    def ours(x):
        first, second = ops.fork(x)
        return ops.dropout(ops.relu(second), 1e-12, True, shortcut=first) if uses_both else ops.relu(second)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ops, "_MIN_FORKED_VALUES", 1)
        compare(lambda x: ours(x) + 9, lambda x: x.relu() + uses_both * x + 9, shape, seed=seed)


def torch_norm(norm, kind, x, scale, shift):
    if kind == "group":
        return TF.group_norm(x, norm._num_groups, scale, shift)
    stored = [torch.full_like(scale, value) for value in (0, 1)]
    return TF.batch_norm(x, *stored, scale, shift, training=kind == "batch")


@given(maps, sizes, st.sampled_from(["batch", "frozen", "group"]), flags, flags, seeds)
@example((2, 8, 60, 70), 17, "batch", False, True, 0)
def test_a_convolution_and_its_norm_are_one_kernel(shape, outputs, kind, has_shortcut, relu, seed):
    assume(shape[2] * shape[3] > 8)
    conv, norm = nn.Conv2D(shape[1], outputs, 3, 1, 1, bias_attr=False), Norm(kind, max_groups=4)(outputs)

    def theirs(x, shortcut, weight, *affine):
        return finished(torch_norm(norm, kind, TF.conv2d(x, weight, padding=1), *affine), shortcut, has_shortcut, relu)

    def ours(x, shortcut):
        return fusion.conv_norm(conv, norm, x, shortcut if has_shortcut else None, relu) + 0 * shortcut

    output = (shape[0], outputs, *shape[2:])
    assert len(compare(ours, theirs, shape, output, layers=[conv, norm], seed=seed, tolerance=3e-4)) == 1


@given(maps, sizes, sizes, st.sampled_from(["batch", "batch", "frozen", "folded", "group"]), seeds)
@example((3, 8, 60, 70), 17, 3, "batch", 0)
@example((3, 8, 6, 7), 17, 3, "folded", 0)
def test_the_end_of_a_squeeze_and_excitation_block(shape, outputs, hidden, kind, seed):
    assume(shape[2] * shape[3] > 8 and shape[1] > 1)
    conv = nn.Conv2D(shape[1], outputs, 1, bias_attr=False)
    norm = Norm(kind.replace("folded", "frozen"), max_groups=4)(outputs)
    layers = [conv, norm, nn.Linear(outputs, hidden), nn.Linear(hidden, outputs)]
    norm.weight.stop_gradient = norm.bias.stop_gradient = kind == "folded"
    seen = []

    def theirs(x, shortcut, weight, *others):
        *affine, reduce, reduce_bias, expand, expand_bias = others
        seen.append(TF.conv2d(x + 1, weight))
        z = torch_norm(norm, kind, seen[0], *(affine or torch.tensor([[1.0], [0.0]]).double().repeat(1, outputs)))
        gates = ((z.mean((2, 3)) @ reduce + reduce_bias).relu() @ expand + expand_bias).sigmoid()
        return (z * gates[..., None, None] + shortcut).relu()

    def ours(x, shortcut):
        return fusion.conv_norm_excite(*layers, x + 1, shortcut)

    taken = compare(ours, theirs, shape, (shape[0], outputs, *shape[2:]), layers=layers, seed=seed, tolerance=5e-4)
    assert len(taken) == 1 or kind in ("frozen", "group")
    if kind == "batch":
        values = seen[0].detach().numpy()
        np.testing.assert_allclose(norm._mean.numpy(), 0.1 * values.mean((0, 2, 3)), 1e-4, 1e-6)
        np.testing.assert_allclose(norm._variance.numpy(), 0.9 + 0.1 * values.var((0, 2, 3)), 1e-4)


@pytest.mark.parametrize("kind", ["batch", "frozen", "group"])
def test_a_kernel_that_writes_over_what_it_kept_can_run_twice_and_leaves_its_inputs(kind):
    layers = [nn.Conv2D(8, 8, 1), Norm(kind, max_groups=2)(8), nn.Linear(8, 2), nn.Linear(2, 8)]
    x = paddle.randn([2, 5, 4, 8])
    x.stop_gradient = False
    before = x.numpy()
    with kernels.tuned(Layers(layers), channels_last=True):
        y = fusion.conv_norm_excite(*layers, fusion.conv_norm(*layers[:2], x, relu=True), x)
        with paddle.no_grad():
            again = fusion.conv_norm_excite(*layers, fusion.conv_norm(*layers[:2], x, relu=True), x)
    first, second = (paddle.grad((y * y).sum(), x, retain_graph=retains)[0].numpy() for retains in (True, False))
    assert first.any() and np.array_equal(first, second) and np.array_equal(x.numpy(), before)
    np.testing.assert_allclose(again.numpy(), y.numpy(), atol=1e-5)
