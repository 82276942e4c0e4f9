"""Whether a checkpoint may continue under today's config and data."""

from collections.abc import Callable, Mapping
from typing import Any

from readers.dataset import Data
from zoo.config import differences, from_values
from zoo.engine.checkpoint import Checkpoint
from zoo.errors import CheckpointError
from zoo.experiment import Experiment

# Settings of the machine, the logs or the checks. The data itself is compared by fingerprint.
_FREE = (
    *("device", "cpu.", "log.", "checkpoint.", "eval.", "model.pretrained"),
    *("data.path", "data.workers", "data.prefetch", "data.timeout_s", "data.cache", "data.strict", "data.max_"),
    *("train.micro_batch_size", "train.memory_limit", "train.recompute", "train.max_bad_steps"),
)
# These change what follows, but are what people resume for, so they are only reported.
_REPORTED = ("train.epochs", "train.max_steps", "train.amp", "train.loss_scale")


def check_same_recipe(
    old: Mapping[str, Any], config: Experiment, where: str, say: Callable[[str], None], data_changes: list[str]
) -> None:
    stored = from_values(old, where).model_dump(mode="json")  # fills in the keys that later releases added
    changes = {
        key: f"{key} was {a}, now {b}" for key, (a, b) in differences(stored, config.model_dump(mode="json")).items()
    }
    refused = data_changes + [text for key, text in changes.items() if not key.startswith(_FREE + _REPORTED)]
    if refused:
        raise CheckpointError(
            f"Cannot resume {where}: {'; '.join(refused)}. Restore these (the run's config.yaml has them), "
            f"or fine-tune into a new run with -o model.pretrained={where}."
        )
    for key, text in changes.items():
        if key.startswith(_REPORTED):
            say(f"Changed since the run stopped: {text}.")


def check_resumable(found: Checkpoint, config: Experiment, data: Data[Any], say: Callable[[str], None]) -> None:
    manifest = found.manifest
    changes = [
        f"the {name} data differs"
        for name, split in data.splits.items()
        if manifest.fingerprints.get(name) != split.fingerprint
    ]
    old = type(data.description).model_validate(manifest.description).summary()
    changes += [
        f"{key} was {str(a)[:200]}, now {str(b)[:200]}"
        for key, (a, b) in differences(old, data.description.summary()).items()
    ]
    check_same_recipe(manifest.config, config, str(found.folder), say, changes)
