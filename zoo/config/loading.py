"""Merging a config's files and overrides, and validating the result."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from pydantic import ValidationError

from readers.errors import nearest
from readers.settings import Config, MayBePath
from readers.text.decoding import read_text
from zoo.catalogue import OFFICIAL, official_weights
from zoo.config import plain_yaml
from zoo.config.messages import explain, valid_keys
from zoo.config.revisions import BEFORE_KEYS
from zoo.errors import ConfigError
from zoo.experiment import Experiment, ExperimentT, ModelConfig, combined_settings
from zoo.families import task_type
from zoo.runtime.imports import outside_modules
from zoo.runtime.trust import is_stored, name_import
from zoo.task import AnyTask, ArchitectureType

Overrides = Mapping[str, Any] | Sequence[str]  # {"train.epochs": 3}, {"train": {"epochs": 3}} or ["train.epochs=3"]


@dataclass
class _Settings:
    """Merged config values, and where each one was set."""

    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    inherited: set[str] = field(default_factory=set)  # the keys that were set for an earlier `model.name`
    files: dict[str, Path] = field(default_factory=dict)  # the file that last set each key, where one did
    recipe: str | None = None  # the last shipped config that was merged

    def merge(self, values: Mapping[str, Any], source: str, lines: Mapping[str, int] | None = None) -> None:
        for key, value in _flatten(values, ""):
            *parents, leaf = key.split(".")
            section = self.values
            for parent in parents:
                if not isinstance(section.get(parent), dict):
                    section[parent] = {}
                section = section[parent]
            if key == "model.name" and section.get("name", value) != value:
                for stale in set(section) - set(ModelConfig.model_fields) - {"num_classes"}:
                    del section[stale]  # another architecture's keys mean nothing to this one
                self.inherited = set(flattened(self.values))
            self.inherited.discard(key)
            self.files.pop(key, None)
            if value != {} or not isinstance(section.get(leaf), dict):
                section[leaf] = value
            for depth in range(len(parents) + 1):
                prefix = ".".join([*parents, leaf][: depth + 1])
                self.places[prefix] = f"{source}, line {lines[prefix]}" if lines and prefix in lines else source

    def without(self, keys: set[str]) -> dict[str, Any]:
        if not keys:
            return self.values
        kept = _Settings()
        kept.merge({key: value for key, value in flattened(self.values).items() if key not in keys}, "")
        return kept.values


def _flatten(values: Mapping[str, Any], prefix: str) -> list[tuple[str, Any]]:
    """Dotted keys and their values, `model.name` first, since changing it clears the section."""
    flat = []
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            flat += _flatten(value, f"{prefix}{name}.")
        else:
            flat.append((f"{prefix}{name}", _plain(value)))
    return sorted(flat, key=lambda entry: entry[0] != "model.name")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def shipped_configs() -> dict[str, Path]:
    """The configs that come with the package, by name: `vgg16`, `small/resnet18`."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}


def find_config(name: str | os.PathLike[str], included_by: Path | None = None) -> Path:
    """A file (its suffix is optional), a run's folder, or the name of a shipped config."""
    path = Path(name).expanduser() if included_by is None else included_by.parent / Path(name).expanduser()
    for candidate in (path, Path(f"{path}.yaml")):
        if candidate.is_file() and candidate != included_by:
            return candidate
    shipped = shipped_configs()
    short = Path(name).as_posix().removeprefix("configs/").removesuffix(".yaml")
    if short in shipped:
        return shipped[short]
    if (path / "config.yaml").is_file():
        return path / "config.yaml"
    guess = nearest(short, shipped)
    hint = f"did you mean {guess}?" if guess else f"the shipped ones are {', '.join(shipped)}."
    raise ConfigError(f"{f'{included_by}: base ' if included_by else ''}{name}: no such file or config; {hint}")


