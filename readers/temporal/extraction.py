"""The record that `extract` keeps beside its features: how they were made, and from which videos.

It is JSON Lines. The first line is an `Extraction`, and each further one an `ExtractedVideo`, which is appended when
that video's features are whole. So recording a video takes the same time however many came before it.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from readers.errors import DataError, unreadable
from readers.settings import Config, FromList
from readers.text.json_files import parse_json

RECORD = "extraction.jsonl"
FEATURES = "features"  # the folder beside it

_LineT = TypeVar("_LineT", bound=Config)


class Timing(Config):
    """A video is sampled at `fps`, and row i is made from the `clip_frames` frames that start at `i * stride`."""

    fps: PositiveFloat
    stride: PositiveInt
    clip_frames: PositiveInt

    def __str__(self) -> str:
        return f"a row every {self.stride} frames, from {self.clip_frames}-frame clips, at {self.fps:g} frames a second"


class Extractor(Config):
    source: str  # where the model was last found. The checksum is what identifies it
    kind: Literal["image", "rgb", "flow"]  # the last two are I3D's
    output: Literal["features", "scores"]
    size: PositiveInt | None  # of its input, if that was asked for
    preprocessing: str
    weights_sha256: str

    def difference(self, other: "Extractor") -> str | None:
        if self.weights_sha256 != other.weights_sha256:
            return (
                f"the weights of {self.source} (checksum {self.weights_sha256[:8]}), "
                f"not those of {other.source} ({other.weights_sha256[:8]})"
            )
        if self.output != other.output:
            return f"the model's {self.output}, not its {other.output}"
        if self.preprocessing != other.preprocessing:
            return f"frames of {self.preprocessing}, not of {other.preprocessing}"
        return None


class Extraction(Config):
    format_version: Literal[1] = 1
    timing: Timing
    models: Annotated[tuple[Extractor, ...], FromList, Field(min_length=1)]  # whose outputs are joined in this order

    def lines(self) -> list[str]:
        kinds = {"image": "an image classifier", "rgb": "I3D on RGB", "flow": "I3D on DIS optical flow"}
        models = [f"Model: the {one.output} of {one.source}, {kinds[one.kind]}." for one in self.models]
        return [*models, f"Time: {self.timing}."]

    def flags(self) -> str:
        """The command that makes more of these features, without its videos and its folder."""
        words = [word for model in self.models for word in ("--model", model.source)]
        for key, value in self.timing.model_dump().items():
            words += [f"--{key.replace('_', '-')}", str(value).removesuffix(".0")]
        if size := self.models[0].size:
            words += ["--size", str(size)]
        if all(model.output == "scores" for model in self.models):
            words.append("--scores")
        return shlex.join(["zoo", "extract", *words])

    def difference_in_models(self, other: "Extraction") -> str | None:
        """To follow "made with". None if a row means the same in both."""
        if len(self.models) != len(other.models):
            ours, theirs = (" and ".join(model.source for model in one.models) for one in (self, other))
            return f"{ours}, not {theirs}"
        return next(filter(None, map(Extractor.difference, self.models, other.models)), None)

    def difference(self, other: "Extraction") -> str | None:
        in_timing = None if self.timing == other.timing else f"{self.timing}, not {other.timing}"
        return self.difference_in_models(other) or in_timing


class ExtractedVideo(Config):
    name: str  # its features are FEATURES/name.npy
    rows: PositiveInt
    duration_s: PositiveFloat
    fps: PositiveFloat  # the mean rate of the file's own frames
    source: str
    source_bytes: NonNegativeInt
    source_mtime_ns: int
    source_sha256: str


@dataclass(frozen=True)
class Record:
    path: Path
    extraction: Extraction
    videos: dict[str, ExtractedVideo]  # by name


def read_record(path: Path) -> Record:
    """A video's last line counts. A line that a kill has cut short does not."""
    try:
        text = path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise unreadable(path, error) from error
    head, *lines = text.split("\n")
    extraction = _parsed(Extraction, head, path, 1)
    if lines and not lines[-1].rstrip().endswith("}"):
        lines.pop()
    videos = (_parsed(ExtractedVideo, line, path, number) for number, line in enumerate(lines, 2) if line.strip())
    return Record(path, extraction, {video.name: video for video in videos})


def _parsed(kind: type[_LineT], line: str, path: Path, number: int) -> _LineT:
    remedy = "restore the file, or extract into a new folder" if number == 1 else "remove the line, and extract again"
    try:
        values: Any = parse_json(line, path)
        if isinstance(values, dict) and values.get("format_version", 1) != 1:
            remedy = "upgrade paddle-zoo"
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    except DataError:
        cause = "it is not one valid JSON object"
    raise DataError(f"{path}, line {number}: is not in the format that `extract` writes ({cause}); {remedy}.")
