"""A model on the Hugging Face Hub, as a folder in the Hub's own cache. Only files with known names are fetched."""

import re
import sys
from pathlib import Path

from readers.subwords.files import SETTINGS_FILE, VOCABULARY_FILES
from readers.weights import SUFFIXES
from readers.weights.files import INDEX, shard_names
from zoo.errors import CheckpointError
from zoo.runs import checkpoint
from zoo.runs.run_folder import RUNS
from zoo.runtime.console import Console

TIMEOUT_S = 10.0  # for the hub's first answer, whatever its library is told
# The first of these that a repository or a folder holds is its weights.
WEIGHT_FILES = (
    checkpoint.WEIGHTS,
    checkpoint.WEIGHTS + INDEX,
    "pytorch_model.bin",
    "pytorch_model.bin" + INDEX,
    "model.pdparams",
    "model_state.pdparams",
)
CONFIG = "config.json"
PADDLENLP_CONFIG = "model_config.json"  # before its version 2.5
PREPROCESSING = "preprocessor_config.json"
_EXPORT = "export.json"
_NAME = re.compile(r"(?P<scheme>hf[-_]hub:|hf://)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?")


def is_hub_name(name: str) -> bool:
    """`owner/model`, unless that is a path under runs/ or another folder that exists. `hf://owner/model` always is."""
    match = _NAME.fullmatch(name)
    if match is None:
        return False
    folder = Path(name).parent
    return bool(match["scheme"]) or not (name.endswith(SUFFIXES) or folder == RUNS or folder.is_dir())


class _Repository:
    """Once the hub has failed to answer, only the cache is asked."""

    def __init__(self, name: str) -> None:
        match = _NAME.fullmatch(name)
        assert match is not None
        self.name = match["repository"]
        self._revision = match["revision"]
        self.connection_error: str | None = None  # why the hub counts as unreachable
        self.http_status: str | None = None  # of the first request for a missing or forbidden file

    def fetch(self, file: str) -> Path | None:
        """None if there is no such file."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if self.connection_error is None and self.exists(file):
            try:
                return Path(hf_hub_download(self.name, file, revision=self._revision))
            except Exception as error:  # the hub's errors have no base in common across its HTTP libraries
                raise CheckpointError(
                    f"{self.name}: its {file} could not be fetched from Hugging Face ({_cause(error)}); "
                    "check the connection and HF_ENDPOINT, and try again."
                ) from error
        cached = try_to_load_from_cache(self.name, file, revision=self._revision) if self.connection_error else None
        return Path(cached) if isinstance(cached, str) else None

    def exists(self, file: str) -> bool:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        try:
            get_hf_file_metadata(hf_hub_url(self.name, file, revision=self._revision), timeout=TIMEOUT_S)
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403, 404):
                self.http_status = self.http_status or f"status {status}"
            else:
                self.connection_error = _cause(error)
            return False
        return True

    def report_cached_copy(self, console: Console) -> None:
        if self.connection_error:
            console.say(f"Hugging Face does not answer (see HF_ENDPOINT), so the cached copy of {self.name} is used.")

    def require(self, file: str) -> Path:
        if (path := self.fetch(file)) is None:
            raise self.not_found(file)
        return path

    def not_found(self, what: str) -> CheckpointError:
        from huggingface_hub import constants

        start = f"{self.name} is not a local path, and its {what} could not be fetched from Hugging Face"
        if self.connection_error:
            return CheckpointError(
                f"{start}, since {constants.ENDPOINT} does not answer ({self.connection_error}); check the connection, "
                "set HF_ENDPOINT to a mirror, or download the files elsewhere and give their folder."
            )
        return CheckpointError(
            f"{start} ({self.http_status} from {constants.ENDPOINT}); check the name, and set HF_TOKEN if the model "
            "is private."
        )


def _cause(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def fetch(name: str, console: Console) -> Path:
    """The folder of a checkpoint, of an export, or of weights and the configs that describe them."""
    repository = _Repository(name)
    found = next(filter(None, map(repository.fetch, (*WEIGHT_FILES, _EXPORT))), None)
    if found is None:
        raise repository.not_found("weights")
    for file in _parts(found):
        repository.require(file)
    for file in (checkpoint.MANIFEST, PREPROCESSING):
        repository.fetch(file)
    if repository.fetch(CONFIG) is None and found.suffix == ".pdparams":
        repository.fetch(PADDLENLP_CONFIG)
    repository.report_cached_copy(console)
    return found.parent


def fetch_vocabulary(name: str, console: Console) -> Path | None:
    """Its file, without the weights. For one of our own runs that is the manifest. None if there is no such file."""
    repository = _Repository(name)
    found = next(filter(None, map(repository.fetch, (*VOCABULARY_FILES, checkpoint.MANIFEST))), None)
    if found is None and (repository.connection_error or not any(map(repository.exists, WEIGHT_FILES))):
        raise repository.not_found("vocabulary")
    if found is not None and found.suffix != ".json":
        repository.fetch(SETTINGS_FILE)
    repository.report_cached_copy(console)
    return found


def _parts(listing: Path) -> list[str]:
    if listing.name == _EXPORT:
        return list(checkpoint.read_sealed(listing, sys.maxsize, "upload it again")["files"])
    return shard_names(listing) if listing.name.endswith(INDEX) else []
