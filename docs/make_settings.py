"""Writes settings.md from the config types. A test checks that it is up to date."""

import typing
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from zoo import config_yaml
from zoo.config_errors import sections
from zoo.experiment import Experiment
from zoo.families import TASKS, task_type

HEAD = """# Settings

Generated from the config types by `python docs/make_settings.py`. A shipped config may set other values than these
defaults.
"""


def rows(config_type: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in config_type.model_fields.items():
        if options := list(sections(field.annotation)):
            by_option = [list(rows(option, f"{prefix}{name}.")) for option in options]
            shared = [row for row in by_option[0] if all(row in others for others in by_option)]
            yield from shared
            for option, own in zip(options, by_option, strict=True):
                chooser = option.model_fields.get("name")
                label = "your own" if chooser is None or chooser.is_required() else chooser.default
                yield from (row.replace("` |", f"` ({label}) |", 1) for row in own if row not in shared)
            continue
        default = "required"
        if not field.is_required():
            default = f"`{config_yaml.dump([field.default]).strip()[1:-1]}`"
        choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
        meaning = field.description or "Chooses the keys that follow."
        if len(choices) > 1:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        yield f"| `{prefix}{name}` | {default} | {meaning} |"


def page() -> str:
    common = dict.fromkeys(rows(Experiment))
    tables = {"Every task": list(common)}
    for task in TASKS:
        tables[f"`task: {task}`"] = [
            row for row in dict.fromkeys(rows(task_type(task).config_type)) if row not in common
        ]
    body = (
        f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n" + "\n".join(found)
        for title, found in tables.items()
    )
    return HEAD + "\n".join(body) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
