"""From a name, such as `model.pretrained` takes, to files on this machine."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from readers.errors import DataError, some
from readers.weights import SUFFIXES, WeightFile, read_weights
from readers.weights.files import INDEX
from zoo.config import flattened
from zoo.errors import CheckpointError
from zoo.pretrained import hub
from zoo.pretrained.download import download, is_url, without_secrets
from zoo.pretrained.metadata import Metadata, read_metadata
from zoo.runs import checkpoint
from zoo.runs.checkpoint import Checkpoint
from zoo.runtime.console import Console


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    path: Path  # the file of weights
    key: str | None = None  # which of a training checkpoint's sets of weights
    found: Checkpoint | None = None  # if they are our own
    metadata: Metadata = field(default_factory=Metadata)

    def read(self) -> WeightFile:
        if self.found is not None:
            return WeightFile(self.found.arrays(checkpoint.WEIGHTS), checkpoint.FORMAT_NAME)
        return read_weights(self.path, self.key)


def is_on_the_hub(name: str) -> bool:
    return hub.is_hub_name(name) and not Path(name).expanduser().exists()


def split_key(name: str) -> tuple[str, str | None]:
    """`last.pth#model_ema` -> the file or URL, and the key of the state dict within it."""
    if "#" in name and (is_url(name) or not Path(name).expanduser().exists()):
        location, _, key = name.rpartition("#")
        return location, key
    return name, None


def find_source(name: str, console: Console) -> Source:
    """`name` is a run, a file, a folder, a URL or a name on the Hugging Face Hub."""
    location, key = split_key(name)
    if is_url(location):
        return Source(without_secrets(location), download(location, console), key)
    path = hub.fetch(location, console) if is_on_the_hub(location) else Path(location).expanduser()
    return replace(local_source(path, console, location), key=key)


def local_source(path: Path, console: Console, name: str) -> Source:
    if checkpoint.holds_weights(path):
        found = checkpoint.find(path, None, console.say)
        stated = Metadata(found.manifest.config["task"], flattened(found.manifest.config))
        return Source(name, found.folder / checkpoint.WEIGHTS, None, found, stated)
    file = _weights_file(path)
    if not path.is_dir() and file.name not in hub.WEIGHT_FILES:  # a config.json beside it may be anybody's
        return Source(name, file)
    try:
        return Source(name, file, metadata=read_metadata(file.parent))
    except DataError as error:
        console.say(f"Warning: {error} This file is ignored, including any normalisation settings in it.")
        return Source(name, file)


def existing_path(path: Path) -> Path:
    """The file or folder itself, or the file whose suffix was left out, as Paddle's toolkits allow."""
    for candidate in (path, Path(f"{path}.safetensors"), Path(f"{path}.pdparams")):
        if candidate.is_file():
            return candidate
    if not path.is_dir():
        raise CheckpointError(
            f"{path} does not exist; give a run, a weights file, a URL, or a Hugging Face name of the form owner/model."
        )
    return path


def _weights_file(path: Path) -> Path:
    path = existing_path(path)
    if path.is_file():
        return path
    names = sorted(entry.name for entry in path.iterdir() if not entry.name.startswith("."))
    if "export.json" in names:
        raise CheckpointError(
            f"{path} is an export, which only `predict` and `eval` can use; give the run that it was exported from."
        )
    usual = [name for name in hub.WEIGHT_FILES if name in names]
    others = [name for name in names if name.endswith(INDEX)] or [name for name in names if name.endswith(SUFFIXES)]
    if usual or len(others) == 1:
        return path / (usual or others)[0]
    remedy = "name one of its files" if others else "give a run, or a .safetensors, .pdparams or .pth file"
    raise CheckpointError(
        f"{path} holds {some(others or names) or 'nothing'}, and no checkpoint or {checkpoint.WEIGHTS}; {remedy}."
    )
