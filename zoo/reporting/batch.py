"""batch.json: some samples of a run's first training batch, so that a report never needs the data."""

import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch
from zoo.errors import CheckpointError
from zoo.exhibits import Plain
from zoo.presenter import Presenter
from zoo.reporting.evaluation import Shown
from zoo.runs.storage import to_json, write_atomically

BATCH_FILE = "batch.json"
_NUM_SHOWN = 8


class ShownBatch(Plain):
    step: int
    size: int  # in samples, over all ranks
    samples: list[Shown]

    def save(self, run: Path) -> None:
        write_atomically(run / BATCH_FILE, to_json(self.model_dump(), None))


def show_batch(
    presenter: Presenter[Any, Any], step: int, batch: Batch, rows: np.ndarray, names: Sequence[str]
) -> ShownBatch:
    """`batch` is these `rows` of the whole batch, whose samples have the `names`."""
    samples = []
    # Spread out, since a batch may be sorted, as sentences are by length.
    for at in np.linspace(0, len(rows), min(len(rows), _NUM_SHOWN), endpoint=False).astype(int):
        sample = deepcopy({key: column[at] for key, column in batch.items()})  # a presenter may paint on it
        if (exhibit := presenter.exhibit_sample(sample)) is not None:
            samples.append(Shown(name=names[rows[at]], exhibit=exhibit))
    return ShownBatch(step=step, size=len(names), samples=samples)


def read_batch(run: Path) -> ShownBatch | None:
    path = run / BATCH_FILE
    try:
        return ShownBatch.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is damaged; delete it to get a report without a training batch.") from error
