"""What a reader hands to the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import numpy as np

from readers.findings import Findings
from readers.hook import Hook, Shape
from readers.overlap import Keys
from readers.settings import Config, FromList

Sample = dict[str, Any]
# Every array has one row per sample, so that any batch can be split into micro-batches.
# Ragged parts are padded, or kept in an array of objects, which stays on the host.
Batch = dict[str, np.ndarray]


class Dataset(ABC):
    """Samples by index. It is sent to the workers once, and must hold no changing state."""

    # Set where every sample has the same shapes and types: the loader then stacks them itself, without `collate`.
    is_uniform: ClassVar[bool] = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, index: int, rng: np.random.Generator) -> Sample:
        """One sample. All its randomness must come from `rng`."""

    def name(self, index: int) -> str:
        """How messages refer to the sample."""
        return f"sample {index}"

    def truth(self, index: int) -> Any:
        """The ground truth for `Metric.miss`, if an evaluation cannot load the sample. None leaves it unscored."""
        return None

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}

    def with_hook(self, hook: Hook) -> "Dataset":
        """These samples as `data.hook` changes them. Override it if the hook should see a sample before it is finished.

        Arrays may change their sizes only if the data set has a `collate` of its own, which is then taken to pad them.
        """
        return Hooked(self, hook, keeps_shapes=self.is_uniform or type(self).collate is Dataset.collate)


class Hooked(Dataset):
    """Calls a hook on what a data set loads. In all else it stands in for that data set, even for `isinstance`."""

    def __init__(self, dataset: Dataset, hook: Hook, keeps_shapes: bool) -> None:
        self._dataset = dataset
        self._hook = hook
        self._keeps_shapes = keeps_shapes
        self.is_uniform = dataset.is_uniform  # type: ignore[misc]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._dataset)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hooked, (self._dataset, self._hook, self._keeps_shapes)

    def __len__(self) -> int:
        return len(self._dataset)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        sample = deepcopy(self._dataset.load(index, rng))  # it may be a view of the data set's own memory
        shapes: dict[str, Shape] = {}
        if not self._keeps_shapes:
            arrays = {key: value for key, value in sample.items() if isinstance(value, np.ndarray)}
            shapes = {key: tuple(f"{key} axis {axis}" for axis in range(value.ndim)) for key, value in arrays.items()}
        return self._hook(sample, rng, self.name(index), shapes)

    def name(self, index: int) -> str:
        return self._dataset.name(index)

    def truth(self, index: int) -> Any:
        return self._dataset.truth(index)

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return self._dataset.collate(samples)


def stack_as_they_come(samples: Iterable[Sample], most: int) -> Batch | None:
    """Stack up to `most` samples, copying each while it is still in the CPU's cache. None if there is no sample."""
    batch: Batch = {}
    count = 0
    for count, sample in enumerate(samples, 1):
        for key, value in sample.items():
            if count == 1:
                batch[key] = np.empty((most, *np.shape(value)), np.asarray(value).dtype)
            batch[key][count - 1] = value
    return take_rows(batch, slice(count)) if count else None


def num_rows(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def take_rows(batch: Batch, rows: slice) -> Batch:
    return {key: array[rows] for key, array in batch.items()}


def repeat_sample(sample: Sample, size: int) -> Batch:
    """A batch of `size` read-only views of one sample, which costs no memory however large it is."""
    return {key: np.broadcast_to(value, (size, *np.shape(value))) for key, value in sample.items()}


class Description(Config):
    """What a model must know of its data (classes, feature width, vocabulary). Stored with the weights."""

    def summary(self) -> dict[str, Any]:
        """The part that `check` shows."""
        return self.model_dump(mode="json")


class ClassDescription(Description):
    classes: Annotated[tuple[str, ...], FromList]
    # The fingerprint of the data that the validation split was taken from, so that evaluation can repeat the split.
    held_out_from: str | None = None

    def summary(self) -> dict[str, Any]:
        return {"classes": list(self.classes)}


DescriptionT = TypeVar("DescriptionT", bound=Description)


@dataclass(frozen=True)
class Split:
    dataset: Dataset
    fingerprint: str  # of the samples and labels, not of where they are stored
    findings: Findings = field(default_factory=Findings)
    details: Mapping[str, Any] = field(default_factory=dict)  # for `check`, such as class counts
    keys: Keys = ()  # hashes that reveal overlap with the training split

    @property
    def num_listed(self) -> int:
        """The samples of the data set, and those that could not be read."""
        return len(self.dataset) + self.findings.num_lost - self.findings.num_scored_anyway

    def to_json(self) -> dict[str, Any]:
        return {
            "samples": len(self.dataset),
            **self.details,
            **self.findings.to_json(),
            "fingerprint": self.fingerprint,
        }


@dataclass(frozen=True)
class Data(Generic[DescriptionT]):
    description: DescriptionT
    splits: Mapping[str, Split]
    detected: Sequence[str] = ()  # notes on what the reader detected, one sentence each
    account: Mapping[str, Any] = field(default_factory=dict)  # what was not used, for JSON (`readers.account`)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.description.summary(),
            "detected": list(self.detected),
            **({"account": dict(self.account)} if self.account else {}),
            "splits": {name: split.to_json() for name, split in self.splits.items()},
        }

    def lines(self) -> list[str]:
        lines = list(self.detected)
        for name, split in self.splits.items():
            count = len(split.dataset)
            lines.append(f"{name}: {count:,} {'sample' if count == 1 else 'samples'}")
            lines.extend(f"  {line}" for line in split.findings.lines())
        return lines
