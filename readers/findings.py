"""The skips, repairs and warnings of a split, counted by cause, and the limit on skipped samples."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from readers.errors import DataError
from readers.settings import DataConfig

MAX_EXAMPLES = 3
ALWAYS_SKIPPABLE = 10


@dataclass
class Tally:
    count: int = 0
    examples: list[str] = field(default_factory=list)


class Lost(NamedTuple):
    cause: str
    example: str
    truth: Any


class Findings:
    """Skips, repairs and warnings of one split. A cause is a fixed phrase (a JSON key). An example names the record."""

    def __init__(self) -> None:
        self.skipped: dict[str, Tally] = {}
        self.repaired: dict[str, Tally] = {}
        self.warnings: dict[str, Tally] = {}
        self.num_lost = 0
        self.num_scored_anyway = 0  # of those lost
        self.missed: list[Any] = []  # the ground truth of lost samples, for `Metric.miss`
        self.lost: dict[str, Lost] = {}  # by name, where the samples may yet be divided into splits

    def skip(self, cause: str, example: str, *, sample: bool = True, truth: Any = None) -> None:
        """`sample=False` is for what never was a sample of its own: a stray file, or one object of an image.

        `truth` is the ground truth of an unreadable sample, which the metric then counts as missed.
        """
        self.num_lost += sample
        if truth is not None:
            self.missed.append(truth)
        _count(self.skipped, cause, example)

    def lose(self, name: str, cause: str, example: str, truth: Any = None) -> None:
        """As `skip`, for a sample that `take` may have to move."""
        self.skip(cause, example, truth=truth)
        self.lost[name] = Lost(cause, example, truth)

    def take(self, names: Iterable[str]) -> "Findings":
        """Move these lost samples into the findings of another split."""
        taken = Findings()
        for name in names:
            cause, example, truth = self.lost.pop(name)
            taken.lose(name, cause, example, truth)
            self.num_lost -= 1
            if truth is not None:
                del self.missed[next(at for at, own in enumerate(self.missed) if own is truth)]
            tally = self.skipped[cause]
            self.skipped[cause] = Tally(tally.count - 1, [own for own in tally.examples if own != example])
        self.skipped = {cause: tally for cause, tally in self.skipped.items() if tally.count}
        return taken

    def score_anyway(self, example: str) -> None:
        """For an annotation that is unfit for training, but stays in an evaluated split."""
        self.warn("skipped annotation that is still scored, as in the official evaluator", example)

    def repair(self, cause: str, example: str) -> None:
        _count(self.repaired, cause, example)

    def warn(self, cause: str, example: str) -> None:
        _count(self.warnings, cause, example)

    def enforce(self, where: str, num_usable: int, config: DataConfig) -> None:
        """Reject the split if too much of it was skipped."""
        causes = "; ".join(_describe(cause, tally) for cause, tally in self.skipped.items())
        total = num_usable + self.num_lost
        if num_usable == 0:
            raise DataError(f"{where}: no usable sample ({causes or 'none was found'}); check the files.")
        if config.strict and self.skipped:
            raise DataError(f"{where}: data.strict allows no skipped data ({causes}); fix these or turn it off.")
        if is_too_many(self.num_lost, total, config):
            raise DataError(
                f"{where}: {self.num_lost} of {total} samples are unusable ({causes}); "
                f"fix them or raise data.max_skipped from {config.max_skipped:g}."
            )

    def dump_tallies(self) -> dict[str, Any]:
        """The counts and examples as JSON values, for a cache."""
        return {kind: {cause: asdict(t) for cause, t in tallies.items()} for kind, tallies in self._kinds().items()}

    def load_tallies(self, dumped: Mapping[str, Any]) -> None:
        """Adds what `dump_tallies` gave. Other keys are ignored."""
        for kind, tallies in self._kinds().items():
            tallies.update({cause: Tally(**own) for cause, own in dumped.get(kind, {}).items()})

    def _kinds(self) -> dict[str, dict[str, Tally]]:
        return {"skipped": self.skipped, "repaired": self.repaired, "warnings": self.warnings}

    def lines(self) -> list[str]:
        kinds = (("skipped", self.skipped), ("repaired", self.repaired), ("warning", self.warnings))
        return [f"{kind}: {_describe(*entry)}" for kind, tallies in kinds for entry in tallies.items()]

    def to_json(self) -> dict[str, Any]:
        kinds = self._kinds()
        counts = {kind: {cause: t.count for cause, t in tallies.items()} for kind, tallies in kinds.items()}
        examples = {cause: t.examples for tallies in kinds.values() for cause, t in tallies.items()}
        return {**counts, "examples": examples}


def with_detail(name: str, detail: str) -> str:
    """An example for `Findings.skip`."""
    return f"{name} ({detail})" if detail else name


def is_too_many(num_lost: int, total: int, config: DataConfig) -> bool:
    return num_lost > max(ALWAYS_SKIPPABLE, config.max_skipped * total)


def _count(tallies: dict[str, Tally], cause: str, example: str) -> None:
    tally = tallies.setdefault(cause, Tally())
    tally.count += 1
    if len(tally.examples) < MAX_EXAMPLES:
        tally.examples.append(example)


def _describe(cause: str, tally: Tally) -> str:
    more = ", ..." if tally.count > len(tally.examples) else ""
    return f"{cause} x{tally.count}: {', '.join(tally.examples)}{more}"
