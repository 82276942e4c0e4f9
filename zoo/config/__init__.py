"""YAML and overrides in, a frozen and typed experiment out."""

from zoo.config.loading import (
    Overrides,
    SetKeys,
    differences,
    find_config,
    flattened,
    from_values,
    load_config,
    override,
    parse_overrides,
    set_keys,
    shipped_configs,
)

__all__ = [
    "Overrides",
    "SetKeys",
    "differences",
    "find_config",
    "flattened",
    "from_values",
    "load_config",
    "override",
    "parse_overrides",
    "set_keys",
    "shipped_configs",
]
