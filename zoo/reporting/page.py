"""report.html: one file, which runs no script and loads nothing."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from readers.errors import some
from zoo.config import plain_yaml
from zoo.drawing.text import shortened
from zoo.exhibits import LABEL_SIZE
from zoo.families import task_type
from zoo.reporting import classes
from zoo.reporting.batch import ShownBatch
from zoo.reporting.charts import chart, curves, points_of
from zoo.reporting.evaluation import Evaluation, Shown
from zoo.reporting.markup import number, render
from zoo.reporting.subject import Subject
from zoo.runs.stages import repeating_caveats, repeating_commands
from zoo.runs.storage import write_atomically
from zoo.runs.summary import Summary
from zoo.version import __version__

FILE_NAME = "report.html"
_MAX_FINDINGS = 100


def write_page(subject: Subject, path: Path | None = None) -> Path:
    path = path or subject.folder / FILE_NAME
    kind = task_type(subject.config.task)
    summary = subject.summary
    best = summary.best if summary else None  # the data may decide the score, as multi-label data does
    score = subject.config.eval.score or (best and best.score_name) or kind.score
    evaluation = subject.evaluation or Evaluation(step=0)
    counts = summary.data.class_counts() if summary and not subject.overrides else {}
    by_class = classes.class_scores(evaluation.per_class, kind.higher_is_better, counts)
    sections = {
        "Curves": curves(subject.history, [score, kind.score, *evaluation.per_class]),
        "Scores": render("scores.html", subject=subject, by_class=by_class),
        "Confusion matrix": classes.confusion(evaluation.confusion),
        "Worst mistakes": _cards(evaluation.worst),
        "Sample predictions": _cards(evaluation.samples),
        "A training batch": _batch(subject.batch),
        "Data": summary and _data(summary, subject.config.data.path),
        "Speed and memory": summary and _speed(subject, kind.unit),
        "Repeat this run": _repeat(subject),
    }
    page = render(
        "page.html",
        subject=subject,
        about=_about(subject),
        causes=summary and _causes(summary),
        score=score,
        unit=kind.unit,
        losses=points_of(subject.steps, "loss"),
        sections=sections,
        version=__version__,
    )
    write_atomically(path, f"{page}\n".encode())
    return path


def _about(subject: Subject) -> list[str]:
    model = subject.config.model
    about = [subject.config.task]
    if name := getattr(model, "name", None):
        about.append(name)
    if subject.summary:
        about.append(f"{subject.summary.parameters:,} parameters")
    if model.pretrained:
        about.append(f"from {model.pretrained}")
    if subject.config.data.validate_on == "test":
        about.append("val is the test split")
    return about


def _causes(summary: Summary) -> list[str]:
    causes = [f"Steps skipped ({cause}): {count:,}." for cause, count in summary.skipped_steps.items()]
    if summary.cause:
        causes.insert(0, summary.cause)
    elif bad := summary.last_bad_step:
        causes.append(f"The last bad step was {bad.step:,}: {bad.cause}.")
    return causes


def _cards(shown: Sequence[Shown]) -> Markup:
    if not shown:
        return Markup()
    width = max(sum(picture.width for picture in one.exhibit.pictures.values()) for one in shown)
    per_row = "two" if width <= 720 else "one"
    if 0 < width <= 300:
        per_row = "four"
    return render("cards.html", shown=shown, per_row=per_row, label_size=LABEL_SIZE)


def _batch(batch: ShownBatch | None) -> Markup:
    return Markup() if batch is None else render("batch.html", batch=batch, cards=_cards(batch.samples))


def _detail(value: object) -> str | None:
    """One of a reader's details about its data, as text for a table cell. None if it has no short form."""
    if isinstance(value, Mapping):
        is_range = set(value) == {"min", "median", "max"}
        return "{min:g} to {max:g}, median {median:g}".format(**value) if is_range else None
    if isinstance(value, list):
        return shortened(some(value), 200) or None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return number(value)
    return None if value is None else shortened(str(value), 200)


def _findings(summary: Summary) -> list[list[str]]:
    rows = []
    for name, split in summary.data.splits.items():
        for kind, counts in (("skipped", split.skipped), ("repaired", split.repaired), ("warning", split.warnings)):
            for cause, count in counts.items():
                rows.append([name, kind, cause, shortened(", ".join(split.examples.get(cause, ())), 600), f"{count:,}"])
    for name, samples in summary.skipped_samples.items():
        if samples:
            examples = shortened(some(samples.values(), 3), 600)
            rows.append([name, "skipped", "became unreadable during the run", examples, f"{len(samples):,}"])
    return rows[:_MAX_FINDINGS]


def _data(summary: Summary, source: str | None) -> Markup:
    splits = summary.data.splits.values()
    rows = [["samples", *(number(split.samples) for split in splits)]]
    for key in dict.fromkeys(key for split in splits for key in split.details):
        cells = [_detail(split.details.get(key)) or "" for split in splits]
        if any(cells):
            rows.append([key.replace("_", " "), *cells])
    rows.append(["fingerprint", *(split.fingerprint[:12] for split in splits)])
    about = [(key.replace("_", " ").capitalize(), _detail(value)) for key, value in summary.data.details.items()]
    about.insert(0, ("Source", source or "the demo data"))
    return render("data.html", data=summary.data, about=about, rows=rows, findings=_findings(summary))


def _speed(subject: Subject, unit: str) -> Markup:
    steps = [record for record in subject.steps if record.get("batch_cost")]
    waits = [(record["step"], 100 * record["reader_cost"] / record["batch_cost"]) for record in steps]
    charts = [
        chart(f"Throughput, {unit}/s", {"ips": points_of(steps, "ips")}, from_zero=True),
        chart("Waiting for data, % of a step", {"waiting": waits}, from_zero=True),
    ]
    waiting = statistics.median(percent for _, percent in waits) if waits else None
    return render("speed.html", subject=subject, unit=unit, waiting=waiting, charts=charts)


def _repeat(subject: Subject) -> Markup:
    summary = subject.summary
    about: dict[str, object] = {"Seed": subject.config.seed}
    commands = []
    caveats = []
    resume = None
    if subject.run is not None and summary is not None:
        commands = repeating_commands(subject.run, subject.config, summary)
        caveats = repeating_caveats(summary)
        if summary.status == "interrupted":
            ranks = ["--nproc", summary.ranks] if summary.ranks > 1 else []
            resume = ["train", "-c", subject.run / "config.yaml", *ranks, "--resume"]
        about["Versions"] = ", ".join(f"{name} {version}" for name, version in summary.versions.items())
        if subject.folder == subject.run:
            about["SHA-256 of the weights"] = summary.weights_sha256
    config = plain_yaml.dump(subject.config.model_dump(mode="json"))
    return render("repeat.html", commands=commands, caveats=caveats, resume=resume, about=about, config=config)
