"""The parts of a report on how training went: curves, speed and memory, and the data."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from readers.errors import some
from zoo.memory.budget import format_bytes
from zoo.reporting.charts import Points, chart
from zoo.reporting.markup import facts, note, number, shortened, table, tag
from zoo.reporting.subject import Subject
from zoo.runs.history import Record

_MAX_SCORE_CHARTS, _MAX_FINDINGS = 3, 100
_SLOW_READER = 0.2  # of a step's time
_KINDS = {"skipped": "skipped", "repaired": "repaired", "warnings": "warning"}


def _lines(records: Sequence[Record], names: Iterable[str]) -> dict[str, Points]:
    return {
        name.removeprefix("loss/"): [(record["step"], record[name]) for record in records if name in record]
        for name in names
    }


def _steps(subject: Subject) -> list[Record]:
    return [record for record in subject.history if "split" not in record]


def _score_groups(records: Sequence[Record], score: str, preferred: Iterable[str]) -> list[list[str]]:
    """Scores share a chart if one is named after the other, as `baseline_rmse` is; or if all are fractions."""
    names = [name for name in dict.fromkeys((score, *preferred, *records[-1])) if name in records[-1]]
    groups: dict[str, list[str]] = {}
    for name in (name for name in names if name not in ("step", "epoch", "split")):
        groups.setdefault(next((first for first in groups if name.endswith(f"_{first}")), name), []).append(name)
    others = [name for group in list(groups.values())[1:] for name in group]
    if len(groups) > 2 and all(0 <= record.get(name, 0) <= 1 for record in records for name in others):
        return [next(iter(groups.values())), others]
    return list(groups.values())[:_MAX_SCORE_CHARTS]


def curves(subject: Subject, score: str) -> list[Markup]:
    steps, scored = _steps(subject), [record for record in subject.history if "split" in record]
    terms = [name for name in (steps[-1] if steps else ()) if name.startswith("loss/")]
    charts = [chart("Training loss", _lines(steps, ["loss"]))]
    preferred = subject.evaluation.per_class if subject.evaluation else ()
    for group in _score_groups(scored, score, preferred) if scored else ():
        is_one = all(name.endswith(group[0]) for name in group)
        charts.append(chart(f"Validation {group[0]}" if is_one else "Other validation scores", _lines(scored, group)))
    charts += [
        chart("Terms of the loss", _lines(steps, terms)),
        chart("Learning rate", _lines(steps, ["lr"]), from_zero=True),
        chart("Gradient norm", _lines(steps, ["gradient_norm"])),
        chart("Loss scale", _lines(steps, ["loss_scale"])),
    ]
    return [tag("div", charts, class_="charts")] if any(charts) else []


def throughput(subject: Subject) -> float | None:
    """The median over the lines of the log, for all ranks together."""
    rates = [record["ips"] for record in subject.history if "ips" in record]
    return statistics.median(rates) if rates else None


def speed(subject: Subject, unit: str) -> list[Markup]:
    summary, steps = subject.summary, [record for record in _steps(subject) if record.get("batch_cost")]
    if not summary:
        return []
    hardware, memory, rate = summary["hardware"], summary.get("memory", {}), throughput(subject)
    waits = [(record["step"], 100 * record["reader_cost"] / record["batch_cost"]) for record in steps]
    waiting = statistics.median(share for _, share in waits) / 100 if waits else 0.0
    advice = "; try more data.workers, or a faster disk" * (waiting > _SLOW_READER)
    each = " (the first rank)" * (summary.get("ranks", 1) > 1)
    peaks = {"Peak of tensors": "peak_tensor_bytes", "Most resident memory seen": "resident_bytes"}
    listed = facts(
        [
            ("Throughput", rate and f"{number(rate)} {unit}/s, the median"),
            ("Waiting for data", f"{waiting:.1%} of a step{advice}" if waits else None),
            *((name, format_bytes(memory[key]) + each if key in memory else None) for name, key in peaks.items()),
            ("Batch", f"{subject.config.train.batch_size:,} {unit}, at most {summary['micro_batch_size']:,} a pass"),
            ("Precision", summary["precision"] + ", with recomputation" * subject.config.train.recompute),
            ("Device", hardware["device"] + f", for each of {summary.get('ranks')} ranks" * bool(each)),
            (
                "Machine",
                f"{hardware['processor']}, {hardware['cores']} cores, {format_bytes(hardware['memory_bytes'])}",
            ),
        ]
    )
    charts = [
        chart(f"Throughput, {unit}/s", _lines(steps, ["ips"]), from_zero=True),
        chart("Waiting for data, % of a step", {"waiting": waits}, from_zero=True),
    ]
    return [listed, tag("div", charts, class_="charts")]


def _detail(value: Any) -> str | None:
    """Of a split, if it fits in a cell."""
    if isinstance(value, Mapping):
        is_range = set(value) == {"min", "median", "max"}
        return "{min:g} to {max:g}, median {median:g}".format(**value) if is_range else None
    if isinstance(value, list):
        return shortened(some(value), 200) or None
    return None if value is None else number(value) if type(value) in (int, float) else shortened(str(value), 200)


def _findings(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [
        [name, kind, cause, shortened(", ".join(split["examples"].get(cause, ())), 600), f"{count:,}"]
        for name, split in summary["data"]["splits"].items()
        for key, kind in _KINDS.items()
        for cause, count in split[key].items()
    ]
    for name, samples in summary.get("skipped_samples", {}).items():
        examples = shortened(some(samples.values(), 3), 600)
        rows += [[name, "skipped", "went bad during the run", examples, f"{len(samples):,}"]] * bool(samples)
    return rows[:_MAX_FINDINGS]


def data(subject: Subject) -> list[Markup]:
    if not subject.summary:
        return []
    found, findings = subject.summary["data"], _findings(subject.summary)
    splits = found["splits"]
    keys = dict.fromkeys(key for split in splits.values() for key in split if key != "fingerprint")
    cells = {key: [_detail(split.get(key)) for split in splits.values()] for key in keys}
    rows = [[key.replace("_", " "), *own] for key, own in cells.items() if any(own)]
    rows.append(["fingerprint", *(split["fingerprint"][:12] for split in splits.values())])
    about = [(key.replace("_", " ").capitalize(), _detail(value)) for key, value in found.items() if key != "detected"]
    return [
        facts([("Source", subject.config.data.path or "the built-in data"), *about]),
        tag("ul", (tag("li", line) for line in found["detected"])),
        table(["", *splits], rows),
        tag("h3", "Findings"),
        table(["Split", "What", "Cause", "Examples", "Count"], findings, num_text_columns=4)
        if findings
        else note("Nothing was skipped or repaired."),
    ]
