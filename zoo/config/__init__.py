"""YAML and overrides in, a frozen and typed experiment out."""

from zoo.config.loading import (
    Overrides,
    differences,
    find_config,
    flattened,
    from_values,
    load_config,
    override,
    parse_overrides,
    shipped_configs,
)

__all__ = [
    "Overrides",
    "differences",
    "find_config",
    "flattened",
    "from_values",
    "load_config",
    "override",
    "parse_overrides",
    "shipped_configs",
]
