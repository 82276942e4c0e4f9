"""BMN (Lin et al., 2019), as PaddlePaddle/models 1.8 released it for ActivityNet, and its loss.

Sequences are feature maps that are one cell wide, [N, channels, length, 1], or have their channels last.
"""

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Normal
from scipy import sparse

from zoo.kernels import fusion, layout, ops, tracing
from zoo.kernels.sparse import Rows, sparse_relu
from zoo.kernels.switch import takes
from zoo.module import Module, fan_in_uniform
from zoo.runtime.upload import to_tensor
from zoo.video.localisation.bmn.geometry import POSITIVE_TIOU, TIOU_BANDS, cell_rows, sampling_matrix

_GROUPS = 4


def _temporal_conv(in_channels: int, out_channels: int, kernel: int, groups: int = 1) -> nn.Conv2D:
    return nn.Conv2D(
        in_channels,
        out_channels,
        (kernel, 1),
        padding=(kernel // 2, 0),
        groups=groups,
        weight_attr=fan_in_uniform(in_channels * kernel),
        bias_attr=fan_in_uniform(in_channels * kernel),
    )


def _he_normal(fan_in: int) -> paddle.ParamAttr:
    """Paddle's default initialiser for a convolution."""
    return paddle.ParamAttr(initializer=Normal(0.0, (2 / fan_in) ** 0.5))


def _as_maps(x: Tensor) -> Tensor:
    """[N, height, width, channels] -> maps"""
    return x if layout.is_channels_last() else ops.transpose(x, [0, 3, 1, 2])


def _channels_last(maps: Tensor) -> Tensor:
    return maps if layout.is_channels_last() else ops.transpose(maps, [0, 2, 3, 1])


class PositionHead(Module):
    supports_channels_last = True

    def __init__(self, channels: int, num_outputs: int, groups: int) -> None:
        super().__init__()
        self.hidden = _temporal_conv(channels, channels, 3, groups)
        self.output = _temporal_conv(channels, num_outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        """A sequence -> logits, [N, length, outputs]"""
        return _channels_last(self.output(fusion.conv_norm(self.hidden, None, x, relu=True))).squeeze(2)


class SparseProduct(Module):
    """`relu(matrix @ x + bias)`, from [N, columns, channels] to [N, rows, channels]. Only the bias is trained.

    Without the CPU's kernel, the matrix is made dense for the call, once for the whole batch. It is in no checkpoint.
    """

    supports_channels_last = True

    def __init__(self, matrix: sparse.csr_array, channels: int) -> None:
        super().__init__()
        self.bias = self.create_parameter([channels], is_bias=True)
        entries = sparse.coo_array(matrix)
        self._places = np.ravel_multi_index((entries.row, entries.col), matrix.shape).astype(np.int32)[:, None]
        self._values = entries.data.astype(np.float32)
        self._shape = list(matrix.shape)
        self._rows = Rows.of(matrix.shape[0], entries.row, entries.col, entries.data)
        self._transposed = Rows.of(matrix.shape[1], entries.col, entries.row, entries.data)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = self._shape
        if takes(x, self.bias) and x.shape[1:] == [columns, *self.bias.shape]:
            return sparse_relu(x, self.bias, matrix=self._rows, transposed=self._transposed)
        mark = tracing.start()
        matrix = paddle.scatter_nd_add(paddle.zeros([rows * columns]), to_tensor(self._places), to_tensor(self._values))
        bias = paddle.matmul(paddle.ones([1, 1]), self.bias.unsqueeze(0))  # so AMP gives it the product's type
        y = F.relu(paddle.matmul(matrix.reshape([rows, columns]), x) + bias)
        tracing.hold([x, matrix])
        return tracing.as_kernel(mark, y, [y], temporary=1)


class BoundaryMatching(Module):
    """Each cell's samples of the sequence, and the two layers that see one cell at a time.

    The release samples first, which takes 164 MB a video, and then mixes the bins with a 3-D convolution. Both steps
    are linear, so here the convolution's weights are applied to the sequence, and the result is sampled. That gives
    the same output from a sparse product. Invalid cells are all alike, and are computed once.
    """

    supports_channels_last = True

    def __init__(self, in_channels: int, hidden: int, channels: int, length: int, durations: int, bins: int) -> None:
        super().__init__()
        self.by_bin = nn.Linear(in_channels, bins * hidden, _he_normal(in_channels * bins), bias_attr=False)
        self.sample = SparseProduct(sampling_matrix(length, durations, bins), hidden)
        self.reduce = nn.Linear(hidden, channels, _he_normal(hidden))
        self._cell_rows = cell_rows(length, durations).astype(np.int32)
        self._by_position = [0, length * bins, hidden]
        self._map_shape = [0, durations, length, channels]

    def forward(self, x: Tensor) -> Tensor:
        """A sequence -> maps of durations by starts"""
        cells = fusion.linear_relu(self.reduce, self.sample(self.by_bin(_channels_last(x)).reshape(self._by_position)))
        return _as_maps(paddle.index_select(cells, to_tensor(self._cell_rows), axis=1).reshape(self._map_shape))


class ConfidenceHead(Module):
    supports_channels_last = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convs = nn.LayerList(nn.Conv2D(channels, channels, 3, padding=1) for _ in range(2))
        self.output = nn.Conv2D(channels, 2, 1)

    def forward(self, maps: Tensor) -> Tensor:
        """-> logits, [N, durations, length, 2]"""
        for conv in self.convs:
            maps = fusion.conv_norm(conv, None, maps, relu=True)
        return _channels_last(self.output(maps))


class BMN(Module):
    supports_channels_last = True

    def __init__(
        self,
        feature_width: int = 400,
        length: int = 100,
        durations: int = 100,
        bins: int = 32,
        width: float = 1.0,
        num_classes: int | None = None,
    ) -> None:
        """With `num_classes`, a head that the release lacks classifies each position. Background is its output 0."""
        super().__init__()

        def scaled(channels: int) -> int:
            return _GROUPS * max(1, round(channels * width / _GROUPS))

        self._padding = -feature_width % _GROUPS
        inputs = (feature_width + self._padding, scaled(256))
        self.trunk = nn.LayerList(_temporal_conv(count, scaled(256), 3, _GROUPS) for count in inputs)
        self.start = PositionHead(scaled(256), 1, _GROUPS)
        self.end = PositionHead(scaled(256), 1, _GROUPS)
        self.narrow = _temporal_conv(scaled(256), scaled(128), 3)
        self.matching = BoundaryMatching(scaled(128), scaled(512), scaled(128), length, durations, bins)
        self.confidence = ConfidenceHead(scaled(128))
        self.classes = None if num_classes is None else PositionHead(scaled(256), num_classes + 1, 1)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        """[N, length, feature_width] -> logits in float32.

        `boundaries`, [N, length, 2], are of starts and ends. `confidence`, [N, durations, length, 2], are of each
        cell's tIoU and of its being an action. `classes` are [N, length, 1 + classes].
        """
        if self._padding:
            features = F.pad(features, [0, 0, 0, 0, 0, self._padding])
        x = _as_maps(features.unsqueeze(2))
        for conv in self.trunk:
            x = fusion.conv_norm(conv, None, x, relu=True)
        logits = {
            "boundaries": paddle.concat([self.start(x), self.end(x)], axis=2),
            "confidence": self.confidence(self.matching(fusion.conv_norm(self.narrow, None, x, relu=True))),
        }
        if self.classes is not None:
            logits["classes"] = self.classes(x)
        return {name: values.astype("float32") for name, values in logits.items()}


def _log_losses(logits: Tensor, is_positive: Tensor, is_used: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """Summed over the positives, and over the negatives."""
    positive = is_positive.astype("float32")
    losses = F.softplus(logits * (1 - 2 * positive))
    return (losses * positive).sum(axes), (losses * (is_used.astype("float32") - positive)).sum(axes)


def boundary_losses(logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Both are [N, length, 2]."""
    positive, negative = _log_losses(logits, targets > 0, targets >= 0, [0, 1])
    return {"start": positive[0], "not_start": negative[0], "end": positive[1], "not_end": negative[1]}


def confidence_losses(logits: Tensor, tious: Tensor, regression_weight: float) -> dict[str, Tensor]:
    """[N, durations, length, 2] and [N, durations, length]"""
    regressed, classified = paddle.unbind(logits, axis=3)
    positive, negative = _log_losses(classified, tious > POSITIVE_TIOU, tious >= 0, [0, 1, 2])
    errors = (F.sigmoid(regressed) - tious).square() * (regression_weight / 2)
    used, medium, high = ((over.astype("float32")) for over in (tious >= 0, *(tious > edge for edge in TIOU_BANDS)))
    return {
        "proposal": positive,
        "not_proposal": negative,
        "low_tiou": (errors * (used - medium)).sum(),
        "medium_tiou": (errors * (medium - high)).sum(),
        "high_tiou": (errors * high).sum(),
    }


def class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """[N, length, 1 + classes] and [N, length] -> []"""
    picked = paddle.maximum(classes, paddle.zeros_like(classes)).flatten()
    return (ops.cross_entropy(logits.flatten(0, 1), picked) * (classes >= 0).astype("float32").flatten()).sum()
