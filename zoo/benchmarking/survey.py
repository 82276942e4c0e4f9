"""What is known before anything is timed: the device, the precision, the FLOPs and whether the step fits."""

from typing import Any

import paddle

from zoo.benchmarking.flops import count_flops
from zoo.benchmarking.runner import Runner, Sample, Workload
from zoo.engine.precision import choose_precision
from zoo.memory.budget import find_budget, free_memory
from zoo.memory.estimator import Estimator, Setup
from zoo.memory.plan import ROOMY, largest_batch
from zoo.runtime import compat


class Survey(Runner):
    """It has a process to itself, so that tracing leaves nothing behind in one that is timed."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        config, on_gpu = workload.config, workload.device != "cpu"
        precision = choose_precision(config.train, on_gpu)
        self.facts = {
            "device": workload.device,
            "cards": paddle.device.cuda.device_count() if on_gpu else 0,
            "precision": precision.name,
            "note": None if on_gpu else precision.note,
            "budget": find_budget(config, on_gpu),
            "is_tight": False,
            "tf32": on_gpu and compat.uses_tf32(),
            "free_bytes": free_memory(on_gpu).num_bytes,
        }
        if workload.task is not None:
            self._size_up(workload, Setup(config.optimizer, on_gpu, precision, config.train.recompute))

    def _size_up(self, workload: Workload, setup: Setup) -> None:
        task, size, training = workload.task, workload.micro_batch_size, workload.is_training
        assert task is not None
        estimator, facts = Estimator(task), self.facts

        def footprint(size: int) -> Any:
            if not training:
                return estimator.evaluation(size, setup)
            return estimator.training(size, setup, workload.micro_batch_size < workload.batch_size)

        estimate = footprint(size)
        graphs = estimator.graphs(size, training, setup)
        periods = [update.every if training else 1 for update in estimator.updates]
        flops = sum(count_flops(graph) / every for graph, every in zip(graphs, periods, strict=False))
        is_counted = workload.data is None and (training or not task.searches)  # real batches have other shapes
        count = task.count(task.architecture.synthetic_batch(size, training))
        facts["flops_per_unit"] = flops / count if graphs and is_counted else None
        facts["estimate"] = {"peak_bytes": estimate.peak_bytes, "tensor_bytes": estimate.tensor_bytes}
        budget = facts["budget"].num_bytes
        facts["is_tight"] = not setup.on_gpu and estimate.peak_bytes * (workload.case.nproc or 1) > ROOMY * budget
        if workload.case.mode == "max-batch" or estimate.peak_bytes > budget:
            facts["largest"] = largest_batch(task, training, lambda n: footprint(n).peak_bytes, budget, size)

    def step(self, sample: Sample) -> None:
        raise NotImplementedError