def _merge_file(settings: _Settings, path: Path, demo: bool, children: tuple[Path, ...]) -> None:
    if path.resolve() in children:
        raise ConfigError(f"{path}: inherits from itself through {children[-1]}; remove one `base`.")
    if len(children) > plain_yaml.MAX_DEPTH:
        raise ConfigError(f"{path}: more than {plain_yaml.MAX_DEPTH} files inherit from each other; merge some.")
    text = read_text(path, max_bytes=plain_yaml.MAX_BYTES)
    document = plain_yaml.parse(text, str(path))
    if not isinstance(document.value, dict):
        raise ConfigError(f"{path}: expected `key: value` lines, found {repr(document.value)[:60]}.")
    base = document.value.pop("base", None)
    demo_section = document.value.pop("demo", None) or {}
    if not isinstance(base, str | None) or not isinstance(demo_section, dict):
        raise ConfigError(f"{path}: `base` takes one config's name or path, and `demo` a section of keys.")
    if base is not None:
        _merge_file(settings, find_config(base, path), demo, (*children, path.resolve()))
    for section in (document.value, demo_section):
        keys = [key for key, _ in _flatten(section, "")]
        if len(set(keys)) < len(keys):
            repeated = next(key for position, key in enumerate(keys) if key in keys[:position])
            raise ConfigError(f"{path}: {repeated} is repeated, once with dots and once nested; keep one.")
    if is_stored(path.parent):
        _name_imports(document.value, str(path))
        if path.name == "config.yaml":
            document.value = _with_old_defaults(document.value)
    settings.merge(document.value, str(path), document.lines)
    if demo:
        lines = {key.removeprefix("demo."): line for key, line in document.lines.items() if key.startswith("demo.")}
        settings.merge(demo_section, str(path), lines)
    settings.files |= dict.fromkeys(flattened(document.value) | flattened(demo_section if demo else {}), path.resolve())
    settings.recipe = _recipe_names().get(path.resolve(), settings.recipe)


@cache
def _recipe_names() -> dict[Path, str]:
    return {path.resolve(): name for name, path in shipped_configs().items()}


def _name_imports(stored: Mapping[str, Any], source: str) -> None:
    for key, module in outside_modules(flattened(stored)).items():
        name_import(module, key, source)


def parse_overrides(overrides: Overrides | None) -> dict[str, Any]:
    """By dotted key. Of two pairs for one key, the later wins."""
    if isinstance(overrides, Mapping):
        return flattened(overrides)
    parsed = {}
    pairs = [overrides] if isinstance(overrides, str) else overrides
    for pair in pairs or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise ConfigError(f"-o {pair}: expected key=value without spaces, such as train.epochs=10.")
        is_yaml = text.startswith(("[", "{", '"', "'"))
        parsed[key] = plain_yaml.parse(text, f"-o {key}").value if is_yaml else plain_yaml.scalar(text)
    return flattened(parsed)


def _validate(settings: _Settings, source: str) -> Experiment:
    name = settings.values.get("task")
    if not isinstance(name, str):
        stray = nearest("task", settings.values) or nearest("base", settings.values)
        hint = f" (is {stray} misspelt?)" if stray and stray != "task" else ""
        raise ConfigError(f"{source}: names no task{hint}; set `task`, or inherit a recipe with `base: NAME`.")
    task = task_type(name)
    model = settings.values.get("model")
    model_name = str(model["name"]) if isinstance(model, dict) and "name" in model else None
    if task.network_architecture is not None and task.may_be_network(model_name):
        # Without importing it, so that `check` needs no Paddle, and an export needs no class.
        with suppress(ConfigError):
            return _validate_for(task, task.network_architecture, settings, source)
    try:
        architecture = task.architecture_type(model_name)
    except ConfigError as error:
        raise ConfigError(f"{settings.places['model.name']}: {error}") from error.__cause__
    return _validate_for(task, architecture, settings, source)


def _validate_for(task: type[AnyTask], architecture: ArchitectureType, settings: _Settings, source: str) -> Experiment:
    config_type = combined_settings(task.config_type, architecture.config_type)
    # What a base config set for another architecture, such as `rpn`, means nothing to this one.
    known = {key for other in task.architectures.values() for key in valid_keys(other.config_type, {})}
    stale = (settings.inherited & known) - set(valid_keys(config_type, settings.values))
    if "model.args" not in valid_keys(config_type, {}) and flattened(settings.values).get("model.args") == {}:
        stale.add("model.args")  # of a run that was stored as a network's
    values = settings.without(stale)
    try:
        return config_type.model_validate(values)
    except ValidationError as error:
        raise explain(error, config_type, values, settings.places, source) from None


