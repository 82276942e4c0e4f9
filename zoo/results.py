"""The scores in results.json, from which `zoo list`, the READMEs and the manual take every score that they show."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).with_name("results.json")


@dataclass(frozen=True)
class Score:
    name: str  # as `eval` prints it
    value: float  # on the scale on which `eval` prints it; of several seeds, the mean
    data: str
    split: str
    metric: str  # the full name
    std: float | None = None  # the sample standard deviation, if several seeds were run
    seeds: tuple[int, ...] = ()
    variant: str = ""  # how the run differs from the config's recipe

    def number(self) -> str:
        """As the tables show it: in full if it is exact, and otherwise to the digits that the spread leaves."""
        digits = 3 if self.value < 1 else 2
        if self.std:
            return f"{self.value:.{digits}f} ± {self.std:.{digits}f}"
        if self.value < 1:
            return f"{self.value:g}".ljust(len("0.000"), "0")
        return f"{self.value:.4g}"


@dataclass(frozen=True)
class Published:
    config: str
    scores: tuple[Score, ...]
    source: str


@dataclass(frozen=True)
class Measured:
    config: str
    scores: tuple[Score, ...]
    commands: tuple[str, ...]  # with RUN and SEED to fill in; the last one prints the scores
    cpu_minutes: float  # of one training run
    hardware: str
    commit: str


@dataclass(frozen=True)
class Results:
    published: tuple[Published, ...]
    measured: tuple[Measured, ...]
    datasets: dict[str, str]  # what each is, and whose


def load_results(path: Path = FILE) -> Results:
    document = json.loads(path.read_text(encoding="utf-8"))

    def metric(name: str, data: str) -> str:
        """A data set may have its own meaning for a name, such as the thresholds that `map` averages."""
        return str((document["metrics"] | document["datasets"].get(data, {}).get("metrics", {}))[name])

    published = []
    for record in document["published"]:
        data = record["data"]
        scores = tuple(
            Score(name, value, data, record["split"], metric(name, data)) for name, value in record["scores"].items()
        )
        published.append(Published(record["config"], scores, record["source"]))
    measured = []
    for record in document["measured"]:
        scores = tuple(
            Score(
                name,
                round(statistics.fmean(values), 6),
                record["data"],
                record["split"],
                metric(name, record["data"]),
                std=round(statistics.stdev(values), 6) if len(values) > 1 else None,
                seeds=tuple(record["seeds"]),
                variant=record.get("variant", ""),
            )
            for name, values in record["scores"].items()
        )
        method = (record["cpu_minutes"], record["hardware"], record["commit"])
        measured.append(Measured(record["config"], scores, tuple(record["commands"]), *method))
    datasets = {name: dataset["about"] for name, dataset in document["datasets"].items() if "about" in dataset}
    return Results(tuple(published), tuple(measured), datasets)
