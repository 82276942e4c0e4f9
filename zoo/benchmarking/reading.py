"""Our reader alone, without Paddle."""

from readers.loader import Loader, num_workers
from zoo.benchmarking.runner import Runner, Sample, Workload, shapes_of


class Reading(Runner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        config, data, task = workload.config, workload.data, workload.task
        assert data is not None and task is not None
        dataset, workers = data.splits["train"].dataset, num_workers(config.data)
        # Workers finish their batches at about the same time, so a sample holds as many of each.
        self.granule, self.backlog = max(workers, 1), workers * config.data.prefetch
        loader = self.resources.enter_context(Loader({"train": dataset}, config.data, config.seed, print))
        self._batches = loader.batches("train", task.order(dataset, training=True), 0, 1 << 60)
        self._count = task.count
        first = next(self._batches)
        self.facts = {"workers": workers, "batch_size": task.count(first), "shapes": shapes_of(first), "threads": 1}

    def step(self, sample: Sample) -> None:
        sample.count += self._count(next(self._batches))
