"""The calls that start from weights: converting them, opening a Hugging Face Hub model, and building a plain layer."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from readers.cache import cache_folder, hold, prune
from readers.locks import Lock
from readers.reading import Reading
from readers.settings import DataConfig
from readers.subwords.vocabulary import require_tokenizers
from readers.text.class_lists import read_class_list
from readers.weights import SUFFIXES
from zoo.api.arguments import PathLike, output_folder
from zoo.class_naming import Names
from zoo.config import Overrides, load_config, parse_overrides, shipped_configs
from zoo.errors import CheckpointError, ConfigError
from zoo.exporting.manifest import export_folder
from zoo.families import task_type
from zoo.pretrained import hub
from zoo.pretrained.configs import config_with, own_config
from zoo.pretrained.download import is_url, without_secrets
from zoo.pretrained.source import Source, find_source, is_on_the_hub, local_source
from zoo.runs import checkpoint
from zoo.runs.storage import file_sha256, make_empty_folder, make_folder, writing
from zoo.runtime import cpu, devices
from zoo.runtime.console import Console
from zoo.version import __version__

if TYPE_CHECKING:
    from paddle.nn import Layer


def import_paddle() -> None:
    devices.require_paddle()
    devices.import_paddle()  # not `start`, which would change a notebook's device


def _source(weights: PathLike, config: PathLike | None, overrides: Overrides | None, console: Console) -> Source:
    name = os.fspath(weights)
    if config is not None:  # which resolves `official`
        experiment = load_config(config, {**parse_overrides(overrides), "model.pretrained": name})
        name = experiment.model.pretrained or ""
        if task_type(experiment.task).takes_subwords:
            require_tokenizers()  # before the download
    if not name:
        raise ConfigError("The name of the weights is empty (an unset shell variable?); give a file or a name.")
    return find_source(name, console)


def _names(classes: PathLike | Sequence[str] | None) -> Names:
    if not isinstance(classes, str | os.PathLike):
        return classes
    path = Path(classes).expanduser()
    return read_class_list(path, Reading(DataConfig())).names if path.is_file() else os.fspath(classes)


def convert(
    weights: PathLike,
    config: PathLike | None,
    out: PathLike,
    classes: PathLike | Sequence[str] | None = None,
    overrides: Overrides | None = None,
    *,
    quiet: bool = False,
) -> dict[str, Any]:
    """Converts pretrained weights into a folder that `load` opens. Returns what `convert --json` prints.

    - `weights`: anything that `model.pretrained` accepts, such as a file, a URL or a Hugging Face Hub name.
    - `config`: the config of their network. It may be None for a run, or for a known network on the Hub.
    - `out`: a new or empty folder.
    - `classes`: a list of class names, a file with one on each line, or `imagenet`, `coco`, `voc` or `cityscapes`.
    """
    folder = output_folder(out)
    console = Console(quiet)
    if folder.exists():
        make_empty_folder(folder)
    names = _names(classes)
    source = _source(weights, config, overrides, console)
    if config is None:
        experiment = own_config(source, overrides, console)
    else:
        experiment = config_with(source, config, overrides, console)
    import_paddle()
    from zoo.pretrained.convert import convert, write_converted

    converted = convert(source, experiment, names, console)
    manifest = write_converted(converted, source, folder)
    console.say(f"Wrote {folder}. Use it like a run with `predict`, `eval`, `export` or model.pretrained.")
    described = converted.task.description.summary()
    facts = {"task": experiment.task, "tensors": converted.loaded.count, "weights_sha256": manifest.weights_sha256}
    return {"path": str(folder), "source": source.name, **facts, **described}


def model_folder(name: str, console: Console) -> Path:
    """The folder that `load` opens for a name. Another library's model is converted into the cache, once."""
    if not is_url(name):
        path = hub.fetch(name, console) if is_on_the_hub(name) else Path(name).expanduser()
        if checkpoint.holds_weights(path) or export_folder(path) is not None:
            return path
        if (path / hub.CONFIG).is_file():
            return _converted(local_source(path, console, name), console)
        if not (is_on_the_hub(name) or (path.is_file() and path.name.endswith(SUFFIXES))):
            return path  # opening it raises the right error
    shown = without_secrets(name) if is_url(name) else name
    raise CheckpointError(
        f"{shown} holds only weights, and does not say which network they are for; "
        f"use `zoo convert {shown} -c CONFIG --out DIR`, and then use DIR as the model."
    )


def _converted(source: Source, console: Console) -> Path:
    files = sorted(file for file in source.path.parent.iterdir() if file.name.endswith((*SUFFIXES, ".json")))
    described = ascii([__version__, source.name, [(file.name, file_sha256(file)) for file in files if file.is_file()]])
    folder = cache_folder() / "converted" / hashlib.sha256(described.encode()).hexdigest()[:16]
    hold(folder)
    if checkpoint.is_checkpoint(folder):
        return folder
    config = own_config(source, None, console)
    cpu.choose_fast_mkl_path()  # predicting follows, and this must precede the import
    import_paddle()
    from zoo.pretrained.convert import convert, write_converted

    converted = convert(source, config, None, console)
    make_folder(folder.parent)
    with writing(folder), Lock(folder.with_suffix(".lock")):
        if not checkpoint.is_checkpoint(folder):
            shutil.rmtree(folder, ignore_errors=True)  # left by a killed process
            write_converted(converted, source, folder)
    prune()
    return folder


def _is_model(name: str) -> bool:
    """Whether the name is that of a model rather than a config."""
    if name.removeprefix("configs/") in shipped_configs() or is_url(name) or name.endswith((".yaml", ".yml")):
        return False
    path = Path(name).expanduser()
    return is_on_the_hub(name) or checkpoint.holds_weights(path) or (path / hub.CONFIG).is_file()


def create_model(
    config: PathLike,
    pretrained: PathLike | bool | None = None,
    num_classes: int | None = None,
    overrides: Overrides | None = None,
    *,
    quiet: bool = False,
) -> Layer:
    """Returns a config's network as a plain `paddle.nn.Layer`, in evaluation mode.

    An image model takes normalised images `[N, 3, H, W]`. The layer's attribute `zoo_config` has the settings, such as
    `data.mean` and `data.std`.

    - `config`: a config, a Hugging Face Hub name or a converted folder. The last two include their weights.
    - `pretrained`: anything that `model.pretrained` accepts. True means `official`, False means random weights, and
      None follows the config.
    - `num_classes`: the number of classes. The default is that of the weights.
    """
    console = Console(quiet)
    source: Source | None = None
    if _is_model(os.fspath(config)):
        own = find_source(os.fspath(config), console)
        experiment = own_config(own, overrides, console)
        if pretrained is None or pretrained is True:
            source = own
        elif pretrained:
            source = _source(pretrained, None, None, console)
    else:
        experiment = load_config(config, overrides)
        if pretrained is None:
            pretrained = experiment.model.pretrained
        if pretrained:
            source = _source("official" if pretrained is True else pretrained, config, overrides, console)
            experiment = config_with(source, config, overrides, console)
    import_paddle()
    from zoo.pretrained.convert import plain_model

    return plain_model(experiment, source, num_classes, console)
