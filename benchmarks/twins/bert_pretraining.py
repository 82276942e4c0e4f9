"""BERT's pretraining in PyTorch. As in ours, and unlike in transformers, only the masked positions are scored."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch

from .bert import INPUTS, TorchBert, activation, initialised
from .twin import Twin


class MaskedTokenHead(nn.Module):
    def __init__(self, config: Any, vocabulary_size: int) -> None:
        super().__init__()
        self.transform = nn.Linear(config.width, config.width)
        self.activate = activation(config.activation)
        self.norm = nn.LayerNorm(config.width, config.norm_epsilon)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))

    def forward(self, x: Tensor, words: nn.Embedding) -> Tensor:
        return F.linear(self.norm(self.activate(self.transform(x))), words.weight, self.bias)


class TorchPretrainingBert(nn.Module):
    def __init__(self, config: Any, num_tokens: int) -> None:
        super().__init__()
        self.backbone = TorchBert(config, num_tokens)
        self.masked_tokens = MaskedTokenHead(config, self.backbone.words.num_embeddings)
        self.pooler = nn.Linear(config.width, config.width) if config.next_sentence else None
        self.next_sentence = nn.Linear(config.width, 2) if config.next_sentence else None

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor, positions: Tensor) -> list[Tensor]:
        """The logits of the tokens, [rows, slots, vocabulary]; and those of next sentence, if it has that head."""
        x = self.backbone(ids, segments, mask)
        chosen = x.gather(1, positions[..., None].expand(-1, -1, x.shape[2]))
        logits = [self.masked_tokens(chosen, self.backbone.words)]
        if self.pooler is not None and self.next_sentence is not None:
            logits.append(self.next_sentence(self.pooler(x[:, 0]).tanh()))
        return logits


class Pretrainer(Twin):
    def build(self) -> nn.Module:
        return initialised(TorchPretrainingBert(self.config.model, self.task.description.vocabulary_size))

    def _logits(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        return [logits.float() for logits in model(*(self.tensor(batch[name]) for name in (*INPUTS, "positions")))]

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        tokens, *others = self._logits(model, batch)
        losses = F.cross_entropy(tokens.flatten(0, 1), self.tensor(batch["labels"]).flatten(), reduction="none")
        loss = (losses * self.tensor(batch["weights"]).flatten()).sum() / weights["masked_lm"]
        if others:
            is_random = self.tensor(batch["is_random"])
            loss = loss + F.cross_entropy(others[0], is_random, reduction="sum") / weights["next_sentence"]
        return loss

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        return [logits.log_softmax(-1) for logits in self._logits(model, batch)]
