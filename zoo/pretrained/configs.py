"""The whole config of weights that are opened without one, or with one that they complete. It needs no Paddle."""

import os

from zoo.config import Overrides, from_values, load_config, override, parse_overrides, set_keys
from zoo.errors import CheckpointError
from zoo.experiment import Experiment
from zoo.pretrained.hub_models import KNOWN, config_for, network_name
from zoo.pretrained.settings import settings_from
from zoo.pretrained.source import Source
from zoo.runtime.console import Console


def own_config(source: Source, overrides: Overrides | None, console: Console) -> Experiment:
    """The config of weights whose metadata names their network."""
    if source.found is not None:
        return from_values(source.found.manifest.config, str(source.found.folder), overrides)
    known = config_for(source.metadata.network)
    if known is None:
        raise CheckpointError(
            f"{source.name}: its network is {network_name(source.metadata.network)}, which cannot be loaded directly. "
            f"The supported networks are {KNOWN}. If one of the configs has the same network, run `zoo convert "
            f"{source.name} -c CONFIG --out DIR`."
        )
    name, settings = known
    return config_with(source, name, settings | parse_overrides(overrides), console)


def config_with(
    source: Source, config: str | os.PathLike[str], overrides: Overrides | None, console: Console
) -> Experiment:
    experiment = load_config(config, overrides)
    return override(experiment, settings_from(source, experiment, set_keys(config, overrides), console.say, False))
