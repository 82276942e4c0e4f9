"""Whether a checkpoint may continue under today's config and data."""

import gzip
import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from readers.dataset import Data, Dataset, Description
from readers.errors import some
from zoo.config import differences, flattened, from_values
from zoo.config.revisions import BEFORE_AUTO, BEFORE_KEYS, Correction, corrections_since
from zoo.errors import CheckpointError
from zoo.experiment import Experiment
from zoo.runs.checkpoint import Checkpoint
from zoo.runs.stages import STAGED
from zoo.runs.storage import to_json, write_atomically

# Settings of the machine, the logs or the checks. The data itself is compared by fingerprint.
_MAY_CHANGE = (
    *STAGED,
    *("log.", "checkpoint.", "distributed.", "train.memory_limit"),
    *("data.path", "data.workers", "data.prefetch", "data.timeout_s", "data.cache", "data.strict", "data.max_"),
    *("data.multi_label", "data.rules"),  # the description and the fingerprints tell whether they changed anything
)
# These change what follows, but are what people resume for, so they are reported.
_REPORTED = (
    *("train.epochs", "train.max_steps", "train.stop_step", "train.amp", "train.loss_scale"),
    *("distributed.exchange_dtype", "distributed.compression", "distributed.dgc_"),
)
_LISTING = "samples.json.gz"
_MAX_LISTED = 2_000_000  # in a split
_MAX_LISTING_BYTES = 1 << 30


def corrections_to(old: Mapping[str, Any], revision: int, config: Experiment, where: str) -> list[Correction]:
    """The corrections to the shipped recipe since a run with these settings started."""
    stored = from_values(old, where).model_dump(mode="json")
    return corrections_since(revision, flattened(stored), flattened(config.model_dump(mode="json")))


def kept_reader_settings(old: Mapping[str, Any], config: Experiment) -> dict[str, Any]:
    """A run goes on reading its data as it did, unless the config says otherwise."""
    stored = flattened(old)
    own = flattened(config.model_dump(mode="json"))
    kept = {key: stored.get(key, value) for key, value in BEFORE_AUTO.items() if own.get(key) == "auto"}
    return kept | {key: stored.get(key, value) for key, value in BEFORE_KEYS.items()}


def check_same_recipe(
    old: Mapping[str, Any], config: Experiment, where: str, say: Callable[[str], None], data_changes: list[str]
) -> None:
    stored = from_values(old, where).model_dump(mode="json")  # fills in the keys that later releases added
    changes = {
        key: f"{key} was {a}, now {b}" for key, (a, b) in differences(stored, config.model_dump(mode="json")).items()
    }
    rejected = data_changes + [text for key, text in changes.items() if not key.startswith(_MAY_CHANGE)]
    if rejected:
        raise CheckpointError(
            f"Cannot resume {where}: {'; '.join(rejected)}. Restore these (the run's config.yaml has the settings), or "
            f"fine-tune into a new run with -o model.pretrained={where}."
        )
    for key, text in changes.items():
        if key.startswith(_REPORTED):
            say(f"Changed since the run stopped: {text}.")


def check_resumable(found: Checkpoint, config: Experiment, data: Data[Description], say: Callable[[str], None]) -> None:
    manifest = found.manifest
    listing = found.run_folder / _LISTING
    changes = [
        f"the {name} data differs{_describe_change(listing, name, split.dataset)}"
        for name, split in data.splits.items()
        if manifest.fingerprints.get(name) != split.fingerprint
    ]
    old = type(data.description).model_validate(manifest.description).summary()
    changes += [
        f"{key} was {str(a)[:200]}, now {str(b)[:200]}"
        for key, (a, b) in differences(old, data.description.summary()).items()
    ]
    check_same_recipe(manifest.config, config, str(found.folder), say, changes)


def _names(dataset: Dataset) -> list[str]:
    return [dataset.name(index) for index in range(len(dataset))]


def list_samples(run: Path, data: Data[Description], is_new: bool) -> None:
    """Store the sample names, so that a rejected resume can list those that were added or removed."""
    if is_new or not (run / _LISTING).exists():
        names = {name: _names(s.dataset) for name, s in data.splits.items() if len(s.dataset) <= _MAX_LISTED}
        write_atomically(run / _LISTING, gzip.compress(to_json(names, None), compresslevel=1, mtime=0))


def _describe_change(listing: Path, split: str, dataset: Dataset) -> str:
    try:
        with gzip.open(listing) as file:
            old = list(json.loads(file.read(_MAX_LISTING_BYTES))[split])
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError):
        return f" (now {len(dataset):,} samples; the earlier ones are not on record)"
    new = _names(dataset)
    gone = sorted(set(old) - set(new))
    added = sorted(set(new) - set(old))
    parts = [f"{what}: {some(names, 3)}" for what, names in (("gone or unusable", gone), ("new", added)) if names]
    if not parts:
        return " (the samples have the same names, so their content, labels or order changed)"
    return f" ({len(old):,} samples, now {len(new):,}; {'; '.join(parts)})"
