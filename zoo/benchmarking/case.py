"""What one benchmark is asked to do, and the command that repeats it."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from readers.settings import IMPORT_PATH, Config, FromList, PathText
from zoo.config import load_config, parse_overrides, plain_yaml
from zoo.config.messages import explain
from zoo.experiment import Experiment, parse_bytes

Mode = Literal["train", "e2e", "reader", "infer", "memory", "max-batch", "scaling", "profile", "op"]
MODES: tuple[str, ...] = get_args(Mode)
ExportKind = Literal["paddle", "onnx", "int8"]
_TIMED = ("train", "e2e", "infer", "memory", "op")
_MODELS = tuple(mode for mode in MODES if mode not in ("reader", "op"))
_MODES_OF = {
    "versus": (*_TIMED, "reader"),
    "nproc": ("train", "scaling"),
    "workers": ("reader",),
    "memory": ("max-batch",),
    **dict.fromkeys(("export", "threads", "onnx", "onnx_cache"), ("infer",)),
    "to_static": _MODELS,
    "precision": (*_MODELS, "op"),
    **dict.fromkeys(("config", "data", "batch_size", "twin"), (*_MODELS, "reader")),
    **dict.fromkeys(("op", "shapes", "args"), ("op",)),
}
_METHOD = ("rounds", "samples", "seconds", "warmup", "timeout_s", "variant", "torch_python", "onnx", "onnx_cache")


def _listed(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _one_or_several(value: Any) -> Any:
    """One name stays text, as results have always stored it."""
    if not isinstance(value, list | tuple):
        return value
    return value[0] if len(value) == 1 else tuple(value) or None


def _shape(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(value)
    if not re.fullmatch(r"[0-9]{1,9}([x,][0-9]{1,9})*", str(value)):
        raise ValueError("expected sizes joined by x, such as 8x64x56x56")
    return tuple(map(int, re.split("[x,]", str(value))))


def is_overrides(value: Any) -> bool:
    """Whether `parse_overrides` accepts its type: a mapping, or one or more `key=value` strings."""
    is_list = isinstance(value, list | tuple) and all(isinstance(pair, str) for pair in value)
    return is_list or isinstance(value, Mapping | str)


def _pairs(value: Any) -> Any:
    return parse_overrides(value) if is_overrides(value) else value


_Pairs = Annotated[dict[str, JsonValue], BeforeValidator(_pairs)]
_Shape = Annotated[tuple[PositiveInt, ...], BeforeValidator(_shape)]


class BenchmarkCase(Config):
    """Each field is a flag of the command, an argument of `zoo.benchmark` and a key of a suite file."""

    config: PathText | None = None
    name: PathText | None = None
    mode: Mode = "train"
    versus: Literal["torch", "stock"] | None = None
    data: PathText | None = None
    batch_size: PositiveInt | None = None
    precision: Literal["fp32", "fp16", "bf16", "auto"] | None = None
    to_static: bool = False
    nproc: PositiveInt | None = None
    workers: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_listed)] = ()
    memory: Annotated[int, BeforeValidator(parse_bytes)] | None = None
    twin: str | None = None
    variant: Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_or_several)] = None
    export: Annotated[tuple[ExportKind, ...], BeforeValidator(_listed)] = ()
    threads: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)] = ()
    onnx: bool = False
    onnx_cache: PathText | None = None
    torch_python: PathText | None = None
    op: str | None = None
    shapes: Annotated[tuple[_Shape, ...], FromList] = ()
    args: _Pairs = Field({})
    rounds: PositiveInt = 3
    samples: PositiveInt = 11  # 33 lines of log; see `paddle_logs.ENOUGH_LINES`
    seconds: NonNegativeFloat = Field(0.5, le=3600)
    warmup: PositiveInt = 2
    timeout_s: PositiveFloat = Field(3600.0, le=1e6)
    overrides: _Pairs = Field({})

    @field_validator("twin")
    @classmethod
    def _names_a_class(cls, name: str | None) -> str | None:
        if name is not None and not IMPORT_PATH.fullmatch(name):
            raise ValueError("expected package.module:Class")
        return name

    @model_validator(mode="after")
    def _fits_the_mode(self) -> "BenchmarkCase":
        for key, modes in _MODES_OF.items():
            if getattr(self, key) and self.mode not in modes:
                raise ValueError(f"{_flag(key)} only works with --mode {', '.join(modes)}, not {self.mode}; remove it")
        if self.mode == "op" and not (self.op and self.shapes):
            raise ValueError("mode op needs --op and --shapes, such as --op matmul --shapes 512x512 512x2048")
        if self.mode != "op" and not self.config:
            raise ValueError("name a config with -c (`zoo list` shows them), or a suite with --suite")
        if self.mode == "reader" and self.versus == "stock":
            raise ValueError("the reader does not use Paddle, so --versus stock does not apply; use --versus torch")
        if self.versus == "torch" and (self.nproc or 1) > 1:
            raise ValueError("the PyTorch baseline runs in one process only; remove --nproc or --versus torch")
        if (self.twin or self.variant) and self.versus != "torch":
            raise ValueError("--twin and --variant are options of the PyTorch baseline; add --versus torch")
        if self.torch_python and not self.uses_torch:
            raise ValueError("--torch-python is an option of the PyTorch baseline; add --versus torch")
        return self

    @classmethod
    def of(cls, values: Mapping[str, Any], source: str) -> "BenchmarkCase":
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise explain(error, cls, dict(values), {}, source) from None

    @property
    def uses_torch(self) -> bool:
        return self.versus == "torch" or self.mode == "op"

    @property
    def variants(self) -> tuple[str, ...]:
        return (self.variant,) if isinstance(self.variant, str) else self.variant or ()

    @property
    def exports(self) -> list[ExportKind]:
        return [kind for kind in get_args(ExportKind) if kind in self.export or (kind == "onnx" and self.onnx)]

    @property
    def label(self) -> str:
        if self.name or self.op:
            return str(self.name or self.op)
        path = Path(str(self.config))
        return path.stem if path.suffix in (".yaml", ".yml") else str(self.config)

    def settings(self) -> dict[str, Any]:
        """The overrides, with those that other fields stand for."""
        settings: dict[str, Any] = dict(self.overrides)
        if self.batch_size:
            settings["eval.batch_size" if self.mode == "infer" else "train.batch_size"] = self.batch_size
        if self.precision:
            settings["train.amp"] = "off" if self.precision == "fp32" else self.precision
        if self.memory:
            settings["train.memory_limit"] = self.memory
        return settings

    def experiment(self) -> Experiment:
        assert self.config is not None
        return load_config(self.config, self.settings(), self.data)

    def identity(self) -> str:
        """Equal for two runs that measure the same thing, however long each takes over it."""
        return json.dumps(self.model_dump(mode="json", exclude=set(_METHOD), exclude_defaults=True), sort_keys=True)

    def command(self) -> str:
        words = ["zoo", "benchmark"]
        for key, value in self.model_dump(exclude_defaults=True).items():
            if isinstance(value, dict):
                words += [_flag(key), *(f"{name}={_as_argument(item)}" for name, item in value.items())]
            elif isinstance(value, tuple):
                words += [_flag(key), *("x".join(map(str, _listed(item))) for item in value)]
            elif str(value).startswith("-"):
                words.append(f"--{key.replace('_', '-')}={value}")
            else:
                words += [_flag(key)] if value is True else [_flag(key), str(value)]
        return shlex.join(words)


def _flag(key: str) -> str:
    return {"config": "-c", "overrides": "-o"}.get(key, f"--{key.replace('_', '-')}")


def _as_argument(value: Any) -> str:
    is_word = isinstance(value, str) and re.fullmatch(r"[\w./:-]+", value) and plain_yaml.scalar(value) == value
    return value if is_word else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
