"""What a user does with every family. A script, because the environments that run it hold no test tools.

`tour.py STAGE HOME [THEIRS]` leaves what it saw, by config, in HOME/STAGE.json. The stages `adopt` and `serve` take up
the runs and the exports that another environment left in THEIRS.
"""

import json
import shutil
import sys
import traceback
from pathlib import Path

import zoo
from zoo.config import load_config, plain_yaml

QUICK = ["data.workers=0", "data.max_skipped=1", "log.visualdl=false", "log.every_steps=1", "train.epochs=1"]
SMALL_GAN = ("train.batch_size=2", "model.width=4", "model.discriminator_width=4", "data.image_size=16")
# What to predict, as a pattern in the built-in data or as text, and the settings for a small step.
CONFIGS = {
    "vgg16": ("val/*/*", "train.batch_size=8"),
    "se_resnext50": ("val/*/*", "train.batch_size=8", "model.group_width=1"),
    "deeplabv3p": ("images/val/*", "train.batch_size=2"),
    "mask_rcnn": ("images/val/*", "train.batch_size=2"),
    "cascade_rcnn": ("images/val/*", "train.batch_size=2"),
    "retinanet": ("images/val/*", "train.batch_size=2"),
    "cyclegan": ("valA/*", *SMALL_GAN),
    "stargan": ("valA/*", *SMALL_GAN),
    "stgan": ("valA/*", *SMALL_GAN),
    "ctcn": ("features/*", "train.batch_size=4"),
    "bmn": ("features/*", "train.batch_size=4"),
    "lstm_ptb": ("the old owl", "train.batch_size=8"),
    "bert": ("The film is not good.", "train.batch_size=8"),
    "xlnet": ("The film is not good.", "train.batch_size=8"),
    "bert_pretrain": ("The [MASK] lives in the forest.", "train.batch_size=8"),
    "lstm_series": ("*.csv", "train.batch_size=8"),
    "pyramid_dnn": ("red sofa ||| Crimson couch", "train.batch_size=8"),
    "transformer_base": ("The old dog has seen the cat.", "train.batch_size=96"),
    "seq2seq": ("The old dog has seen the cat.", "train.batch_size=96"),
}
STOP, END = 2, 4


def write_demo(name, home):
    """The demo's recipe as a file, on its data with few validation images, which would take most of the time."""
    data = zoo.sample(name, home / "data")
    for folder in [*data.glob("val/*/"), *data.glob("*/val/")]:
        for path in sorted(folder.iterdir())[2:]:
            path.unlink()
    config = load_config(name, [*QUICK, *CONFIGS[name][1:]], demo=True).model_dump(mode="json")
    config["data"]["path"] = str(data)
    (home / "demo.yaml").write_text(plain_yaml.dump(config), encoding="utf-8")
    return config["task"]


def train(origin, out, steps, *overrides):
    overrides = [f"train.max_steps={steps}", *overrides]
    return zoo.train(origin / "demo.yaml", overrides=overrides, out=out, resume=True, quiet=True)


def train_frugally(home):
    """With all that saves memory on a card."""
    half = load_config(home / "demo.yaml").train.batch_size // 2
    settings = ["train.recompute=true", "train.amp=bf16", "train.amp_emulate=true", f"train.micro_batch_size={half}"]
    return train(home, home / "frugal", STOP, *settings)


def resume(origin, out):
    return train(origin, shutil.copytree(origin / "stopped", out), END)


def outcome(run):
    return {key: run.summary[key] for key in ("status", "steps", "weights_sha256", "versions", "hardware")} | {
        "losses": [record["loss"] for record in run.history if "loss" in record],
        "validation_loss": run.metrics.get("loss"),
    }


def predict(name, origin, folder="stopped"):
    given = CONFIGS[name][0]
    inputs = sorted((origin / "data").glob(given))[:2] if "*" in given else [given]
    return zoo.load(origin / folder, quiet=True).predict(inputs)


def start(name, home):
    task = write_demo(name, home)
    train(home, home / "stopped", STOP)
    return {
        "task": task,
        "whole": outcome(train(home, home / "whole", END)),
        "resumed": outcome(resume(home, home / "resumed")),
        "frugal": outcome(train_frugally(home)),
        "predictions": predict(name, home),
        "estimate": zoo.estimate(home / "demo.yaml", device="cpu"),
    }


def adopt(name, home, theirs):
    return {"resumed": outcome(resume(theirs, home / "adopted")), "predictions": predict(name, theirs)}


def export(name, home):
    zoo.export(home / "stopped", home / "exported", quiet=True)
    return {"predictions": predict(name, home, "exported")}


def serve(name, home, theirs):
    return {"predictions": predict(name, theirs, "exported")}


STAGES = {"start": start, "adopt": adopt, "export": export, "serve": serve}


def main(stage, *homes):
    seen = {}
    for name in CONFIGS:
        try:
            seen[name] = STAGES[stage](name, *(Path(home) / name for home in homes))
        except Exception:  # fails this family's tests, and lets the others run
            seen[name] = {"traceback": traceback.format_exc()}
    (Path(homes[0]) / f"{stage}.json").write_text(json.dumps(seen), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
