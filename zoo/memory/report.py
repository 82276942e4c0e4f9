"""All that `estimate` says, as plain JSON values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from readers.sizes import format_bytes
from zoo.config import override
from zoo.engine.microbatch import units_per_sample
from zoo.engine.precision import Precision, choose_precision
from zoo.errors import SetupError
from zoo.experiment import Experiment
from zoo.memory import probe
from zoo.memory.budget import WORKER_BYTES, find_budget, free_memory
from zoo.memory.estimator import Estimator, Footprint, Setup
from zoo.memory.plan import evaluation_size, largest_batch
from zoo.memory.process import Growth, ProcessEstimator, is_roomy
from zoo.runtime import cpu
from zoo.task import AnyTask

_NUM_LAYERS = 8


class Report:
    def __init__(self, task: AnyTask, on_gpu: bool) -> None:
        self._task = task
        self._config: Experiment = task.config
        self._estimator = Estimator(task)
        train = self._config.train
        self._size = (
            train.batch_size if train.micro_batch_size == "auto" else min(train.micro_batch_size, train.batch_size)
        )
        self._accumulating = self._size < train.batch_size
        # A GPU that is not here cannot be asked which half type it has, and both take the same room.
        half = Precision("fp16" if train.amp == "auto" else train.amp, level=train.amp_level)
        precision = half if on_gpu and train.amp != "off" else choose_precision(train, on_gpu=False)
        self._setup = Setup(self._config.optimizer, on_gpu, precision, train.recompute)

    def build(self, memory_bytes: int | None) -> dict[str, Any]:
        estimator = self._estimator
        setup = self._setup
        size = self._size
        footprint = estimator.training(size, setup, self._accumulating)
        process = {} if setup.on_gpu else {"process": self._process(footprint, memory_bytes)}
        unit = units_per_sample(self._task, training=True)
        other = size - size // (8 * unit) * unit if size >= 16 * unit else size + unit
        per_unit = (estimator.training(other, setup, self._accumulating).peak_bytes - footprint.peak_bytes) / (
            other - size
        )
        eval_size = self._config.eval.batch_size or size
        evaluation = {"batch_size": eval_size, **_totals(estimator.evaluation(eval_size, setup))}
        report = {
            "device": "gpu" if setup.on_gpu else "cpu",
            "method": f"extrapolated from small batches ({estimator.untraceable})"
            if estimator.untraceable
            else "traced",
            "unit": self._task.unit,
            "batch_size": self._config.train.batch_size,
            "micro_batch_size": size,
            "precision": setup.precision.name,
            **_totals(footprint),
            "largest_parts": footprint.largest,
            "allowances": footprint.allowances,
            "allowances_status": self._allowances_status(),
            "formula": {
                "fixed_bytes": round(footprint.peak_bytes - per_unit * size),
                "bytes_per_unit": round(per_unit),
            },
            "layers": self._layers(footprint),
            "alternatives": list(self._alternatives(footprint)),
            "evaluation": evaluation,
            **process,
            "notes": [setup.precision.note] if setup.precision.note and not setup.on_gpu else [],
        }
        if memory_bytes is not None:
            report["memory_bytes"] = memory_bytes
            report["max_batch_size"] = largest_batch(
                self._task, True, lambda n: estimator.training(n, setup).peak_bytes, memory_bytes, size
            )
            evaluation["max_batch_size"] = largest_batch(
                self._task, False, lambda n: estimator.evaluation(n, setup).peak_bytes, memory_bytes, eval_size
            )
        return report

    def _allowances_status(self) -> str:
        if not self._setup.on_gpu:
            return "none"
        return "measured" if self._estimator.allowances.is_measured else "uncalibrated"

    def _process(self, footprint: Footprint, memory_bytes: int | None) -> dict[str, Any]:
        """The resident memory of `train`. Call it before other traces, while this process holds what that would."""
        config = self._config
        process = ProcessEstimator(self._task, self._estimator, self._setup)
        eval_size = evaluation_size(config)
        evaluation = self._estimator.evaluation(eval_size, self._setup, footprint.state)
        growth = max(
            process.growth(footprint, self._size, True, config.train.batch_size),
            process.growth(evaluation, eval_size, False, eval_size),
            key=lambda growth: growth.needed,
        )
        keeps = cpu.can_keep_freed_memory() and is_roomy(growth, find_budget(config, on_gpu=False))
        base_bytes = cpu.resident_bytes()
        found = _resident(base_bytes, growth, keeps)
        found["workers"] = {"count": process.num_workers, "bytes": process.num_workers * WORKER_BYTES}
        if memory_bytes is not None:

            def needed(size: int) -> int:
                return process.growth(self._estimator.training(size, self._setup), size, True, size).needed

            room = memory_bytes - base_bytes - process.num_workers * WORKER_BYTES
            found["max_batch_size"] = largest_batch(self._task, True, needed, room, self._size) if room > 0 else 0
        return found

    def _layers(self, footprint: Footprint) -> list[dict[str, Any]]:
        """By block or lone layer: parameters with their gradients and optimiser state, and the activations kept."""
        graphs = self._estimator.graphs(self._size, True, self._setup)
        if not graphs:
            return []
        copies = 2 + sum(footprint.state.values()) / sum(x.num_bytes for graph in graphs for x in graph.trainable)
        block_of: dict[str, str] = {}
        parameters: Counter[str] = Counter()
        activations: Counter[str] = Counter()
        for graph in graphs:
            operators = graph.operators
            block_of |= {operators[at].layer: operators[block[-1]].layer for block in graph.blocks for at in block}
            owner = {value: op.layer for op in reversed(operators) for value in op.inputs}
            tables = {table.weight for table in graph.tables}  # they have no whole gradient
            for value in graph.trainable:
                layer = owner.get(value, "")
                parameters[block_of.get(layer, layer)] += round(value.num_bytes * (copies - (value in tables)))
        for layer, num_bytes in footprint.by_layer.items():
            activations[block_of.get(layer, layer)] += num_bytes
        return [
            {
                "name": name or "(between layers)",
                "parameter_bytes": parameters[name],
                "activation_bytes": activations[name],
            }
            for name, _ in (parameters + activations).most_common(_NUM_LAYERS)
        ]

    def _alternatives(self, now: Footprint) -> Iterator[dict[str, Any]]:
        setup = self._setup
        estimator = self._estimator
        config = self._config

        def entry(change: str, changed: Setup, base: Footprint = now, by: Estimator = estimator) -> dict[str, Any]:
            saved = base.peak_bytes - by.training(self._size, changed, self._accumulating).peak_bytes
            return {"change": change, "saves_bytes": saved}

        if not estimator.untraceable and (setup.precision.name == "fp32" or setup.precision.emulated):
            gpu = replace(setup, on_gpu=True, precision=Precision())
            base = estimator.training(self._size, gpu, self._accumulating)
            half = Precision("fp16", level=config.train.amp_level)
            yield entry("train.amp=auto (on a GPU)", replace(gpu, precision=half), base)
        if not estimator.untraceable and not setup.recompute:
            yield entry("train.recompute=true", replace(setup, recompute=True))
        if smaller := self._task.architecture.smaller_input():
            task = self._task.with_config(override(config, smaller))
            change = " ".join(f"{key}={value}".replace(" ", "") for key, value in smaller.items())
            yield entry(change, setup, by=Estimator(task))
        for name in ("sgd", "momentum", "adamw"):
            if name != config.optimizer.name:
                optimizer = config.optimizer.model_copy(update={"name": name})
                yield entry(f"optimizer.name={name}", replace(setup, optimizer=optimizer))

    def verify(self, on_gpu: bool) -> dict[str, Any]:
        """Real steps on the device in use, beside the prediction for that device's tensors."""
        train = self._config.train
        setup = replace(self._setup, on_gpu=on_gpu, precision=choose_precision(train, on_gpu))
        predicted = self._estimator.training(self._size, setup, self._accumulating)
        if predicted.peak_bytes > (free := free_memory(on_gpu)).num_bytes:
            raise SetupError(
                f"--verify would need {format_bytes(predicted.peak_bytes)}, but the limit is {free}; verify a smaller "
                "batch with -o train.batch_size=N."
            )
        cpu.keep_freed_memory(False)  # the heap's gaps could take the rest of what is free
        measured = probe.measure(self._task, train.batch_size, self._size, setup.precision)
        return {
            "measured_peak_bytes": measured.training_bytes,
            "verification": {
                "device": "gpu" if on_gpu else "cpu",
                "training": {"predicted_bytes": predicted.tensor_bytes, "measured_bytes": measured.training_bytes},
                "evaluation": {
                    "predicted_bytes": self._estimator.evaluation(self._size, setup).tensor_bytes,
                    "measured_bytes": measured.evaluation_bytes,
                },
            },
        }


def _resident(base_bytes: int, growth: Growth, keeps_freed_memory: bool) -> dict[str, Any]:
    parts = {
        "base": base_bytes,
        "tensors": growth.tensors,
        "batches": growth.batches,
        "scratch": growth.scratch,
        "code": growth.code,
        "freed_memory_kept": growth.usual_gaps if keeps_freed_memory else 0,
    }
    most_bytes = base_bytes + growth.needed + (growth.allowed_gaps if keeps_freed_memory else 0)
    return {"peak_bytes": sum(parts.values()), "most_bytes": most_bytes, "parts": parts}


def _totals(footprint: Footprint) -> dict[str, Any]:
    parts = {**footprint.parts, "device_overhead": sum(footprint.allowances.values())}
    return {"peak_bytes": footprint.peak_bytes, "parts": parts}
