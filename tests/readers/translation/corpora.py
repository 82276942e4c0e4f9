"""Tiny parallel corpora, and what a reader made of them."""

from pathlib import Path

from readers.translation import TranslationDataConfig, read_training_data

ENGLISH = ["A dog runs.", 'He says "hi".', "Two cats, one ball.", "A cat runs."]
GERMAN = ["Ein Hund läuft.", 'Er sagt "hallo".', "Zwei Katzen, ein Ball.", "Eine Katze läuft."]
PAIRS = list(zip(ENGLISH, GERMAN, strict=True))
VALIDATION = {"val.en": ["A ball runs."], "val.de": ["Ein Ball läuft."]}


def write(files, folder="data", encoding="utf-8", end="\n"):
    """Each file is a list of lines, or bytes."""
    Path(folder).mkdir(exist_ok=True)
    for name, lines in files.items():
        content = lines if isinstance(lines, bytes) else "".join(line + end for line in lines).encode(encoding)
        Path(folder, name).write_bytes(content)
    return Path(folder)


def parallel(english=ENGLISH, german=GERMAN, **options):
    return write({"train.en": english, "train.de": german, **VALIDATION}, **options)


def settings(**values):
    return TranslationDataConfig(**{"vocabulary_size": 100, **values})


def read(path, **values):
    return read_training_data(Path(path), settings(**values))


def texts(data, split="train"):
    """The pairs of a split, decoded from their ids."""
    dataset = data.splits[split].dataset
    source, target = (tokenizer.decode for tokenizer in data.description.tokenizers())
    samples = [dataset.load(index, None) for index in range(len(dataset))]
    return [
        (source(one["source"][:-1]), target(one["target"][:-1]) if "target" in one else one["sentence"].reference)
        for one in samples
    ]


def counts(data, kind, split="train"):
    return data.splits[split].to_json()[kind]
