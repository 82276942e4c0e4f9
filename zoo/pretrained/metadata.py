"""The metadata in config.json and preprocessor_config.json, as timm and transformers write them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from PIL.Image import Resampling
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from readers.errors import DataError
from readers.settings import FractionAboveZero
from readers.text.decoding import read_text
from readers.text.json_files import parse_json
from zoo.pretrained.encoder_configs import (
    encoder_head,
    encoder_incompatibility,
    encoder_settings,
    from_paddlenlp,
    is_encoder,
)
from zoo.pretrained.hub import CONFIG, PADDLENLP_CONFIG, PREPROCESSING

_Mean = tuple[float, float, float]
_Std = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
_OUR_FILTERS = ("bilinear", "bicubic")
_MAX_BYTES = 1 << 26


@dataclass(frozen=True)
class Metadata:
    task: str | None = None  # that the weights were trained for
    settings: dict[str, Any] = field(default_factory=dict)  # by our dotted keys
    classes: tuple[str, ...] | None = None
    network: dict[str, Any] = field(default_factory=dict)  # all of config.json, which tells the architecture
    incompatibility: str | None = None  # why tensors of the right shapes would still give other results
    missing_filter: str | None = None  # that the images were resized with, if we lack it


class _Known(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _TimmInput(_Known):
    mean: _Mean | None = None
    std: _Std | None = None
    input_size: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    crop_pct: FractionAboveZero | None = None
    interpolation: str | None = None
    label_names: list[str] | None = None


class _Config(_TimmInput):
    """Early files of timm have its input's keys at the top."""

    pretrained_cfg: _TimmInput | None = None
    id2label: dict[int, str] | None = None


class _Preprocessing(_Known):
    do_normalize: bool = True
    image_mean: _Mean | None = None
    image_std: _Std | None = None
    size: PositiveInt | dict[str, PositiveInt | None] | None = None
    crop_pct: FractionAboveZero | None = None
    resample: Resampling | None = None


_KnownT = TypeVar("_KnownT", bound=_Known)


def _read(path: Path, kind: type[_KnownT]) -> tuple[dict[str, Any], _KnownT]:
    content = parse_json(read_text(path, max_bytes=_MAX_BYTES), path) if path.is_file() else {}
    try:
        return content, kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "its content"
        raise DataError(f"{path}: {key} cannot be used ({first['msg']}); correct it.") from None


def read_metadata(folder: Path) -> Metadata:
    network, config = _read(folder / CONFIG, _Config)
    if not network:
        network = from_paddlenlp(_read(folder / PADDLENLP_CONFIG, _Known)[0])
    _, preprocessing = _read(folder / PREPROCESSING, _Preprocessing)
    timm = config.pretrained_cfg or config
    names = config.label_names or timm.label_names
    if config.id2label:
        if sorted(config.id2label) != list(range(len(config.id2label))):
            raise DataError(f"{folder / CONFIG}: id2label has a gap; number the classes 0, 1, 2 and so on.")
        names = [name for _, name in sorted(config.id2label.items())]
    are_placeholders = not names or names == [f"LABEL_{index}" for index in range(len(names))]
    classes = None if are_placeholders else tuple(names or ())
    if is_encoder(network):
        task = "pretraining" if encoder_head(network) == "masked_tokens" else "text_classification"
        return Metadata(task, encoder_settings(network), classes, network, encoder_incompatibility(network))
    stated = [*_from_timm(timm).items(), *_from_transformers(preprocessing).items()]
    settings = {key: value for key, value in stated if value is not None}
    if network.get("problem_type") == "multi_label_classification":
        settings["data.multi_label"] = True
    has_filter = settings.get("data.interpolation") in (None, *_OUR_FILTERS)
    missing_filter = None if has_filter else settings.pop("data.interpolation")
    return Metadata("classification", settings, classes, network, _incompatibility(network), missing_filter)


def _incompatibility(network: dict[str, Any]) -> str | None:
    if network.get("model_type") != "resnet":
        return None
    ours = {"downsample_in_bottleneck": False, "downsample_in_first_stage": False, "hidden_act": "relu"}
    differing = [key for key, value in ours.items() if network.get(key, value) != value]
    return f"its {CONFIG} sets {differing[0]} to a value that is not supported" if differing else None


def _size(height: int | None, width: int | None) -> int | list[int | None] | None:
    return height if height == width else [height, width]


def _from_timm(given: _TimmInput) -> dict[str, Any]:
    return {
        "data.mean": given.mean and list(given.mean),
        "data.std": given.std and list(given.std),
        "data.image_size": given.input_size and _size(*given.input_size[1:]),
        "data.eval_crop": given.crop_pct,
        "data.interpolation": given.interpolation,
    }


def _from_transformers(given: _Preprocessing) -> dict[str, Any]:
    size: Any = given.size
    if isinstance(size, dict):
        size = size.get("shortest_edge") or _size(size.get("height"), size.get("width"))
    return {
        "data.mean": given.image_mean and list(given.image_mean) if given.do_normalize else [0.0] * 3,
        "data.std": given.image_std and list(given.image_std) if given.do_normalize else [1.0] * 3,
        "data.image_size": size,
        "data.eval_crop": given.crop_pct,
        "data.interpolation": None if given.resample is None else given.resample.name.lower(),
        "data.crop_rounding": size and "down",
    }
