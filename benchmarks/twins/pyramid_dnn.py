"""PyramidDNN on PyTorch's `EmbeddingBag` with sparse gradients. Tensors have the zoo's names.

Each table is called once for all texts of a batch, on ids without padding, which are prepared outside the timing.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch

from .twin import Twin

Bags = tuple[Tensor, Tensor]  # the ids, and where each bag starts


class Projection(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, sums: Tensor) -> Tensor:
        return F.normalize(self.linear(F.softsign(sums)).float())


class TorchPyramid(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width = config.width
        limit = config.table_range or math.sqrt(6 / (width * config.term_rows))
        self.term_table, self.ngram_table = (
            nn.EmbeddingBag(
                *shape, mode="sum", sparse=config.sparse, _weight=torch.empty(shape).uniform_(-limit, limit)
            )
            for shape in ((config.term_rows, width), (config.ngram_rows, width // config.hashes))
        )
        self.projections = nn.ModuleList(Projection(width) for _ in range(1 if config.symmetric else 2))

    def sums(self, terms: Bags, ngrams: Bags) -> Tensor:
        sums = self.term_table(*terms)
        return sums + self.ngram_table(*ngrams).view_as(sums)


class Matcher(Twin):
    def build(self) -> nn.Module:
        return TorchPyramid(self.config.model)

    def _bags(self, arrays: list[np.ndarray]) -> Bags:
        lengths = np.concatenate([(ids >= 0).sum(axis=-1).ravel() for ids in arrays])
        ids = np.concatenate([ids[ids >= 0] for ids in arrays])
        return torch.from_numpy(ids), torch.from_numpy((np.cumsum(lengths) - lengths).astype(ids.dtype))

    def prepare(self, batch: Batch) -> dict[str, Any]:
        def bags(*sides: str) -> list[Bags]:
            return [self._bags([batch[f"{side}_{kind}"] for side in sides]) for kind in ("terms", "ngrams")]

        is_match = torch.from_numpy(np.array(batch["is_match"]))
        return {"pairs": bags("query", "match"), "triples": bags("query", "match", "negative"), "is_match": is_match}

    def _sums(self, model: nn.Module, bags: list[Bags]) -> Tensor:
        return model.sums(*(tuple(map(self.tensor, one)) for one in bags))

    def hinge(self, model: nn.Module, sums: Tensor, is_match: Tensor) -> Tensor:
        rows = len(is_match)
        queries, others = sums.split([rows, len(sums) - rows])
        query = model.projections[0](queries)
        match, negatives = model.projections[-1](others).split([rows, len(others) - rows])
        differences = negatives.unflatten(0, (rows, -1)) - match[:, None]
        return F.relu((differences * query[:, None]).sum(2) + self.config.loss.margin).sum(1) @ is_match

    def loss(self, model: nn.Module, batch: Any, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        return self.hinge(model, self._sums(model, batch["triples"]), self.tensor(batch["is_match"])) / weights["hinge"]

    def infer(self, model: nn.Module, batch: Any) -> list[Tensor]:
        queries, matches = self._sums(model, batch["pairs"]).chunk(2)
        query = model.projections[0](queries)
        match = model.projections[-1](matches)
        return [(query * match).sum(1), query, match]

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        """The compiler does not take sparse gradients, so the tables stay outside."""
        return [(self, "hinge")]
