"""Small segmentation sets, and reading them."""

from pathlib import Path

import numpy as np
from PIL import Image

from readers.segmentation import SegmentationDataConfig, read_training_data

SIZE = (12, 18)


def blocks(values=(0, 1, 2), dtype=np.uint8):
    """Upright bands of the values, with a notch so that no turn or mirror leaves the mask as it was."""
    mask = np.array(values, dtype)[np.arange(SIZE[1]) * len(values) // SIZE[1]][None].repeat(SIZE[0], 0)
    mask[:3, -4:] = values[0]
    return mask


def photo(seed=0):
    return np.random.default_rng(seed).integers(256, size=(*SIZE, 3), dtype=np.uint8)


def save(path, content, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, **options)


def write_set(root, mask=None, classes="a b c", images="images/{split}/{n}.png", masks="masks/{split}/{n}.png"):
    """Three training pairs and two for validation, all with the same mask. Returns their paths by split."""
    names = {"train": [], "val": []}
    for n, split in enumerate(["train"] * 3 + ["val"] * 2):
        names[split].append((images.format(split=split, n=n), masks.format(split=split, n=n)))
        save(root / names[split][-1][0], photo(n))
        save(root / names[split][-1][1], blocks() if mask is None else mask)
    if classes:
        (root / "labels.txt").write_text("\n".join(classes.split()))
    return names


def read(root, num_classes=None, **settings):
    return read_training_data(root, SegmentationDataConfig(workers=0, cache=False, **settings), None, num_classes)


def first(data):
    return data.splits["val"].dataset.load(0, np.random.default_rng(0))


def sizes(data):
    return [len(split.dataset) for split in data.splits.values()]


def found(data, kind, split="train"):
    return data.to_json()["splits"][split][kind]
