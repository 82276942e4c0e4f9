"""Finding the vocabulary that goes with an encoder's weights."""

from pathlib import Path

from readers.errors import DataError, some
from readers.reading import Reading
from readers.subwords import Subwords
from readers.subwords.files import VOCABULARY_FILES, read_subwords, vocabulary_file
from readers.subwords.settings import SubwordDataConfig
from readers.subwords.vocabulary import require_tokenizers
from readers.text.vocabulary import Vocabulary, check_same
from zoo.catalogue import official_vocabulary
from zoo.errors import CheckpointError
from zoo.experiment import Experiment
from zoo.pretrained import hub
from zoo.pretrained.download import download, is_url, without_secrets
from zoo.pretrained.source import existing_path, is_on_the_hub, split_key
from zoo.runs import checkpoint
from zoo.runtime.console import Console


def find_subwords(config: Experiment, console: Console, resumed: str | None = None) -> Subwords | None:
    """For training: the `resumed` run's own, that of data.vocabulary, or that of the starting weights."""
    require_tokenizers()
    if resumed:
        return Subwords(resumed)
    if not config.model.pretrained:
        return _declared(config, console)
    return subwords_of_weights(config.model.pretrained, config, console)


def subwords_of_weights(weights: str, config: Experiment, console: Console) -> Subwords:
    declared = _declared(config, console)
    own = _beside(weights, config, console, is_needed=declared is None)
    if declared is not None and own is not None:
        assert isinstance(config.data, SubwordDataConfig)
        check_same(Vocabulary(declared.tokens), own.tokens, Path(config.data.vocabulary or ""))
    if found := declared or own:
        return found
    raise CheckpointError(
        f"{without_secrets(weights)} comes without a vocabulary ({some(VOCABULARY_FILES)}); set data.vocabulary to "
        "the one that it was trained with."
    )


def _declared(config: Experiment, console: Console) -> Subwords | None:
    assert isinstance(config.data, SubwordDataConfig)
    if not (name := config.data.vocabulary):
        return None
    if is_url(name):
        return _read(download(name, console), config, console)
    path = Path(name).expanduser()
    if config.data.path is not None and not path.exists() and (Path(config.data.path) / name).exists():
        path = Path(config.data.path) / name
    elif not path.exists() and path.suffix not in (".txt", ".json", ".model") and is_on_the_hub(name):
        path = hub.fetch_vocabulary(name, console) or path
    found = _read(path, config, console) if path.exists() else None
    if found is None:
        cause = f"holds none of {some(VOCABULARY_FILES)}" if path.exists() else "does not exist"
        raise DataError(f"{name}: {cause}; correct data.vocabulary.")
    return found


def _beside(weights: str, config: Experiment, console: Console, is_needed: bool) -> Subwords | None:
    """The vocabulary that comes with the weights. One beside a single file may be another model's, so is a fallback."""
    location, _ = split_key(weights)
    if is_url(location):
        address = official_vocabulary(location) if is_needed else None
        return _read(download(address, console), config, console) if address else None
    if is_on_the_hub(location):
        file = hub.fetch_vocabulary(location, console)
        return None if file is None else _read(file, config, console)
    path = Path(location).expanduser()
    if path.is_dir() or checkpoint.holds_weights(path):
        return _read(path, config, console)
    folder = existing_path(path).parent
    return _read(folder, config, console) if is_needed else None


def _read(path: Path, config: Experiment, console: Console) -> Subwords | None:
    """Of a vocabulary's file, a folder that has one, or a run."""
    assert isinstance(config.data, SubwordDataConfig)
    if path.name == checkpoint.MANIFEST or checkpoint.holds_weights(path):
        folder = path.parent if path.name == checkpoint.MANIFEST else path
        stored = checkpoint.find(folder, None, lambda _: None, files=()).manifest.description.get("tokenizer")
        return Subwords(stored) if stored else None
    file = vocabulary_file(path) if path.is_dir() else path
    if file is None:
        return None
    reading = Reading(config.data)
    subwords = read_subwords(file, config.data.lowercase, reading)
    for note in reading.notes:
        console.say(note)
    return subwords
