"""From a case to its result."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from readers.errors import InputError
from readers.pool import usable_cores
from readers.sizes import format_bytes
from zoo.benchmarking import intervals, max_batch, mkl, processes, record, sides
from zoo.benchmarking.case import BenchmarkCase, ExportKind
from zoo.benchmarking.method import Timing, measure
from zoo.benchmarking.operands import arguments, errors_against_torch, machine_settings
from zoo.benchmarking.paddle_logs import log_line
from zoo.benchmarking.processes import Side
from zoo.benchmarking.results import EstimateCheck, ExportTime, Measurement, ScalingRow
from zoo.benchmarking.runner import Preflight, Workload
from zoo.benchmarking.trace_events import profile
from zoo.config import override
from zoo.data import training_data
from zoo.distributed.placement import Placement
from zoo.errors import SetupError
from zoo.families import task_type
from zoo.runtime import cpu, devices
from zoo.runtime.console import Console

_LONG_FLOPS = 2e13  # for each thread: five minutes or more
_ROOM_FOR_TWO = 3  # times one side's estimate: each heap has gaps, and a baseline may need more than we do
_ROOM_FOR_EXPORT = 2  # a runtime packs the weights that it has read


def run_case(case: BenchmarkCase, console: Console, folder: Path | None = None, with_lines: bool = True) -> Measurement:
    """`folder` takes a profile's trace. `with_lines` prints a log line for each sample."""
    if Placement.from_environment().size > 1:
        raise SetupError("A benchmark starts its own processes; use --nproc instead of Paddle's launcher.")
    with _workload(case, console) as workload:
        if case.uses_torch:
            sides.check_torch(workload)
        bench = Bench(workload, console, folder, with_lines)
        found = _MODES.get(case.mode, Bench.versus)(bench)
    found.warnings = [*bench.notes, *record.thread_warning(bench.workload), *found.warnings]
    return found


@contextmanager
def _workload(case: BenchmarkCase, console: Console) -> Iterator[Workload]:
    if case.mode == "op":
        yield Workload(case, machine_settings(case))
        return
    config = case.experiment()
    kind = task_type(config.task)
    is_read = case.mode in ("e2e", "reader")
    with ExitStack() as stack:
        if is_read and config.data.path is None:  # as files, which a baseline's reader can find as well
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="paddle-zoo-"))
            kind.write_sample(Path(folder))
            config = override(config, {"data.path": folder, "data.cache": False})
        data = stack.enter_context(training_data(config, console)) if config.data.path else None
        task = kind(config, data.description if data else kind.reference_description(config))
        yield Workload(case, config, task, data if is_read else None)


