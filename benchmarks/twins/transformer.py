"""The Transformer from PyTorch's stock layers, as a reference for tests and a baseline for benchmarks."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch
from zoo.nlp.translation.search import Hypothesis, beam_search

from .cached_decoder import CachedDecoder, decode_step
from .twin import Twin, no_twin

PAD = 0


class TorchTransformer(nn.Module):
    def __init__(
        self,
        vocabulary_size: int,
        width: int = 512,
        ffn_width: int = 2048,
        heads: int = 8,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        pre_norm: bool = True,
        share_embeddings: bool = True,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        shape = (width, heads, ffn_width, dropout)
        self.embeddings = nn.ModuleList(
            nn.Embedding(vocabulary_size, width) for _ in range(1 if share_embeddings else 3)
        )
        for table in self.embeddings:
            nn.init.normal_(table.weight, std=width**-0.5)
        self.dropout = nn.Dropout(dropout)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=pre_norm),
            encoder_layers,
            nn.LayerNorm(width) if pre_norm else None,
            enable_nested_tensor=False,
        )
        self.decoder = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(*shape, batch_first=True, norm_first=pre_norm),
            decoder_layers,
            nn.LayerNorm(width) if pre_norm else None,
        )

    def positions(self, length: int) -> Tensor:
        """[length, width]"""
        weight = self.embeddings[0].weight
        like = {"dtype": weight.dtype, "device": weight.device}
        angles = torch.outer(torch.arange(length, **like), 1e4 ** -torch.linspace(0, 1, weight.shape[1] // 2, **like))
        return torch.cat([angles.sin(), angles.cos()], 1)

    def _embed(self, ids: Tensor, table: nn.Embedding, positions: Tensor) -> Tensor:
        return self.dropout(table(ids) * (ids != PAD)[..., None] * math.sqrt(table.embedding_dim) + positions)

    def encode(self, source: Tensor) -> Tensor:
        x = self._embed(source, self.embeddings[0], self.positions(source.shape[1]))
        return self.encoder(x, src_key_padding_mask=source == PAD)

    def embed_target(self, ids: Tensor, positions: Tensor) -> Tensor:
        return self._embed(ids, self.embeddings[len(self.embeddings) // 2], positions)

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        """Logits, [rows, length, vocabulary]."""
        padding = source == PAD
        future = torch.ones(prefix.shape[1], prefix.shape[1], dtype=torch.bool, device=prefix.device).triu(1)
        memory = self.encode(source)
        x = self.embed_target(prefix, self.positions(prefix.shape[1]))
        states = self.decoder(x, memory, tgt_mask=future, memory_key_padding_mask=padding, tgt_is_causal=True)
        return F.linear(states, self.embeddings[-1].weight)


def loss(model: TorchTransformer, source: Tensor, prefix: Tensor, target: Tensor, smoothing: float = 0.1) -> Tensor:
    """The mean over the tokens that are not padding."""
    logits = model(source, prefix).flatten(0, 1)
    return F.cross_entropy(logits, target.flatten(), ignore_index=PAD, label_smoothing=smoothing)


def from_paddle(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """Weights, or their gradients, under the twin's names and in its layout."""
    converted = {}
    for name, array in arrays.items():
        stack, *path, leaf = name.split(".")
        if stack == "embeddings":
            converted[name] = array
            continue
        if stack.endswith("_norm"):
            converted[f"{stack.replace('_', '.')}.{leaf}"] = array
            continue
        number, part, member = path
        attention = "multihead_attn" if part == "cross_attention" else "self_attn"
        norm = {"around_attention": 1, "around_cross_attention": 2}.get(part, 2 if stack == "encoder" else 3)
        layer = f"{stack}.layers.{number}"
        if member == "query":
            three = [arrays[name.replace("query", which)].T for which in ("query", "key", "value")]
            converted[f"{layer}.{attention}.in_proj_{leaf}"] = np.concatenate(three)
        elif member not in ("key", "value"):
            names = {"out": f"{attention}.out_proj", "expand": "linear1", "reduce": "linear2", "norm": f"norm{norm}"}
            converted[f"{layer}.{names[member]}.{leaf}"] = array.T
    return {name: torch.from_numpy(np.array(array, order="C")) for name, array in converted.items()}


class SearchingTwin(Twin):
    """A twin whose inference is a beam search."""

    @abstractmethod
    def translate(self, model: nn.Module, batch: Batch) -> list[Hypothesis]: ...

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        try:
            return [torch.tensor([best.score for best in self.translate(model, batch)])]
        except FloatingPointError:
            return [torch.tensor(math.nan)]


class Translator(SearchingTwin):
    decode_step = staticmethod(decode_step)

    def build(self) -> nn.Module:
        config = self.config.model
        if not (config.attention_bias and config.ffn_bias):
            raise no_twin("a Transformer without model.attention_bias or model.ffn_bias")
        sizes = config.model_dump(include={"width", "ffn_width", "heads", "encoder_layers", "decoder_layers"})
        model = TorchTransformer(
            self.task.description.vocabulary_size,
            **sizes,
            pre_norm=config.norm == "pre",
            share_embeddings=config.share_embeddings,
            dropout=config.dropout,
        )
        for layer in model.modules():
            if isinstance(layer, nn.MultiheadAttention):
                layer.dropout = config.attention_dropout
            elif isinstance(layer, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                layer.dropout.p = config.ffn_dropout
        return model

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        ids = (self.tensor(batch[name]) for name in ("source", "prefix", "target"))
        share = np.count_nonzero(batch["target"] != PAD) / weights["cross_entropy"]
        return loss(model, *ids, self.config.loss.label_smoothing) * float(share)

    def translate(self, model: nn.Module, batch: Batch) -> list[Hypothesis]:
        """It uses our beam search, so both frameworks take the same steps."""
        decode = self.config.decode
        limits = np.count_nonzero(batch["source"] != PAD, axis=1) + decode.extra_length
        source = self.tensor(batch["source"])
        decoder = CachedDecoder(model, source, source != PAD, int(limits.max()), self.decode_step)
        return beam_search(decoder, limits, decode.beam_size, decode.length_penalty)

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        return [(self, "loss")] if model.training else [(model, "encode"), (self, "decode_step")]
