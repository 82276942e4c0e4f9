"""What a run keeps of its training samples, so that any split which it is scored on can be checked against them."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from readers.overlap import Keys, StoredKeys, to_stored
from zoo.errors import CheckpointError
from zoo.runs.storage import write_atomically

_FILE = "training_keys.safetensors"


def write_training_keys(run: Path, keys: Keys) -> None:
    if keys:
        write_atomically(run / _FILE, save(to_stored(keys)))


def read_training_keys(run: Path) -> StoredKeys | None:
    """None if the run has none."""
    path = run / _FILE
    try:
        return load_file(path) if path.is_file() else None
    except (OSError, SafetensorError) as error:
        raise CheckpointError(
            f"{path} is damaged ({error}); delete it, and the training data is read instead."
        ) from error