class Bench:
    def __init__(self, workload: Workload, console: Console, folder: Path | None, with_lines: bool) -> None:
        self.case = workload.case
        self.console = console
        self.folder = folder
        self._with_lines = with_lines
        self.notes: list[str] = []
        self._preflight: Preflight | None = None  # the reader needs none
        self.workload = replace(workload, threads=cpu.num_threads(workload.config.cpu))
        if workload.data is not None and workload.task is not None and self.case.experiment().data.path is None:
            self.notes.append(f"The data was {workload.task.sample_name}; use --data PATH to measure your own.")
        if self.case.mode != "reader":
            self._survey()

    def _survey(self) -> None:
        devices.require_paddle()
        with processes.started(sides.ours(self.workload, runner="survey:Survey")) as group:
            group.answer()
            found: Preflight = group.call("run_checks")
        self._preflight = found
        self.workload = replace(
            self.workload, device=found.device, precision=found.precision, is_tight=found.is_tight, tf32=found.tf32
        )
        if found.note:
            self.notes.append(found.note)

    @property
    def preflight(self) -> Preflight:
        assert self._preflight is not None
        return self._preflight

    def versus(self) -> Measurement:
        num_ranks = self.case.nproc or 1
        self._check_room(num_ranks)
        return self.timed(sides.with_rival(self._shared_by(num_ranks), num_ranks))

    def timed(self, rivals: Sequence[Side], exports: Sequence[Side] = ()) -> Measurement:
        # Two sides cannot share a GPU, and a reader's workers would go on filling its queue between turns.
        room = _ROOM_FOR_TWO + _ROOM_FOR_EXPORT * len(exports)
        together = (
            self.workload.device == "cpu"
            and self.workload.data is None
            and rivals[0].num_ranks == 1
            and room * self.preflight.peak_bytes <= self.preflight.free_bytes
        )
        kernels = mkl.Kernels()
        if rivals[-1].name == "torch":
            ours, theirs = rivals
            kernels = mkl.fastest_kernels(theirs)
            rivals = [ours, replace(theirs, environment={**theirs.environment, **kernels.environment})]
        timings = self._measure([*rivals, *exports], together, rivals[0])
        found = record.result(rivals[0].workload, timings, together, self._flops_per_unit)
        if found.rival and kernels.setting:
            found.rival.settings = [kernels.setting, *(found.rival.settings or ())]
        if kernels.warning:
            found.warnings.append(kernels.warning)
        return found

    def inference(self) -> Measurement:
        """The main result is the one with the most threads."""
        self._check_room(1)
        counts = self._thread_counts()
        rows = []
        warnings = []
        with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as scratch:
            written = self._write_exports(Path(self.case.onnx_cache or scratch).expanduser().absolute())
            for count in counts:
                found = self._with_exports(replace(self.workload, threads=count), written)
                shared = {key: getattr(found, key) for key in ("ips", "rival", "ratio", "latency_s", "exports")}
                rows.append(ScalingRow(threads=count, **shared))
                warnings += [f"With cpu.threads={count}: {text}" for text in found.warnings]
        if self.case.onnx:
            found.onnx = found.exports["onnx"]
        if self.case.export or self.case.threads:
            found.by_threads = rows
        else:
            found.exports = {}
        if len(rows) > 1:
            found.warnings = warnings
        return found

    def _thread_counts(self) -> list[int]:
        most = self.workload.threads
        if self.case.threads:
            if max(self.case.threads) > usable_cores():
                self.notes.append(f"{max(self.case.threads)} threads exceed the {usable_cores()} cores; use fewer.")
            return sorted(set(self.case.threads))
        is_free = self.workload.device == "cpu" and "cpu.threads" not in self.case.overrides
        return _powers_of_two_up_to(most) if self.case.export and is_free else [most]

    def _write_exports(self, cache: Path) -> dict[ExportKind, Path | str]:
        """Each one's folder, or the cause that there is none."""
        written: dict[ExportKind, Path | str] = {}
        for kind in self.case.exports:
            if obstacle := sides.export_obstacle(self.workload, kind):
                written[kind] = obstacle
                continue
            try:
                with processes.started(sides.ours(self.workload, runner="exports:ExportWriter")) as group:
                    group.answer()
                    written[kind] = group.call("write", kind, cache)
            except InputError as error:
                written[kind] = str(error)
        return written

    def _with_exports(self, workload: Workload, written: Mapping[ExportKind, Path | str]) -> Measurement:
        exports = [sides.export(workload, kind, path) for kind, path in written.items() if isinstance(path, Path)]
        found = self.timed(sides.with_rival(workload), exports)
        found.exports = {kind: found.exports.get(kind) or ExportTime(cause=str(one)) for kind, one in written.items()}
        return found

    def memory(self) -> Measurement:
        found = self.versus()
        predicted = self.preflight.tensor_bytes
        assert found.peak_tensor_bytes
        error = predicted / found.peak_tensor_bytes - 1
        found.estimate = EstimateCheck(peak_bytes=self.preflight.peak_bytes, tensor_bytes=predicted, error=error)
        return found

    def reader(self) -> Measurement:
        """The main result is the one with the most workers."""
        configured = self.workload.config.data.workers
        is_set = "data.workers" in self.case.overrides and configured != "auto"
        counts = self.case.workers or ([configured] if is_set else [0, *_powers_of_two_up_to(usable_cores())])
        rows = []
        warnings = []
        for count in sorted(set(counts)):
            found = self.timed(sides.with_rival(sides.with_settings(self.workload, {"data.workers": count})))
            rows.append(ScalingRow(workers=found.workers, ips=found.ips, rival=found.rival, ratio=found.ratio))
            warnings += [f"With data.workers={found.workers}: {text}" for text in found.warnings]
        found.by_workers = rows
        found.warnings = warnings
        return found

    def scaling(self) -> Measurement:
        """Weak scaling: each rank has the same batch and threads, however many ranks there are."""
        most = self.case.nproc or self.preflight.num_devices or usable_cores()
        self._check_room(most)
        workload = self._shared_by(most)
        rivals = [replace(sides.ours(workload, size), name=f"{size}-rank") for size in _powers_of_two_up_to(most)]
        timings = self._measure(rivals, False, rivals[-1])
        found = record.result(workload, timings[-1:], False, self._flops_per_unit)
        for timing in timings:
            size = timing.side.num_ranks
            ideal = [[size * rate for rate in one] for one in timings[0].rates]
            efficiency = intervals.ratio(timing.rates, ideal)
            found.by_ranks.append(ScalingRow(ranks=size, ips=intervals.summarise(timing.rates), efficiency=efficiency))
        found.efficiency = found.by_ranks[-1].efficiency
        found.warnings = list(record.warnings(timings))
        return found

    def max_batch(self) -> Measurement:
        """The rate is that of the largest batch."""
        size, trials = max_batch.search(self.workload, self.preflight, self.console.say)
        try:
            found = self.timed([sides.ours(max_batch.at_size(self.workload, size))])
        except SetupError as error:
            if size == 1 or not max_batch.is_out_of_memory(error):
                raise
            self.notes.append(f"A batch of {size} ran out of memory after two steps, so half that size was timed.")
            found = self.timed([sides.ours(max_batch.at_size(self.workload, size // 2))])
        found.max_batch_size = size
        found.estimated_max_batch_size = self.preflight.largest
        found.memory_bytes = self.preflight.budget.num_bytes
        found.trials = trials
        return found

    def profile(self) -> Measurement:
        """The rate is measured without the profiler, which then watches as many steps in a process of its own."""
        found = self.versus()
        found.operators, found.profiled_step_s, found.trace = profile(
            self.workload, found.samples[-1][0].steps, self.folder
        )
        return found

    def operator(self) -> Measurement:
        errors = errors_against_torch(self.workload)
        rivals = sides.with_rival(self.workload)
        found = self.timed(rivals if len(rivals) > 1 else [*rivals, sides.torch(self.workload)])
        found.errors = errors
        found.args = arguments(self.case)
        return found

    @property
    def _flops_per_unit(self) -> float | None:
        return self._preflight.flops_per_unit if self._preflight else None

    def _measure(self, rivals: Sequence[Side], together: bool, logged: Side) -> list[Timing]:
        def on_sample(timing: Timing) -> None:
            if timing.side is logged and self._with_lines:
                place = (len(timing.rounds), len(timing.samples), self.case.rounds * self.case.samples)
                self.console.say(log_line(timing.samples[-1], *place, self.workload.unit, logged.num_ranks))

        self._warn_of_length(rivals)
        return measure(self.case, rivals, together, on_sample)

    def _warn_of_length(self, rivals: Sequence[Side]) -> None:
        case = self.case
        size = rivals[0].workload.batch_size
        flops = (self._flops_per_unit or 0) * size
        num_steps = len(rivals) * case.rounds * (case.warmup + case.samples)
        if self.workload.device == "cpu" and flops * num_steps > _LONG_FLOPS * self.workload.threads:
            self.console.say(
                f"{case.label}: {num_steps} steps at batch size {size} ({flops / 1e9:,.0f} GFLOP each) will take a "
                "long time on a CPU. To shorten it, press Ctrl-C and use a smaller --batch-size or input."
            )

    def _shared_by(self, num_ranks: int) -> Workload:
        threads = cpu.num_threads(cpu.share_of(self.workload.config.cpu, num_ranks))
        if num_ranks > 1 and self.workload.device == "cpu" and num_ranks * threads > usable_cores():
            self.notes.append(
                f"{num_ranks} processes of {threads} threads exceed the {usable_cores()} cores; use fewer."
            )
        return replace(self.workload, threads=threads)

    def _check_room(self, num_ranks: int) -> None:
        preflight = self.preflight
        if preflight.num_devices and num_ranks > preflight.num_devices:
            raise SetupError(f"--nproc is {num_ranks}, but the number of GPUs is {preflight.num_devices}; lower it.")
        num_sharing = num_ranks if self.workload.device == "cpu" else 1  # each GPU has its own memory
        needed = preflight.peak_bytes * num_sharing
        if needed > preflight.budget.num_bytes and not preflight.budget.fails_softly:
            size = self.workload.micro_batch_size
            largest = (size if preflight.largest is None else preflight.largest) // num_sharing
            remedy = f"use --batch-size {largest} or less, or -o train.micro_batch_size={largest}"
            where = f" in each of {num_ranks} processes" if num_ranks > 1 else ""
            raise SetupError(
                f"A batch of {size}{where} needs {format_bytes(needed)}, but there is {preflight.budget}; "
                f"{remedy if largest else 'use a smaller input or model'}."
            )


def _powers_of_two_up_to(most: int) -> list[int]:
    """The powers of two below `most`, and `most`."""
    return [*(1 << power for power in range((most - 1).bit_length())), most]


_MODES: dict[str, Callable[[Bench], Measurement]] = {
    "infer": Bench.inference,
    "memory": Bench.memory,
    "reader": Bench.reader,
    "scaling": Bench.scaling,
    "max-batch": Bench.max_batch,
    "profile": Bench.profile,
    "op": Bench.operator,
}
