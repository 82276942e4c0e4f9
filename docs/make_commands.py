"""Writes reference/commands.md from the argument parsers. A test checks that it is up to date."""

import argparse

from zoo.cli import build_parsers, example_lines

COMMON = ("help", "debug", "trust")  # described once, in INTRO
INTRO = """\
# Commands

This page lists every command of `zoo`, with examples and options. `zoo COMMAND --help` prints the same information.

## Example

These commands train a small image classifier on the demo data, evaluate it and classify some images. They need no
download and no GPU.

```bash
zoo sample -c vgg16 --out digits
zoo train -c vgg16 --out runs/demo
zoo eval runs/demo
zoo predict runs/demo digits/val/7
```

```text
Wrote the demo data to digits: train, val.
...
Step 352 on val: top1: 0.9863, top5: 1.0000, precision: 0.9867, recall: 0.9863, f1: 0.9863, auc: 0.9999, loss: 0.0350
digits/val/7/0007.png: 7 (1.000)
digits/val/7/0052.png: 7 (1.000)
```

A *run* is the folder that `train` writes. It holds the config, the checkpoints, the logs and a report.

## Options of every command

| Option | Meaning |
|---|---|
| `-h`, `--help` | Show the command's options and examples |
| `--debug` | Show the traceback of an error |
| `--trust` | Allow importing code from a run's or export's folder. See [Runs](runs.md) |

- `zoo --version` prints the version.
- In a clone of the repository, `python tools/train.py` is the same as `zoo train`. Every command has such a script.
- With `--json`, standard output is one JSON document. It has an `error` key if the command failed.
- [Errors](errors.md) lists the exit statuses, and [Settings](settings.md) lists the keys that `-o` can override.

In the examples below, a name that starts with `MY_` stands for a file or folder of yours.
"""
NOTES = {
    "check": "See [Checking data](../guides/checking.md).",
    "train": "See [Training](../guides/training.md).",
    "predict": """\
An unreadable input does not stop the command. It gets an `error` entry, and the exit status is 2.""",
    "report": "See [Runs](runs.md).",
    "export": "See [Export](../guides/export.md).",
    "sweep": "See [Sweeps and comparisons](../guides/comparing.md).",
    "compare": "See [Sweeps and comparisons](../guides/comparing.md).",
    "convert": "See [Pretrained weights](../guides/weights.md).",
    "extract": """\
A model that was trained on these features can then predict video files directly. See
[Extracting features](../tasks/extracting.md).""",
    "estimate": "See [Memory](../guides/memory.md).",
    "benchmark": "See [Benchmarking](../guides/benchmarking.md).",
    "list": """\
The table shows each shipped config with its parameter count, its pretrained weights, its published score and the score
measured with this code. A score counts as reproduced if the unchanged recipe came within 1% of the published score on
the same data and split.

Parameter counts depend on the data. They assume 1,000 classes for classification, 19 for segmentation, 80 for detection
and 200 for action localisation, as `estimate` does.""",
    "doctor": """\
`doctor` tries Paddle in a separate process. It therefore also works when Paddle is missing or crashes, or when both the
CPU and the GPU build are installed. The exit status is 2 if training cannot start. It also shows the size of the cache,
whose folder you can set with `PADDLE_ZOO_CACHE`.

`--verify` also runs every model family on your GPU. See [Accelerators](../guides/accelerators.md).""",
}


def values_of(action: argparse.Action) -> str:
    """As argparse shows them. Its own formatter depends on the Python version and the terminal."""
    if isinstance(action.metavar, tuple):
        return " ".join(action.metavar)
    choices = action.choices and f"{{{','.join(action.choices)}}}"
    name = action.metavar or choices or action.dest.upper()
    return {0: "", "?": f"[{name}]", "+": f"{name} ...", "*": f"[{name} ...]"}.get(action.nargs, name)


def spelling(action: argparse.Action, flags: list[str]) -> str:
    return f"{', '.join(flags)} {values_of(action)}".strip()


def section(name: str, parser: argparse.ArgumentParser) -> str:
    actions = [action for action in parser._actions if action.dest not in COMMON]
    actions.sort(key=lambda action: (bool(action.option_strings), not action.required))
    required = [spelling(action, action.option_strings[:1]) for action in actions if action.required]
    rows = ["| Argument | Meaning |", "|---|---|"]
    for action in actions:
        meaning = (action.help or "").replace("%%", "%").replace("|", "\\|")
        rows.append(f"| `{spelling(action, action.option_strings)}` | {meaning} |")
    parts = [
        f"## {name}",
        parser.description,
        "\n".join(["```bash", *example_lines(name), "```"]),
        NOTES.get(name),
        f"Usage: `{' '.join(['zoo', name, *required, '[options]'])}`",
        "\n".join(rows),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def pages() -> dict[str, str]:
    """By their paths in docs/reference/."""
    _, parsers = build_parsers()
    footer = "<!-- Generated by `python docs/make_pages.py`. Edit make_commands.py or the parsers in zoo/cli. -->\n"
    return {"commands.md": "\n".join([INTRO, *(section(name, parser) for name, parser in parsers.items()), footer])}
