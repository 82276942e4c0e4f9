"""The base of every typed setting, and the settings that all kinds of data share."""

import codecs
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+")
MAX_LINE_BYTES = 1 << 20
MAX_FILE_BYTES = 4 << 30

Fraction = Annotated[float, Field(ge=0, le=1)]
FractionAboveZero = Annotated[float, Field(gt=0, le=1)]
FractionBelowOne = Annotated[float, Field(ge=0, lt=1)]
# YAML has lists only, and strict validation would reject one for a tuple.
FromList = BeforeValidator(lambda value: tuple(value) if isinstance(value, list) else value)
# A config reads the bare word `none` as null.
NoneAsText = BeforeValidator(lambda value: "none" if value is None else value)


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


PathText = Annotated[str, BeforeValidator(_number_as_text)]  # a folder may well be called 2024
OneOrMore = BeforeValidator(_as_tuple)
PathTexts = Annotated[tuple[PathText, ...], OneOrMore]


@dataclass(frozen=True)
class MayBePath:
    """Marks a setting that is a local path or a remote name. Loading a config makes an existing path absolute."""

    resolves_links: bool = True


class Config(BaseModel):
    """Frozen settings that reject unknown keys, wrong types and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class DataConfig(Config):
    path: PathText | None = Field(
        None, description="The data folder or file, as set by `--data`. Unset: the demo data."
    )
    validate_on: Annotated[Literal["val", "test", "none"], NoneAsText] = Field(
        "val",
        description="The split to evaluate on during training. With `test` or `none`, no validation split is taken "
        "from the training data.",
    )
    hook: str | None = Field(
        None,
        description="Your own augmentation: `package.module:function`, called with each training sample.",
    )
    workers: NonNegativeInt | Literal["auto"] = Field(
        "auto", description="Data loading processes. 0 loads in the main process. Results do not depend on it."
    )
    prefetch: PositiveInt = Field(2, description="Batches that each worker loads in advance.")
    timeout_s: PositiveFloat = Field(
        600.0, description="Seconds that a worker may spend on one batch before it is replaced."
    )
    strict: bool = Field(False, description="Stop with an error if any data would be skipped.")
    max_skipped: Fraction = Field(
        0.05, description="Largest fraction of a split that may be skipped. Up to ten samples are always allowed."
    )
    encoding: str | None = Field(None, description="Encoding of text files without a byte-order mark. Unset: detected.")
    max_line_bytes: PositiveInt = Field(MAX_LINE_BYTES, description="Longest allowed line of a text file, in bytes.")
    cache: bool = Field(True, description="Cache the results of file checks and tokenisation between runs.")
    rules: Literal[1, 2, 3] = Field(
        3, description="Version of the data reading rules. A run keeps the version that it started with."
    )

    @property
    def has_first_rules(self) -> bool:
        """Whether to give the samples, labels and splits of version 1, which older runs need in order to resume."""
        return self.rules == 1

    @field_validator("hook")
    @classmethod
    def _names_a_function(cls, path: str | None) -> str | None:
        if path is not None and not IMPORT_PATH.fullmatch(path):
            raise ValueError("expected package.module:function")
        return path

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                "".encode(codecs.lookup(name).name)
            except LookupError:
                raise ValueError("expected a text encoding such as utf-8, gb18030 or cp1252") from None
        return name
