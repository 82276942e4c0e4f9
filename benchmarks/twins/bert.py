"""BERT from PyTorch's layers and its fused attention, as transformers builds it. Tensors have the zoo's names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch

from .twin import Twin

INPUTS = ("ids", "segments", "mask")


def activation(name: str) -> nn.Module:
    return nn.ReLU() if name == "relu" else nn.GELU("tanh" if name == "gelu_tanh" else "none")


def by_head(x: Tensor, heads: int) -> Tensor:
    """[rows, length, width] -> [rows, heads, length, width / heads]"""
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.query, self.key, self.value, self.out = (nn.Linear(config.width, config.width) for _ in range(4))
        self.key.bias.requires_grad_(False)  # it has no effect

    def forward(self, queries: Tensor, x: Tensor, mask: Tensor) -> Tensor:
        parts = (by_head(one, self.config.heads) for one in (self.query(queries), self.key(x), self.value(x)))
        y = F.scaled_dot_product_attention(*parts, mask, self.config.attention_dropout if self.training else 0.0)
        return self.out(y.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: Any, dropout: float = 0.0) -> None:
        super().__init__()
        self.expand = nn.Linear(config.width, config.ffn_width)
        self.activate = activation(config.activation)
        self.dropout = nn.Dropout(dropout)
        self.reduce = nn.Linear(config.ffn_width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.reduce(self.dropout(self.activate(self.expand(x))))


class Residual(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width, config.norm_epsilon)

    def forward(self, x: Tensor, output: Tensor) -> Tensor:
        return self.norm(x + self.dropout(output))


class Layer(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.around_attention = Residual(config)
        self.ffn = FeedForward(config)
        self.around_ffn = Residual(config)

    def forward(self, x: Tensor, mask: Tensor, first_only: bool) -> Tensor:
        queries = x[:, :1] if first_only else x
        x = self.around_attention(queries, self.attention(queries, x, mask))
        return self.around_ffn(x, self.ffn(x))


class TorchBert(nn.Module):
    """`config` is the `model` section. As in ours, the last layer computes only what a classifier reads."""

    def __init__(self, config: Any, num_tokens: int) -> None:
        super().__init__()
        self.words = nn.Embedding(max(config.vocabulary_size, num_tokens), config.width)
        self.positions = nn.Embedding(config.positions, config.width)
        self.segments = nn.Embedding(config.segments, config.width)
        self.task_types = nn.Embedding(config.task_types, config.width) if config.task_types else None
        self.norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor, summary_only: bool = False) -> Tensor:
        """[rows, length, width], or with `summary_only` [rows, width]"""
        x = self.words(ids) + self.positions.weight[: ids.shape[1]] + self.segments(segments)
        if self.task_types is not None:
            x = x + self.task_types.weight[0]
        x = self.dropout(self.norm(x))
        is_token = mask.bool()[:, None, None]
        for layer in self.layers:
            x = layer(x, is_token, summary_only and layer is self.layers[-1])
        return x[:, 0] if summary_only else x


class TorchClassifier(nn.Module):
    def __init__(self, backbone: nn.Module, config: Any, num_outputs: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.pooler = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(config.width, num_outputs)

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        return self.classifier(self.dropout(self.pooler(self.backbone(ids, segments, mask, True)).tanh()))


def initialised(model: nn.Module) -> nn.Module:
    for parameter in model.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=0.02)
    return model


def from_zoo(arrays: Mapping[str, np.ndarray], model: nn.Module) -> dict[str, Tensor]:
    """Our weights in PyTorch's layout."""
    linear = {f"{path}.weight" for path, layer in model.named_modules() if isinstance(layer, nn.Linear)}
    return {name: torch.from_numpy(np.array(x.T if name in linear else x, order="C")) for name, x in arrays.items()}


class TextClassifier(Twin):
    backbone_type: type[nn.Module] = TorchBert

    def build(self) -> nn.Module:
        known = self.task.description
        backbone = self.backbone_type(self.config.model, known.vocabulary_size)
        return initialised(TorchClassifier(backbone, self.config.model, len(known.classes) or 1))

    def _logits(self, model: nn.Module, batch: Batch) -> Tensor:
        return model(*(self.tensor(batch[name]) for name in INPUTS)).float()

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        known = self.task.description
        logits = self._logits(model, batch)
        labels = self.tensor(batch["label"])
        if known.is_regression:
            targets = (labels - known.target_mean) / known.target_std
            return F.mse_loss(logits[:, 0], targets, reduction="sum") / weights["squared_error"]
        return F.cross_entropy(logits, labels, reduction="sum") / weights["cross_entropy"]

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        known = self.task.description
        logits = self._logits(model, batch)
        return [logits * known.target_std + known.target_mean if known.is_regression else logits.softmax(1)]
