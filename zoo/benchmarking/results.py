"""What a benchmark finds, as results.json and `--json` have it. A field at its default is left out of the JSON."""

import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, PositiveInt

from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.intervals import Interval
from zoo.runs.summary import Hardware

FORMAT = 1


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class TimedSample(_Part):
    """A runner's `Sample`, without the time of each step."""

    steps: int
    count: int
    seconds: float
    waiting_s: float
    loss: float | None
    skipped: int


class Latency(_Part):
    p50: float
    p90: float
    p99: float
    calls: int


class Figures(_Part):
    """Of one side. Those from `batch_size` to `framework_commit` are its runner's facts."""

    ips: Interval
    step_s: float
    batch_size: int = 0
    shapes: dict[str, list[int]] | None = None
    parameters: int | None = None
    fast_paths: bool | None = None
    threads: int | None = None
    workers: int | None = None
    passes_s: dict[str, float] = {}
    peak_tensor_bytes: int | None = None
    peak_resident_bytes: int | None = None
    framework_commit: str | None = None  # Paddle's, or PyTorch's
    samples: list[list[TimedSample]]  # by round
    waiting_share: float | None = None
    latency_s: Latency | None = None
    matmul_flops_per_second: float = 0.0
    variant: str | None = None
    variants_ips: dict[str, float] | None = None


class Rival(Figures):
    name: str
    settings: list[str] | None = None
    versions: dict[str, str] = {}  # in its own interpreter
    variants_tried: list[str] = []
    variants_untried: list[str] = []
    variants_failed: dict[str, str] = {}  # with the cause


class ExportTime(_Part):
    """An export's figures, or why there are none."""

    figures: Figures | None = None
    ratio: Interval | None = None  # of its rate to the baseline's, or without a baseline to the model's own
    version: str | None = None  # ONNX Runtime's
    engines: list[str] = []  # Paddle Inference's
    cause: str | None = None


class ScalingRow(_Part):
    """The rate with one count of workers, of ranks, or of threads."""

    workers: int | None = None
    ranks: int | None = None
    threads: int | None = None
    ips: Interval
    rival: Rival | None = None
    ratio: Interval | None = None
    efficiency: Interval | None = None
    latency_s: Latency | None = None
    exports: dict[str, ExportTime] = {}


class TimingMethod(_Part):
    rounds: int
    samples: int
    seconds: float
    warmup: int
    confidence: float | None  # None where the samples are too few for more than their range
    turns: Literal["by sample", "by process"]


class Machine(_Part):
    versions: dict[str, str]
    hardware: Hardware
    commit: str | None


class Flops(_Part):
    per_step: float
    per_second: float
    matmul_per_second: float
    utilisation: float


class EstimateCheck(_Part):
    peak_bytes: int
    tensor_bytes: int
    error: float  # of `tensor_bytes`, as a share of the measured peak


class BatchTrial(_Part):
    batch_size: int
    fits: bool
    peak_tensor_bytes: int | None


class OperatorTime(_Part):
    name: str
    calls: float
    seconds: float
    share: float


class Heading(_Part):
    format: int
    name: str
    mode: str
    case: dict[str, Any]  # as `BenchmarkCase.of` takes it
    command: str = ""
    date: str = ""

    @staticmethod
    def of(case: BenchmarkCase) -> "Heading":
        return Heading(
            format=FORMAT,
            name=case.label,
            mode=case.mode,
            case=case.model_dump(mode="json", exclude_defaults=True),
            command=case.command(),
            date=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        )


class Unmeasured(Heading):
    status: Literal["failed", "void"]
    cause: str = ""


class Measurement(Figures, Heading):
    """Our figures, with all that a reader needs to judge and repeat them."""

    status: Literal["ok"]
    unit: str
    device: str
    precision: str
    to_static: bool
    ranks: int
    rival: Rival | None = None
    ratio: Interval | None = None
    method: TimingMethod
    environment: Machine
    warnings: list[str]
    micro_batch_size: int | None = None
    flops: Flops | None = None
    # infer
    exports: dict[str, ExportTime] = {}  # those of --export
    onnx: ExportTime | None = None  # that of --onnx
    by_threads: list[ScalingRow] = []
    # memory
    estimate: EstimateCheck | None = None
    # reader
    by_workers: list[ScalingRow] = []
    # scaling
    by_ranks: list[ScalingRow] = []
    efficiency: Interval | None = None
    # max-batch
    max_batch_size: PositiveInt | None = None
    estimated_max_batch_size: int | None = None
    memory_bytes: int | None = None
    trials: list[BatchTrial] = []
    # profile
    operators: list[OperatorTime] = []
    profiled_step_s: float | None = None
    trace: str | None = None
    # op
    errors: dict[str, float] = {}
    args: dict[str, JsonValue] | None = None


CaseResult = Measurement | Unmeasured


class NamedRatio(Interval):
    name: str


class MeanRatio(_Part):
    mode: str
    versus: str
    precision: str
    cases: int
    geometric_mean: Interval
    lowest: NamedRatio


class SuiteSummary(_Part):
    planned: int
    measured: int
    ratios: list[MeanRatio]


class SuiteResult(_Part):
    format: int
    results: list[CaseResult]
    summary: SuiteSummary | None = None  # None for a single case

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "SuiteResult":
        """What `zoo.benchmark` returns for a suite, or for one case."""
        return cls.model_validate(document if "results" in document else {"format": FORMAT, "results": [document]})

    @property
    def measured(self) -> list[Measurement]:
        return [result for result in self.results if isinstance(result, Measurement)]

    @property
    def means(self) -> list[MeanRatio]:
        return self.summary.ratios if self.summary else []
