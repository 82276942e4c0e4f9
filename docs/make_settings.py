"""Writes settings.md and settings/ from the config types. A test checks that they are up to date."""

import typing
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from zoo.config import plain_yaml
from zoo.config.messages import sections
from zoo.experiment import Experiment, combined_settings
from zoo.families import TASKS, task_type

NOTE = """Generated from the config types by `python docs/make_settings.py`. A shipped config may set other values than
these defaults."""


def rows(config_type: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in config_type.model_fields.items():
        section = next(sections(field.annotation), None)
        if section is not None:
            yield from rows(section, f"{prefix}{name}.")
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


def task_page(name: str) -> str:
    """The keys that all of the task's models have, then those of each."""
    task = task_type(name)
    kinds = {f"`model.name: {model}`": kind.config_type for model, kind in task.architectures.items()}
    kinds["Your own class"] = (task.network_architecture or task).config_type
    by_model = {title: list(rows(combined_settings(task.config_type, kind))) for title, kind in kinds.items()}
    first, *others = by_model.values()
    shared = [row for row in first if all(row in other for other in others)]
    common = set(rows(Experiment))
    page = f"# Settings of `task: {name}`\n\n{NOTE} These add to [the keys of every task](../settings.md).\n\n"
    page += table(row for row in shared if row not in common)
    parents = {kind.config_type: model for model, kind in task.architectures.items()}
    for title, found in by_model.items():
        parent = parents.get(kinds[title].__base__)
        inherited = by_model[f"`model.name: {parent}`"] if parent else []
        own = [row for row in found if row not in (*shared, *inherited) and row not in common]
        if own:
            page += f"\n## {title}\n\n"
            page += f"It also has the other keys of `{parent}`.\n\n" if parent else ""
            page += table(own)
    return page


def pages() -> dict[str, str]:
    """By their paths in docs/."""
    links = ", ".join(f"[{task}](settings/{task}.md)" for task in TASKS)
    found = {"settings.md": f"# Settings\n\n{NOTE}\n\nEvery task has the keys below, and its own: {links}.\n\n"}
    found["settings.md"] += table(rows(Experiment))
    for task in TASKS:
        found[f"settings/{task}.md"] = task_page(task)
    return found


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / "reference" / name).write_text(text, encoding="utf-8")
