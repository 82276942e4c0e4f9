"""Running a model over batches without gradients, always in float32."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import paddle
from paddle import nn

from readers.dataset import Batch, Dataset
from readers.loader import Loader
from zoo.engine.console import Console
from zoo.engine.microbatch import Carry, MicroBatches
from zoo.task import Metric, Task


class Predictor:
    def __init__(self, task: Task[Any, Any], model: nn.Layer, micro_batches: MicroBatches) -> None:
        self.task = task
        self.model = model
        self.micro_batches = micro_batches

    def run(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Sequence[Any]]]:
        """Each batch with its predictions."""
        self.model.eval()
        carry: Carry = {}
        for batch in batches:
            predictions, carry = self.micro_batches.fit(batch, partial(self._predict, batch, carry))
            yield batch, predictions

    def _predict(self, batch: Batch, carry: Carry) -> tuple[list[Any], Carry]:
        next_carry: Carry = {}
        with paddle.no_grad():
            parts = self.micro_batches.each(batch, carry, next_carry)
            return [p for inputs in parts for p in self.task.predict(self.model, inputs)], next_carry

    def score(
        self, loader: Loader, split: str, dataset: Dataset, console: Console, stop: Callable[[], bool] = lambda: False
    ) -> Metric | None:
        """Scores every sample once. None if `stop` cut it short."""
        metric, order = self.task.metric(), self.task.order(dataset, training=False)
        with console.bar(f"Evaluating {split}") as bar:
            for done, (batch, predictions) in enumerate(self.run(loader.batches(split, order)), 1):
                metric.update(predictions, batch)
                bar(done, len(order))
                if stop() and done < len(order):
                    return None
        return metric
