"""What is known before anything is timed: the device, the precision, the FLOPs and whether the step fits."""

from math import isqrt, prod

from zoo.benchmarking.runner import Job, Preflight, Workload
from zoo.engine.precision import choose_precision
from zoo.memory.budget import find_budget, free_memory
from zoo.memory.estimator import Estimator, Footprint, Setup
from zoo.memory.graph import Operator, Trace
from zoo.memory.plan import largest_batch
from zoo.memory.process import ROOMY
from zoo.runtime import accelerator, compat

_CONVOLUTIONS = ("conv2d", "conv3d", "depthwise_conv2d")
_PRODUCTS = ("matmul", "bmm", "mv", "linear_v2", "fused_gemm_epilogue")


class Survey(Job):
    """It has a process to itself, so that tracing leaves nothing behind in one that is timed."""

    def run_checks(self) -> Preflight:
        workload = self.workload
        config = workload.config
        on_gpu = workload.device != "cpu"
        precision = choose_precision(workload.train_config, on_gpu, config.cpu)
        found = Preflight(
            device=workload.device,
            num_devices=accelerator.count(accelerator.kind()),
            precision=precision.name,
            note=None if on_gpu else precision.note,
            budget=find_budget(config, on_gpu),
            tf32=on_gpu and compat.uses_tf32(),
            free_bytes=free_memory(on_gpu).num_bytes,
        )
        if workload.task is not None:
            _add_estimates(found, workload, Setup(config.optimizer, on_gpu, precision, config.train.recompute))
        return found


def _add_estimates(found: Preflight, workload: Workload, setup: Setup) -> None:
    task = workload.task
    assert task is not None
    size = workload.micro_batch_size
    training = workload.is_training
    estimator = Estimator(task)

    def footprint(size: int) -> Footprint:
        if not training:
            return estimator.evaluation(size, setup)
        return estimator.training(size, setup, workload.micro_batch_size < workload.batch_size)

    estimate = footprint(size)
    found.peak_bytes = estimate.peak_bytes
    found.tensor_bytes = estimate.tensor_bytes
    graphs = estimator.graphs(size, training, setup)
    if graphs and workload.data is None and (training or not task.searches):  # real batches have other shapes
        periods = [update.every if training else 1 for update in estimator.updates]
        flops = sum(count_flops(graph) / every for graph, every in zip(graphs, periods, strict=False))
        found.flops_per_unit = flops / task.count(task.architecture.synthetic_batch(size, training))
    budget = found.budget.num_bytes
    found.is_tight = not setup.on_gpu and estimate.peak_bytes * (workload.case.nproc or 1) > ROOMY * budget
    if workload.case.mode == "max-batch" or estimate.peak_bytes > budget:
        found.largest = largest_batch(task, training, lambda n: footprint(n).peak_bytes, budget, size)


def count_flops(graph: Trace) -> int:
    """As is usual, only products count (convolutions, matrices, recurrent layers), at two for a multiply-add."""
    return sum(map(_flops, graph.operators))


def _flops(operator: Operator) -> int:
    name = operator.name.removesuffix("_grad")
    is_gradient = name != operator.name
    if name == "rnn":
        steps = prod(operator.inputs[0].shape[:2])
        weights = sum(prod(value.shape) for value in operator.inputs if len(value.shape) == 2)
        return 2 * steps * weights * (2 if is_gradient else 1)
    if name.removesuffix("_transpose") not in (*_CONVOLUTIONS, *_PRODUCTS):
        return 0
    first, second = (value.shape for value in operator.inputs[:2])
    result = (operator.inputs[-1] if is_gradient else operator.outputs[0]).shape
    # Each operand's gradient costs what the product does, and one that nothing needs is not made.
    passes = sum(value.shape in (first, second) for value in operator.outputs) if is_gradient else 1
    if name in _PRODUCTS:
        return 2 * passes * prod(result) * _inner_side(first, second, result)
    return 2 * passes * prod(first if name.endswith("_transpose") else result) * prod(second[1:])


def _inner_side(first: tuple[int, ...], second: tuple[int, ...], result: tuple[int, ...]) -> int:
    """The side that is summed over, however the operands are transposed."""
    if len(first) == 1 or len(second) == 1:
        return min(first, second, key=len)[0]
    return isqrt(prod(first[-2:]) * prod(second[-2:]) // max(prod(result[-2:]), 1))
