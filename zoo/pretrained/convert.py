"""Weights from elsewhere as a whole model with named classes, and as a checkpoint that needs nothing else."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from paddle import nn

from readers.dataset import ClassDescription, Description
from readers.errors import some
from zoo.class_naming import Names
from zoo.config import override
from zoo.errors import CheckpointError, ConfigError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.pretrained.loading import LoadReport, load_weights, translate
from zoo.pretrained.source import Source
from zoo.pretrained.vocabulary import subwords_of_weights
from zoo.runs import weights
from zoo.runs.card import CARD, model_card
from zoo.runs.checkpoint import MANIFEST, WEIGHTS, Manifest, write_checkpoint
from zoo.runs.progress import RunProgress
from zoo.runs.storage import sync, write_atomically, writing
from zoo.runtime.console import Console
from zoo.runtime.sync_batch_norm import replace_sync_batch_norm
from zoo.task import AnyTask


@dataclass(frozen=True)
class Converted:
    task: AnyTask
    model: nn.Layer
    loaded: LoadReport


def _built(config: Experiment, description: Description) -> tuple[AnyTask, nn.Layer]:
    task = task_type(config.task)(config, description)
    return task, replace_sync_batch_norm(task.architecture.build_model())


def _sized_for(source: Source, config: Experiment) -> tuple[AnyTask, nn.Layer]:
    """With the number of classes and the other sizes that the weights have. The model's own are still random."""
    kind = task_type(config.task)
    if source.found is not None and source.metadata.task == config.task:
        return _built(config, kind.description_type.model_validate(source.found.manifest.description))
    task, model = _built(config, kind.reference_description(config))
    translated = translate(task, model, source)
    head = {name: array for name, array in translated.arrays.items() if name.startswith(translated.plan.head)}
    sizes = task.architecture.sizes_of_weights(head, translated.arrays) if head else {}
    description = kind.reference_description(override(config, {key: size for key, size in sizes.items() if size}))
    return (task, model) if description == task.description else _built(config, description)


def convert(source: Source, config: Experiment, classes: Names, console: Console) -> Converted:
    task, model = _sized_for(source, config)
    if task.takes_subwords and source.metadata.network.get("problem_type") == "multi_label_classification":
        raise CheckpointError(
            f"{source.name} is a multi-label text classifier, but only single-label ones are supported; you can still "
            "fine-tune it, with `train` and model.pretrained."
        )
    is_described = source.found is not None and source.metadata.task == config.task
    if not (is_described or task.takes_subwords or isinstance(task.description, ClassDescription)):
        raise CheckpointError(
            f"{source.name} holds only weights, but this task also needs information from the training data, such as "
            "a vocabulary; give the weights to `train` as model.pretrained."
        )
    loaded = load_weights(task, model, source, keeps_head=True)
    if loaded.not_loaded:
        raise CheckpointError(
            f"{source.name} has no weights for {some(loaded.not_loaded)}, so it cannot predict; choose the config "
            "that matches these weights, or give them to `train` as model.pretrained."
        )
    for line in loaded.lines():
        console.say(line)
    if task.takes_subwords and not is_described:
        subwords = subwords_of_weights(source.name, config, console)
        carried = {"tokenizer": subwords.serialised, "vocabulary_size": len(subwords)}
        task = type(task)(config, task.description.model_copy(update=carried))
    if classes is not None or not is_described:
        names = source.metadata.classes if classes is None else classes
        task = type(task)(config, task.name_classes(task.description, names, console.say))
    return Converted(task, model, loaded)


def write_converted(converted: Converted, source: Source, out: Path) -> Manifest:
    """`out` is new or empty. It gets its manifest last, and is no checkpoint before that."""
    task = converted.task
    arrays = weights.to_arrays(weights.named_tensors(converted.model))
    progress = RunProgress()
    origin = Path(source.name).name if Path(source.name).expanduser().exists() else source.name
    if source.found is not None:
        stored = source.found.manifest.progress
        is_scored = stored.evaluated_step == stored.step
        progress = RunProgress(
            step=stored.step, evaluated_step=stored.step, metrics=stored.metrics if is_scored else {}
        )
    # The folder is made to be shared, so it names no path of this machine.
    config = override(task.config, {"data.path": None, "model.pretrained": None, "model.pretrained_needed": None})
    config = override(config, {"data.vocabulary": None}) if task.takes_subwords else config
    manifest = Manifest(
        config=config.model_dump(mode="json"),
        description=task.description.model_dump(mode="json"),
        fingerprints={},
        progress=progress,
        weights_sha256=weights.sha256(arrays),
        origin=origin,
    )
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".convert-", dir=out) as scratch:
            write_checkpoint(Path(scratch), manifest, {WEIGHTS: arrays})
            card = model_card(manifest, task.description.summary(), weights.count_parameters(converted.model))
            write_atomically(Path(scratch, CARD), card.encode("utf-8", "backslashreplace"))
            for name in (WEIGHTS, CARD, MANIFEST):
                Path(scratch, name).replace(out / name)
        sync(out)
    return manifest


def plain_model(config: Experiment, source: Source | None, num_classes: int | None, console: Console) -> nn.Layer:
    """Unlike `convert`, it takes a backbone's weights too, and another number of classes."""
    if num_classes is not None and (type(num_classes) is not int or num_classes < 1):
        raise ConfigError(f"num_classes is {num_classes!r}; expected 1 or more, or None.")
    num_classes = num_classes or getattr(config.model, "num_classes", None)
    kind = task_type(config.task)
    if num_classes is not None:
        config = override(config, {"model.num_classes": num_classes})
    if source is None or num_classes is not None:
        task, model = _built(config, kind.reference_description(config))
    else:
        task, model = _sized_for(source, config)
    if source is not None:
        for line in load_weights(task, model, source, keeps_head=True).lines():
            console.say(line)
    model.zoo_config = config
    model.eval()
    return model
