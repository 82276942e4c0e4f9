"""report.html: one file, which runs no script and loads nothing."""

from pathlib import Path

from markupsafe import Markup

import zoo
from zoo.config import plain_yaml
from zoo.families import task_type
from zoo.memory.budget import format_bytes
from zoo.reporting import classes, training
from zoo.reporting.cards import cards
from zoo.reporting.markup import facts, folded, note, number, score, tag
from zoo.reporting.style import STYLE
from zoo.reporting.subject import Subject
from zoo.runs.stages import command_line, repeating_caveats, repeating_commands
from zoo.runs.storage import write_atomically
from zoo.runs.summary import Summary
from zoo.runtime.console import duration

FILE_NAME = "report.html"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_page(subject: Subject, path: Path | None = None) -> Path:
    path = path or subject.folder / FILE_NAME
    write_atomically(path, render(subject).encode())
    return path


def render(subject: Subject) -> str:
    kind, evaluation = task_type(subject.config.task), subject.evaluation
    sections = {
        "Curves": training.curves(subject, kind.score),
        "Scores": _scores(subject, kind.higher_is_better),
        "Confusion matrix": classes.confusion(evaluation.confusion if evaluation else None),
        "Worst mistakes": [cards(evaluation.worst)] if evaluation and evaluation.worst else [],
        "Sample predictions": [cards(evaluation.samples)] if evaluation and evaluation.samples else [],
        "Data": training.data(subject),
        "Speed and memory": training.speed(subject, kind.unit),
        "Repeat this run": _repeat(subject),
    }
    anchors = {title: title.lower().replace(" ", "-") for title, parts in sections.items() if parts}
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{_name(subject)}: report"),
        tag("style", Markup(STYLE)),
    ]
    body = [
        tag("header", _heading(subject), _tiles(subject, kind.score, kind.unit)),
        tag("nav", (tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items())),
        (tag("section", tag("h2", title), sections[title], id=anchor) for title, anchor in anchors.items()),
        tag("footer", f"Written by paddle-zoo {zoo.__version__}."),
    ]
    return f"<!doctype html>\n{tag('html', tag('head', head), tag('body', tag('main', body)), lang='en')}\n"


def _name(subject: Subject) -> str:
    return ": ".join(folder.name for folder in dict.fromkeys((subject.run, subject.folder)) if folder)


def _command(*words: object) -> Markup:
    return tag("pre", command_line(words), class_="command")


def _heading(subject: Subject) -> list[Markup]:
    summary, config = subject.summary, subject.config
    status = "running when written" if subject.is_running else summary.get("status")
    status = status if subject.folder == subject.run else "averaged" if subject.averages() else "checkpoint"
    about = [config.task, getattr(config.model, "name", None)]
    about += [f"{summary['parameters']:,} parameters"] if summary else []
    about += [f"from {config.model.pretrained}"] if config.model.pretrained else []
    causes = [summary.get("cause")]
    causes += [f"Steps skipped ({cause}): {count:,}." for cause, count in summary.get("skipped_steps", {}).items()]
    if (bad := summary.get("last_bad_step")) and not causes[0]:
        causes.append(f"The last bad step was {bad['step']:,}: {bad['cause']}.")
    return [
        tag("h1", _name(subject), tag("span", status, class_=f"status {status}")),
        note(" · ".join(map(str, filter(None, about)))),
        *[tag("p", " ".join(filter(None, causes)), class_="cause")] * any(causes),
    ]


def _tiles(subject: Subject, main: str, unit: str) -> Markup:
    summary, evaluation, tiles = subject.summary, subject.evaluation, []
    if evaluation and main in evaluation.metrics:
        tiles.append((main, score(evaluation.metrics[main]), f"on {evaluation.split}, at step {evaluation.step:,}"))
    else:
        tiles.append((main, "none", "not evaluated yet"))
    if (best := summary.get("best")) and main in best:
        tiles.append((f"Best {main} in training", score(best[main]), f"on val, at step {best['step']:,}"))
    if summary:
        tiles.append(("Steps", f"{summary['steps']:,}", f"in {duration(summary['training_seconds'])}"))
    if rate := training.throughput(subject):
        tiles.append(("Throughput", number(rate), f"{unit}/s"))
    if peak := summary.get("memory", {}).get("peak_tensor_bytes"):
        tiles.append(("Peak memory", format_bytes(peak), "of tensors"))
    parts = (tag("div", tag("small", a), tag("b", b), tag("small", c), class_="tile") for a, b, c in tiles)
    return tag("div", parts, class_="tiles")


def _scores(subject: Subject, higher_is_better: bool) -> list[Markup]:
    evaluation, parts = subject.evaluation, []
    if evaluation is not None:
        splits = {} if subject.overrides else subject.summary.get("data", {}).get("splits", {})
        counts = {name: split["class_counts"] for name, split in splits.items() if "class_counts" in split}
        changed = "".join(f", with {key}={value}" for key, value in subject.overrides.items())
        unread = evaluation.coverage.remark() if evaluation.coverage else ""
        parts += [
            note(f"On {evaluation.split}, at step {evaluation.step:,}{changed}{unread}."),
            tag(
                "div",
                (tag("div", tag("small", a), tag("b", score(b))) for a, b in evaluation.metrics.items()),
                class_="scores",
            ),
        ]
        if by_class := classes.class_scores(evaluation.per_class, higher_is_better, counts):
            parts += [tag("h3", "One by one"), *by_class]
    has_weights = subject.folder != subject.run or subject.summary.get("checkpoint")
    if has_weights and not subject.is_running and not (evaluation and evaluation.samples):
        parts += [note("To evaluate the saved weights, and see their predictions here:")]
        parts += [_command("report", subject.folder, "--evaluate")]
    for folder, steps in subject.averages().items():
        listed = ", ".join(map(str, steps))
        if folder == subject.folder:
            parts.insert(0, note(f"These weights are the mean of steps {listed}."))
        else:
            parts += [note(f"Steps {listed} were averaged. For a report on that:"), _command("report", folder)]
    return parts


def _repeat(subject: Subject) -> list[Markup]:
    summary, parts = subject.summary, []
    if subject.run is not None:
        parts += [_command(*words) for words in repeating_commands(subject.run, subject.config, Summary(**summary))]
        parts += map(note, repeating_caveats(Summary(**summary)))
        if summary["status"] == "interrupted":
            ranks = ["--nproc", summary["ranks"]] if summary.get("ranks", 1) > 1 else []
            parts += [note("Or continue it:"), _command("train", "-c", subject.run / "config.yaml", *ranks, "--resume")]
    versions = ", ".join(f"{name} {version}" for name, version in summary.get("versions", {}).items())
    weights = summary.get("weights_sha256") if subject.folder == subject.run else None
    return [
        *parts,
        facts([("Seed", subject.config.seed), ("Versions", versions or None), ("SHA-256 of the weights", weights)]),
        folded("config.yaml", tag("pre", plain_yaml.dump(subject.config.model_dump(mode="json")))),
    ]
