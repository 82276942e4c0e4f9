"""The stages of a run that was resumed with other settings, and the commands that repeat them."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from zoo.config import flattened, plain_yaml
from zoo.experiment import Experiment
from zoo.runs.checkpoint import Manifest
from zoo.runs.progress import Stage
from zoo.runs.summary import Summary

# Settings that a resume may change, and that can affect the weights or the scores.
STAGED = (
    *("device", "cpu.", "gpu.", "eval.", "model.pretrained", "train.epochs", "train.max_steps", "train.stop_step"),
    *("train.amp", "train.loss_scale", "train.micro_batch_size", "train.recompute", "train.max_bad_steps"),
    *("train.explosion_factor", "train.to_static"),
    *("distributed.bucket_size", "distributed.exchange_dtype", "distributed.compression", "distributed.dgc_"),
)


def staged_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flattened(config).items() if key.startswith(STAGED)}


def assumed_stage(manifest: Manifest) -> Stage:
    settings = staged_settings(manifest.config)
    size = manifest.progress.micro_batch_size
    return Stage(start=0, settings=settings, micro_batch_size=size, is_assumed=True)


def _recipe(stage: Stage) -> tuple[Any, ...]:
    """Without what only says when to stop."""
    stops = ("train.stop_step", "train.max_steps" if stage.settings["train.epochs"] else "")
    return stage.ranks, stage.micro_batch_size, {k: v for k, v in stage.settings.items() if k not in stops}


def add_stage(stages: list[Stage], stage: Stage) -> None:
    """A stage with the same settings as the last one extends it."""
    if stages and _recipe(stages[-1]) == _recipe(stage):
        stages[-1] = stage.model_copy(update={"start": stages[-1].start})
    else:
        stages.append(stage)


def repeating_commands(run: Path, config: Experiment, summary: Summary) -> list[list[str]]:
    """The arguments of `zoo`, for each command in turn."""
    start = ["train", "-c", str(run / "config.yaml")]
    stored = flattened(config.model_dump(mode="json"))
    stages = summary.stages or [Stage(start=0, settings={}, ranks=summary.ranks)]
    last_end = summary.steps if summary.status == "finished" and stages[-1].settings else stages[-1].planned_end
    sizes = {stage.micro_batch_size for stage in stages}
    commands: list[list[str]] = []
    for stage, end in zip(stages, [*(later.start for later in stages[1:]), last_end], strict=True):
        settings = dict(stage.settings)
        size = stage.micro_batch_size
        if end != stage.planned_end:
            settings["train.stop_step"] = end
        if size and (len(sizes) > 1 or size * stage.ranks < config.train.batch_size):
            settings["train.micro_batch_size"] = size
        words = [*start, "--out", f"{run}_again"] if len(stages) > 1 else [*start]
        words += ["--resume"] if commands else []
        words += ["--nproc", str(stage.ranks)] if stage.ranks > 1 else []
        changes = [f"{key}={_as_text(value)}" for key, value in settings.items() if value != stored.get(key)]
        commands.append([*words, "-o", *changes] if changes else words)
    return commands


def repeating_caveats(summary: Summary) -> list[str]:
    caveats = []
    if summary.stages is None or any(stage.is_assumed for stage in summary.stages):
        caveats.append(
            "This run began before stages were recorded. If a resume changed its length, repeating it gives other "
            "weights."
        )
    if summary.skipped_samples.get("train"):
        caveats.append("Training samples became unreadable during this run, so repeating it gives other weights.")
    return caveats


def _as_text(value: Any) -> str:
    """As `-o` reads it."""
    is_plain = isinstance(value, str) and value[:1] not in "[{'\"" and plain_yaml.scalar(value.strip()) == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def command_line(words: Iterable[object]) -> str:
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quote(["zoo", *map(str, words)])
