"""An export on disk: the graphs' files, and a JSON manifest with all else, checksums included."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from zoo.runs.card import CARD
from zoo.runs.checkpoint import is_run, read_sealed, verify_file, write_sealed

FORMAT_VERSION = 1
MANIFEST = "export.json"
ROWS = "batch"  # the name of every first axis
STATE = "state_"  # the prefix of the inputs that hold a task's carry
NEXT_STATE = "next_state_"  # and of the outputs
Format = Literal["paddle", "onnx"]
MAX_DROP = 0.01  # of an INT8 export's score, by default
REJECTED = "The export was rejected, and nothing was written"
_REMEDY = "copy or export it again"


class Port(BaseModel):
    dtype: str
    shape: list[int | str]  # a name marks a dynamic axis

    def takes(self, shape: Sequence[int]) -> bool:
        if len(shape) != len(self.shape):
            return False
        return all(isinstance(wanted, str) or wanted == size for wanted, size in zip(self.shape, shape, strict=True))


class Signature(BaseModel):
    files: list[str]  # the program, then the weights if they are apart
    inputs: dict[str, Port]
    outputs: list[str]  # in the graph's order
    multiple: int = 1  # the sizes of the dynamic axes, except the batch, are multiples of this


class Measured(BaseModel):
    """The float32 or the INT8 graphs, measured in ONNX Runtime on a CPU."""

    metrics: dict[str, float]
    size_bytes: int  # of the graphs' files
    latency_s: float  # the median, at batch 1


class Int8Report(BaseModel):
    """An INT8 export beside the float32 graphs that it was made from."""

    float32: Measured
    int8: Measured
    score: str  # the metric that `max_drop` applies to
    drop: float  # negative for a gain; for an error such as rmse, relative to float32's
    max_drop: float
    split: str
    scored_samples: int
    calibration_samples: int
    threads: int

    def lines(self) -> list[str]:
        from tabulate import tabulate

        rows = [
            [name, f"{one.size_bytes / 2**20:.2f}", f"{1e3 * one.latency_s:.2f}", f"{one.metrics[self.score]:.4f}"]
            for name, one in (("float32", self.float32), ("int8", self.int8))
        ]
        head = ["", "Size, MiB", "Latency, ms", self.score]
        table = tabulate(rows, head, "plain", colalign=("left", "right", "right", "right"), disable_numparse=True)
        change = f"is worse by {self.drop:.4f}" if self.drop >= 0 else f"is better by {-self.drop:.4f}"
        return [
            f"Quantised to INT8, calibrated on {self.calibration_samples:,} training samples:",
            *(f"  {line}" for line in table.splitlines()),
            f"On the {self.scored_samples:,} samples of {self.split}, {self.score} {change} "
            f"(a drop of {self.max_drop:g} is allowed). "
            f"Latency is at batch 1 on this CPU, with cpu.threads={self.threads}.",
        ]


class ExportManifest(BaseModel):
    format_version: int = FORMAT_VERSION
    format: Format
    versions: dict[str, str]
    step: int
    weights_sha256: str
    metrics: dict[str, float]  # of the trained model, if it was evaluated at this step
    graphs: dict[str, Signature]
    check: dict[str, Any] = {}
    files: dict[str, str] = {}  # name -> SHA-256
    config: dict[str, Any]
    description: dict[str, Any]
    trained_on: dict[str, Any] | None = None  # the run's `data` section. That of `config` is the data of the check
    has_own_architecture: bool = False  # `model.name` is a user's architecture, whose code predicts
    origin: str | None = None  # the weights that `convert` made the model from
    int8: Int8Report | None = None  # then `check` is of the float32 graphs


@dataclass(frozen=True)
class Export:
    folder: Path
    manifest: ExportManifest

    @classmethod
    def open(cls, folder: Path) -> "Export":
        manifest = ExportManifest.model_validate(read_sealed(folder / MANIFEST, FORMAT_VERSION, _REMEDY))
        for name, digest in manifest.files.items():
            verify_file(folder / name, digest, _REMEDY)
        return cls(folder, manifest)

    def save(self) -> None:
        write_sealed(self.folder / MANIFEST, self.manifest.model_dump())

    def to_json(self) -> dict[str, Any]:
        card = [CARD] if (self.folder / CARD).is_file() else []
        sizes = {name: (self.folder / name).stat().st_size for name in (*self.manifest.files, MANIFEST, *card)}
        described = self.manifest.model_dump(
            exclude={"config", "description", "files", "has_own_architecture", "origin"}
        )
        return {"path": str(self.folder), **described, "file_bytes": sizes}

    def lines(self) -> list[str]:
        manifest = self.manifest
        check = self.manifest.check
        lines = [f"Exported {manifest.origin or f'step {manifest.step}'} to {self.folder}"]
        for graph in manifest.graphs.values():
            inputs = ", ".join(f"{name} [{', '.join(map(str, port.shape))}]" for name, port in graph.inputs.items())
            lines.append(f"  {graph.files[0]}: {inputs} -> {', '.join(graph.outputs)}")
        compared = "Compared" if manifest.int8 is None else "Compared in float32"
        return [
            *lines,
            f"{compared} with the trained model on {check['samples']} of the real samples, at several sizes. "
            f"The largest difference is {check['largest_difference']:.1e} (the limit is {check['tolerance']:g}).",
            *(manifest.int8.lines() if manifest.int8 else ()),
        ]


def export_folder(path: Path) -> Path | None:
    """The export's folder, if `path` is that folder or a file in it."""
    folder = path.parent if path.is_file() else path
    return folder if (folder / MANIFEST).is_file() and not is_run(folder) else None
