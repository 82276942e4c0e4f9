"""Filling the templates. Every value is escaped, so a user's text stays text; only a template's output is markup."""

import functools
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from readers.sizes import format_bytes
from zoo.drawing.colors import to_hex
from zoo.drawing.text import shortened, visible
from zoo.errors import ConfigError
from zoo.runs.stages import command_line
from zoo.runtime.console import duration


def render(template: str, **values: object) -> Markup:
    """Empty, and so false, if the template has nothing to show."""
    return Markup(_environment().get_template(template).render(values).strip())


def check_page_name(out: Path | None) -> None:
    """Requires an .html name, so that a typo cannot overwrite another kind of file."""
    if out is not None and (out.is_dir() or out.suffix.lower() not in (".html", ".htm")):
        raise ConfigError(f"--out is {out}; give the name of an .html file.")


def number(value: float) -> str:
    if isinstance(value, int) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1 else f"{value:.4g}"


def score(value: float | None) -> str:
    """With four decimals, as the commands print it, unless that would hide it."""
    if value is None:
        return "unscored"
    return f"{value:,.4f}" if isinstance(value, float) and (not value or 1e-4 <= abs(value) < 1e4) else number(value)


def _path(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _finalize(value: object) -> object:
    return value if isinstance(value, Markup) else visible(str(value))


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("zoo.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        bytes=format_bytes,
        color=to_hex,
        command_line=command_line,
        duration=duration,
        number=number,
        path=_path,
        score=score,
        shortened=shortened,
        formatted=format,
    )
    return environment
