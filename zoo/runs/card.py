"""The model card of a converted or exported folder: a README.md that the Hugging Face hub shows."""

import json
import re
from collections.abc import Mapping
from typing import Any

from zoo.config import flattened, plain_yaml
from zoo.runs.checkpoint import Manifest
from zoo.version import __version__

CARD = "README.md"
_INPUT = ("data.image_size", "data.eval_size", "data.eval_crop", "data.interpolation", "data.mean", "data.std")
_NUM_CLASSES_SHOWN = 20


def _block(text: str, language: str) -> str:
    """Its fence is longer than any run of backticks in a user's names, so they stay text."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _facts(manifest: Manifest, described: Mapping[str, Any], parameters: int) -> dict[str, Any]:
    progress = manifest.progress
    facts: dict[str, Any] = {"task": manifest.config["task"], "parameters": parameters}
    if manifest.origin is not None:
        facts["converted_from"] = manifest.origin
    if progress.step:
        facts["training_steps"] = progress.step
    if progress.metrics and progress.evaluated_step == progress.step:
        facts["validation_scores"] = {name: round(value, 4) for name, value in progress.metrics.items()}
    if classes := described.get("classes"):
        facts["number_of_classes"] = len(classes)
        facts["classes" if len(classes) <= _NUM_CLASSES_SHOWN else "first_classes"] = classes[:_NUM_CLASSES_SHOWN]
    return facts | {"weights_sha256": manifest.weights_sha256}


def model_card(manifest: Manifest, described: Mapping[str, Any], parameters: int, export: str | None = None) -> str:
    """`described` is the summary of the model's description, and `export` the format if the folder is an export."""
    settings = {
        key: value
        for key, value in flattened(manifest.config).items()
        if key in _INPUT or (key.startswith("model.") and not key.startswith("model.pretrained"))
    }
    header = {"library_name": "paddle-zoo", "tags": ["paddlepaddle", *(["onnx"] if export == "onnx" else [])]}
    commands = ["zoo predict MODEL INPUT", "zoo eval MODEL --data DATA"]
    if export is None:
        commands += ["zoo train -c CONFIG --data DATA -o model.pretrained=MODEL", "zoo export MODEL --out DIR"]
    what = "Weights" if export is None else f"An export in the format `{export}`"
    parts = [
        f"---\n{plain_yaml.dump(header).rstrip()}\n---",
        "# Model card",
        f"{what}, written by paddle-zoo {__version__}. The licences of any pretrained weights and of the training data "
        "still apply.",
        _block(plain_yaml.dump(_facts(manifest, described, parameters)), "yaml"),
        "## Use",
        "`MODEL` is this folder, or its name on the Hugging Face Hub.",
        _block("\n".join(commands), "sh"),
        "## Network and input",
        _block("\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()), "yaml"),
    ]
    return "\n\n".join(parts) + "\n"
