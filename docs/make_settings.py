"""The pages of settings, from the config types."""

import typing
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from zoo.catalogue import CATALOGUE
from zoo.config import plain_yaml
from zoo.config.messages import sections
from zoo.experiment import Experiment, combined_settings
from zoo.families import TASKS, task_type

NOTE = (
    """These are the defaults. A shipped config may set other values. The tables are generated from the config types."""
)
EXAMPLE = """Set a key on the command line with `-o`, or in a config file of your own:

```bash
zoo train -c {config} -o train.batch_size={batch_size} optimizer.lr=0.001
```

```yaml
base: {config}
train: {{batch_size: {batch_size}}}
optimizer: {{lr: 0.001}}
```"""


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


def example(task: str) -> str:
    config = next(entry.name for entry in CATALOGUE if entry.task == task)
    return EXAMPLE.format(config=config, batch_size=2048 if task == "translation" else 16)


def task_page(name: str) -> str:
    """The keys that all of the task's models have, then those of each."""
    task = task_type(name)
    kinds = {f"`model.name: {model}`": kind.config_type for model, kind in task.architectures.items()}
    kinds["Your own class"] = (task.network_architecture or task).config_type
    by_model = {title: list(rows(combined_settings(task.config_type, kind))) for title, kind in kinds.items()}
    first, *others = by_model.values()
    shared = [row for row in first if all(row in other for other in others)]
    common = set(rows(Experiment))
    page = f"# Settings of `task: {name}`\n\n{example(name)}\n\n"
    page += f"The task has [the keys of every task](../settings.md), and those below.\n{NOTE}\n\n"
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
    """By their paths in docs/reference."""
    links = ", ".join(f"[{task}](settings/{task}.md)" for task in TASKS)
    start = f"# Settings\n\n{example('classification')}\n\n"
    found = {"settings.md": f"{start}Every task has the keys below, and keys of its own: {links}.\n\n{NOTE}\n\n"}
    found["settings.md"] += table(rows(Experiment))
    for task in TASKS:
        found[f"settings/{task}.md"] = task_page(task)
    return found
