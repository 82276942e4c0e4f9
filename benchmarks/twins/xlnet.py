"""XLNet in PyTorch, with our arithmetic: a batch shares its distances' keys. Tensors have the zoo's names."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .bert import FeedForward, Residual, TextClassifier, by_head


class RelativeAttention(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.query, self.key, self.value, self.position, self.out = (nn.Linear(width, width, False) for _ in range(5))
        self.content_bias, self.position_bias, self.segment_bias = (nn.Parameter(torch.zeros(width)) for _ in range(3))
        self.segment_keys = nn.Parameter(torch.zeros(2, width))

    def forward(self, x: Tensor, distances: Tensor, apart: Tensor, mask: Tensor) -> Tensor:
        heads = self.config.heads
        length = x.shape[1]
        query, keys, values = (by_head(layer(x), heads) for layer in (self.query, self.key, self.value))
        positions = by_head(self.position(distances), heads)
        by_distance = (query + self.position_bias.view(heads, 1, -1)) @ positions.mT
        by_distance = by_distance.flatten(2)[..., length:].unflatten(2, (length, -1))[..., :length]
        gap = (self.segment_keys[1] - self.segment_keys[0]).view(heads, -1, 1)
        by_segment = ((query + self.segment_bias.view(heads, 1, -1)) @ gap) * apart
        added = (by_distance + by_segment) * query.shape[3] ** -0.5 + mask
        rate = self.config.attention_dropout if self.training else 0.0
        query = query + self.content_bias.view(heads, 1, -1)
        y = F.scaled_dot_product_attention(query.to(keys.dtype), keys, values, added.to(keys.dtype), rate)
        return self.out(y.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.attention = RelativeAttention(config)
        self.around_attention = Residual(config)
        self.ffn = FeedForward(config, config.dropout)
        self.around_ffn = Residual(config)

    def forward(self, x: Tensor, *context: Tensor) -> Tensor:
        x = self.around_attention(x, self.attention(x, *context))
        return self.around_ffn(x, self.ffn(x))


class TorchXLNet(nn.Module):
    def __init__(self, config: Any, num_tokens: int) -> None:
        super().__init__()
        self.words = nn.Embedding(max(config.vocabulary_size, num_tokens), config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor, summary_only: bool = False) -> Tensor:
        x = self.dropout(self.words(ids))
        rows, length, width = x.shape
        like = {"dtype": x.dtype, "device": x.device}
        angles = torch.outer(
            torch.arange(length, -length, -1, **like), 1e4 ** -(torch.arange(0, width, 2, **like) / width)
        )
        distances = self.dropout(torch.cat([angles.sin(), angles.cos()], 1))[None]
        apart = (segments[:, None, :, None] != segments[:, None, None]).to(x.dtype)
        blocked = (mask[:, None, None] - 1).to(x.dtype) * 1e4
        for layer in self.layers:
            x = layer(x, distances, apart, blocked)
        return self.dropout(x[torch.arange(rows, device=x.device), mask.sum(1) - 1] if summary_only else x)


class XLNetClassifier(TextClassifier):
    backbone_type = TorchXLNet
