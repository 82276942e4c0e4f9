"""Whether generators add and remove the dark glasses of the cartoons' test images, and keep the rest of the face.

    python -m benchmarks.cartoon_glasses CARTOONS CLASSIFIER RUN... [--picture FILE]

CARTOONS has images/ and labels.csv, with the columns file, split and dark_glasses. CLASSIFIER is a folder for a
ResNet-18, which is trained there on the real training images unless it exists.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from tabulate import tabulate

import zoo
from readers.image_translation.dataset import fitted

ATTRIBUTE = "Dark_Glasses"
SIDE = 64
EYES = np.s_[24:44, 12:52]  # the rows and columns in which glasses may lie
NUM_SHOWN = 6  # the first test images without glasses, and as many with them
TITLE_WIDTH = 72


def train_classifier(cartoons: Path, labels: pd.DataFrame, out: Path) -> None:
    table = labels.assign(label=np.where(labels.dark_glasses, ATTRIBUTE, f"no_{ATTRIBUTE}"))
    listing = out.with_suffix(".csv")
    listing.parent.mkdir(parents=True, exist_ok=True)
    table[["file", "label", "split"]].to_csv(listing, index=False)
    settings = {"data.image_root": str(cartoons / "images"), "data.image_size": SIDE, "data.eval_crop": 1.0}
    zoo.train(
        "small/resnet18_finetune", listing, settings | {"data.augment.crop_area": [0.7, 1.0]}, out=out, quiet=True
    )


def translated(run: Path, paths: list[Path], change: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        reports = zoo.load(run, {f"translate.{change}": ATTRIBUTE}, quiet=True).predict(
            paths, out=folder, pictures=False
        )
        return np.stack([np.asarray(Image.open(report["files"][0])) for report in reports])


def outside_the_eyes(images: np.ndarray, others: np.ndarray) -> float:
    """The mean absolute difference, with white as 1."""
    is_outside = np.ones((SIDE, SIDE), bool)
    is_outside[EYES] = False
    return float(np.abs(images.astype(float) - others)[:, is_outside].mean() / 255)


def draw(rows: dict[str, np.ndarray], path: Path) -> None:
    canvas = Image.new("RGB", (TITLE_WIDTH + 2 * NUM_SHOWN * SIDE, len(rows) * SIDE), "white")
    for position, (title, images) in enumerate(rows.items()):
        canvas.paste(Image.fromarray(np.hstack(list(images))), (TITLE_WIDTH, position * SIDE))
        ImageDraw.Draw(canvas).text((4, (position + 0.5) * SIDE), title, "black", anchor="lm", font_size=13)
    canvas.save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cartoons", type=Path)
    parser.add_argument("classifier", type=Path)
    parser.add_argument("runs", type=Path, nargs="*")
    parser.add_argument("--picture", type=Path)
    args = parser.parse_args()
    cartoons = args.cartoons.absolute()
    labels = pd.read_csv(cartoons / "labels.csv")
    if not args.classifier.exists():
        train_classifier(cartoons, labels, args.classifier)
    top1 = zoo.load(args.classifier, quiet=True).evaluate(split="test")["metrics"]["top1"]
    print(f"The classifier's top-1 on the real test images: {top1:.3f}")
    test = labels[labels.split == "test"]
    paths = {
        change: [cartoons / "images" / name for name in test.file[test.dark_glasses == has]]
        for has, change in enumerate(("add", "remove"))
    }
    pictures = {}
    table = []
    for run in args.runs:
        loaded = zoo.load(run, {"eval.classifier": str(args.classifier)}, quiet=True)
        scored = loaded.evaluate(cartoons, "test")
        real = [
            np.stack([fitted(np.asarray(Image.open(path)), (SIDE, SIDE), loaded.config.data) for path in own])
            for own in paths.values()
        ]
        made = [translated(run, own, change) for change, own in paths.items()]
        pictures.setdefault("input", np.concatenate([images[:NUM_SHOWN] for images in real]))
        pictures[loaded.config.architecture_name] = np.concatenate([images[:NUM_SHOWN] for images in made])
        originals = np.concatenate(real)
        table.append(
            {
                "run": run.name,
                "minutes": loaded.summary["training_seconds"] / 60,
                **scored["metrics"],
                **{
                    ("removed" if "no_" in edit or "remove" in edit else "added"): share
                    for edit, share in scored["per_class"]["agreement"].items()
                },
                "outside the eyes": outside_the_eyes(originals, np.concatenate(made)),
                "to another face": outside_the_eyes(originals, np.roll(originals, 1, axis=0)),
            }
        )
    print(tabulate(table, "keys", "github", floatfmt=".3f"))
    if args.picture and pictures:
        draw(pictures, args.picture)


if __name__ == "__main__":
    main()
