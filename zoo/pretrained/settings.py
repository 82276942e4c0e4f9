"""The settings that come with weights: their input's normalisation and size, and what their network must be like."""

from collections.abc import Callable, Mapping
from typing import Any

from zoo.config import SetKeys, flattened
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.pretrained.source import Source
from zoo.task import ArchitectureType

_NORMALISATION = ("data.mean", "data.std")
_BACKBONE = ("model.relu6",)  # no tensor shows it, and it goes with a backbone into any task
_SIZE = ("data.image_size",)
_EVALUATION = ("data.eval_size", "data.eval_crop", "data.interpolation", "data.crop_rounding", "data.multi_label")


def _architecture(config: Experiment) -> ArchitectureType:
    """A user's network is not imported for this, since that would import Paddle before it is set up."""
    task = task_type(config.task)
    if task.network_architecture is not None and task.may_be_network(config.architecture_name):
        return task.network_architecture
    return task.architecture_type(config.architecture_name)


def _stated(config: Experiment, source: Source, for_training: bool) -> dict[str, Any]:
    """A backbone's size says nothing about a detector's, and training has its own way to evaluate."""
    architecture = _architecture(config)
    keys: tuple[str, ...] = (*_NORMALISATION, *_BACKBONE, *architecture.network_settings)
    if source.metadata.task == config.task:
        keys += (*_SIZE, *architecture.weight_settings, *(() if for_training else _EVALUATION))
    stated = {key: value for key, value in source.metadata.settings.items() if key in keys}
    if architecture.weight_settings:
        shapes = {name: array.shape for name, array in source.read().arrays.items()}
        stated = architecture.settings_of_weights(shapes) | stated
    return stated


def _may_come_from_weights(key: str, config: Experiment, set_keys: SetKeys, for_training: bool) -> bool:
    """Weights never override the user's settings, and in training not a shipped recipe's image size either."""
    overrides_recipe = key in (*_NORMALISATION, *_architecture(config).network_settings) or (
        key.startswith("data.") and not for_training
    )
    return key not in set_keys.by_user and (overrides_recipe or key not in set_keys.by_recipe)


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def settings_from(
    source: Source, config: Experiment, set_keys: SetKeys, say: Callable[[str], None], for_training: bool
) -> dict[str, Any]:
    """The overrides that the weights imply. It reports them, and warns of a setting that conflicts with the weights."""
    own = flattened(config.model_dump(mode="json"))
    stated = _stated(config, source, for_training)
    differing = {key: value for key, value in stated.items() if key in own and own[key] != value}
    taken = {
        key: value for key, value in differing.items() if _may_come_from_weights(key, config, set_keys, for_training)
    }
    if taken:
        say(f"Settings taken from {source.name}: {_listed(taken)}.")
    for key, value in differing.items():
        if key not in taken and key not in (*_SIZE, *_EVALUATION):
            say(
                f"Warning: {source.name} has {key}={value}, but the config says {own[key]}; change the config unless "
                "you intend this."
            )
    if source.metadata.missing_filter and not for_training and "data.interpolation" in own:
        say(
            f"Warning: {source.name} resizes with the filter {source.metadata.missing_filter!r}, which is not "
            "supported, so its scores may differ a little; choose the closest filter with data.interpolation."
        )
    return taken


def kept_on_resuming(stored: Mapping[str, Any], config: Experiment, set_keys: SetKeys) -> dict[str, Any]:
    """The values that a run may have taken from its starting weights, which need not be there any more."""
    old = flattened(stored)
    own = flattened(config.model_dump(mode="json"))
    if not old.get("model.pretrained"):
        return {}
    architecture = _architecture(config)
    keys = (*_NORMALISATION, *_BACKBONE, *_SIZE, *architecture.weight_settings, *architecture.network_settings)
    known = [key for key in keys if key in old and key in own]
    return {
        key: old[key]
        for key in known
        if old[key] != own[key] and _may_come_from_weights(key, config, set_keys, for_training=True)
    }
