"""The built-in classification data: scikit-learn's 1,797 handwritten digits.

They are the test part of the UCI set "Optical Recognition of Handwritten Digits" (E. Alpaydin, C. Kaynak).
"""

from pathlib import Path

import numpy as np
from PIL import Image

_SIDE = 32
_HELD_OUT_EVERY = 5


def write_digits(folder: Path) -> None:
    """Write train/<digit>/*.png and val/<digit>/*.png, holding out every fifth image of each digit."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    for digit in range(10):
        for position, index in enumerate(np.flatnonzero(digits.target == digit)):
            split = "train" if position % _HELD_OUT_EVERY else "val"
            path = folder / split / str(digit) / f"{index:04d}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(np.rint(digits.images[index] * 255 / 16).astype(np.uint8))
            image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).save(path)
