"""Your own format for a built-in task: DIR/train.npz and DIR/val.npz, each with `images` and their `labels`."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from readers.classification import Classes
from readers.dataset import Data, Dataset, Sample, Split
from readers.errors import DataError
from readers.images.transforms import centre_crop
from readers.scan import Progress
from zoo.cv.classification.config import ClassificationExperiment
from zoo.cv.classification.task import Classification


def unpack(path: Path) -> tuple[np.ndarray, list[str]]:
    try:
        with np.lib.npyio.NpzFile(path) as file:
            images = file["images"]
            labels = file["labels"]
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise DataError(f"{path}: {error}; write it with np.savez(path, images=..., labels=...).") from error
    if images.dtype != np.uint8 or images.shape[3:] != (3,) or labels.shape != images.shape[:1] or not images.size:
        raise DataError(f"{path}: expected uint8 images [N, height, width, 3] and labels [N]; convert them.")
    return images, [str(label) for label in labels]


class Packed(Dataset):
    """Samples in the form that the built-in reader gives them, without its augmentation."""

    def __init__(self, images: np.ndarray, labels: np.ndarray, config: ClassificationExperiment) -> None:
        self.images = images
        self.labels = labels
        self.settings = config.data

    def __len__(self) -> int:
        return len(self.labels)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        image = centre_crop(self.images[index], self.settings.size, self.settings.eval_crop)
        return {"image": image, "label": self.labels[index]}


def read_packed(path: Path, classes: Classes, config: ClassificationExperiment) -> Split:
    images, names = unpack(path)
    numbers = {name: number for number, name in enumerate(classes.classes)}
    if unknown := set(names) - numbers.keys():
        raise DataError(f"{path}: training has no class {min(unknown)!r}; correct the labels.")
    labels = np.array([numbers[name] for name in names], np.int64)
    return Split(Packed(images, labels, config), hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest())


class PackedClassification(Classification):
    @classmethod
    def write_sample(cls, folder: Path) -> None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = np.repeat(digits.images[..., None] * 15, 3, axis=3).astype(np.uint8)
        np.savez(folder / "train.npz", images=images[300:], labels=digits.target[300:])
        np.savez(folder / "val.npz", images=images[:300], labels=digits.target[:300])

    @classmethod
    def read(cls, config: ClassificationExperiment, path: Path, progress: Progress | None) -> Data[Classes]:
        classes = Classes(classes=tuple(sorted(set(unpack(path / "train.npz")[1]))))
        return Data(classes, {name: read_packed(path / f"{name}.npz", classes, config) for name in ("train", "val")})

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Classes]:
        return Data(self.description, {split: read_packed(path / f"{split}.npz", self.description, self.config)})