def load_config(
    config: str | os.PathLike[str],
    overrides: Overrides | None = None,
    data: str | os.PathLike[str] | None = None,
    *,
    demo: bool = False,
) -> Experiment:
    """Each file overrides its base, and `overrides` override all files.

    With `demo`, and only if no data is named anywhere, each file's `demo` section is applied after that file.
    """
    path = find_config(config)
    settings = _merged(path, overrides, data, demo)
    experiment = _validate(settings, str(path))
    if experiment.model.pretrained in OFFICIAL and not Path(experiment.model.pretrained).exists():
        address = official_weights(settings.recipe, experiment.model.pretrained)
        experiment = override(experiment, {"model.pretrained": address})
    return _with_absolute_paths(experiment)


def _merged(path: Path, overrides: Overrides | None, data: str | os.PathLike[str] | None, demo: bool) -> _Settings:
    def resolve(with_demo: bool) -> _Settings:
        settings = _Settings()
        _merge_file(settings, path, with_demo, ())
        settings.merge(parse_overrides(overrides), "-o")
        if data is not None:
            settings.merge({"data.path": data}, "--data")
        return settings

    settings = resolve(False)
    section = settings.values.get("data")
    if demo and not (isinstance(section, dict) and section.get("path") is not None):
        return resolve(True)
    return settings


@dataclass(frozen=True)
class SetKeys:
    """Which dotted keys the user and the recipe have set. All others have their defaults."""

    by_user: frozenset[str] = frozenset()
    by_recipe: frozenset[str] = frozenset()  # by a shipped config alone


def set_keys(config: str | os.PathLike[str], overrides: Overrides | None = None, *, demo: bool = False) -> SetKeys:
    settings = _merged(find_config(config), overrides, None, demo)
    keys = frozenset(flattened(settings.values))
    by_recipe = frozenset(key for key in keys if settings.files.get(key) in _recipe_names())
    return SetKeys(keys - by_recipe, by_recipe)


def from_values(values: Mapping[str, Any], source: str, overrides: Overrides | None = None) -> Experiment:
    """The experiment that a checkpoint or an export has stored."""
    _name_imports(values, source)
    return _from_values(_with_old_defaults(values), source, overrides)


def _with_old_defaults(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add the keys that did not exist when this config was stored, with the values that applied then."""
    stated = flattened(values)
    return {**values, **{key: value for key, value in BEFORE_KEYS.items() if key not in stated}}


def _from_values(values: Mapping[str, Any], source: str, overrides: Overrides | None) -> Experiment:
    settings = _Settings()
    settings.merge(values, source)
    settings.merge(parse_overrides(overrides), "-o")
    return _validate(settings, source)


def override(config: ExperimentT, overrides: Overrides | None) -> ExperimentT:
    changed = _from_values(config.model_dump(mode="json"), "the config", overrides)
    if changed.task != config.task:
        raise ConfigError("-o task: the task of a trained model cannot be changed; remove this override.")
    return cast(ExperimentT, changed)


def _with_absolute_paths(config: Experiment) -> Experiment:
    """So that the stored config repeats the run from any folder."""
    paths = {}
    if config.data.path == "":
        raise ConfigError("--data is empty (an unset shell variable?); give a path, or leave it out.")
    if config.data.path is not None:
        paths["data.path"] = Path(config.data.path).expanduser().resolve()
    for key, name, marker in _path_settings(config):
        file = name if Path(name).expanduser().exists() else name.rpartition("#")[0]
        if file and (local := Path(file).expanduser()).exists():
            absolute = local.resolve() if marker.resolves_links else local.absolute()
            paths[key] = Path(f"{absolute}{name.removeprefix(file)}")
    return override(config, paths) if paths else config


def _path_settings(section: Config, prefix: str = "") -> Iterator[tuple[str, str, MayBePath]]:
    """The dotted key, value and marker of each `MayBePath` setting that is set and is not a URL."""
    for name, setting in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Config):
            yield from _path_settings(value, f"{prefix}{name}.")
        elif isinstance(value, str) and value and "://" not in value:
            yield from ((prefix + name, value, one) for one in setting.metadata if isinstance(one, MayBePath))


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key."""
    return dict(_flatten(values, ""))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Old and new value by dotted key, of two dumped configs."""
    before = flattened(old)
    after = flattened(new)
    return {key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)}
