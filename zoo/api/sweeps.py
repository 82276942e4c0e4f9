"""Many runs: training them, and comparing them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from zoo.api.arguments import PathLike, expanded, output_folder
from zoo.api.calls import announce_demo
from zoo.config import Overrides, SetKeys, find_config, load_config, parse_overrides, set_keys
from zoo.data import is_path, stored
from zoo.experiment import Experiment
from zoo.reporting.comparison import SWEEP_PAGE, read_comparison
from zoo.reporting.comparison_page import table_text, write_comparison
from zoo.reporting.markup import check_page_name
from zoo.runtime import devices
from zoo.runtime.console import Console
from zoo.training.grid import Over, Values, combinations
from zoo.training.sweep import plan, run_sweep


def sweep(
    config: PathLike,
    data: Any = None,
    overrides: Overrides | None = None,
    *,
    out: PathLike,
    seeds: int = 1,
    over: Over = (),
    nproc: int = 1,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains a grid of settings with several seeds. Returns what `compare` returns for the sweep's folder.

    - `out`: the sweep's folder. Calling again with the same folder trains only the missing runs.
    - `seeds`: the number of runs for each combination.
    - `over`: the values to try, such as `{"optimizer.lr": [0.1, 0.01]}`.
    - `nproc`: as in `train`.
    """
    folder = output_folder(out)
    path = find_config(config)
    console = Console(quiet)
    fixed = parse_overrides(overrides)
    if data is not None:
        fixed["data.path"] = data if is_path(data) else stored(load_config(path, fixed).task, data, console)

    def recipe(values: Values) -> Experiment:
        return load_config(path, fixed | values, demo=True)

    def keys_of(values: Values) -> SetKeys:
        return set_keys(path, fixed | values, demo=True)

    trials = plan(recipe, keys_of, combinations(over, fixed, seeds), seeds)
    devices.require_paddle()
    announce_demo(trials[0].config, console)
    run_sweep(trials, recipe, folder, nproc, quiet)
    return compare(folder, out=folder / SWEEP_PAGE, quiet=quiet)


def compare(*runs: PathLike | Iterable[PathLike], out: PathLike | None = None, quiet: bool = False) -> dict[str, Any]:
    """Prints a table that compares runs, without Paddle or the data. Returns what `compare --json` prints.

    - `runs`: the folders of runs or sweeps, or lists of them.
    - `out`: an `.html` file to write, with all scores and the curves.
    """
    page = expanded(out)
    check_page_name(page)
    given = [one for part in runs for one in ([part] if isinstance(part, str | os.PathLike) else part)]
    comparison = read_comparison(Path(one).expanduser() for one in given)
    console = Console(quiet)
    for one in comparison.tables:
        title = f"{one.task}\n" if len(comparison.tables) > 1 else ""
        console.say(f"\n{title}{table_text(one)}")
    console.say("")
    for warning in comparison.warnings:
        console.say(f"Warning: {warning}")
    if page is not None:
        write_comparison(comparison, page)
        console.say(f"Page: {page}")
    return comparison.to_json() | {"page": page and str(page)}
