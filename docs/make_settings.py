"""Writes settings.md and settings/ from the config types. A test checks that they are up to date."""

import typing
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from zoo.config import plain_yaml
from zoo.config.messages import sections
from zoo.experiment import Experiment
from zoo.families import TASKS, task_type

NOTE = """Generated from the config types by `python docs/make_settings.py`. A shipped config may set other values than
these defaults."""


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
            default = f"`{plain_yaml.dump([field.default]).strip()[1:-1]}`"
        choices = typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
        meaning = field.description or "Chooses the keys that follow."
        if len(choices) > 1:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        yield f"| `{prefix}{name}` | {default} | {meaning} |"


def table(found: Iterable[str]) -> str:
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(f"{row}\n" for row in found)


def pages() -> dict[str, str]:
    """By their paths in docs/."""
    common = dict.fromkeys(rows(Experiment))
    links = ", ".join(f"[{task}](settings/{task}.md)" for task in TASKS)
    found = {"settings.md": f"# Settings\n\n{NOTE}\n\nEvery task has the keys below, and its own: {links}.\n\n"}
    found["settings.md"] += table(common)
    for task in TASKS:
        own = (row for row in dict.fromkeys(rows(task_type(task).config_type)) if row not in common)
        head = f"# Settings of `task: {task}`\n\n{NOTE} These add to [the keys of every task](../settings.md)."
        found[f"settings/{task}.md"] = f"{head}\n\n{table(own)}"
    return found


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
