"""Write JPEGs of ImageNet's size, about 500x375 and 110 kB, for timing readers.

    python -m benchmarks.imagenet_sized PHOTOS OUT [--count 2000] [--scale 1] [--chroma 4:4:4]

Each is a patchwork of pieces of the photos under PHOTOS at their own scale, since an enlarged photo would be
smoother than a real one and quicker to decode.
"""

import argparse
import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from readers.errors import DataError
from readers.images.decode import ImageDecoder

SIZES = ((375, 500), (375, 500), (375, 500), (333, 500), (500, 375))  # (height, width)
BYTES_PER_PIXEL = 110_000 / (375 * 500)
_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
_MAX_PHOTOS = 300
_MAX_PIECE = 500
_MIN_SIDE = 32
_NUM_CLASSES = 10


def read_photos(folder: Path, rng: np.random.Generator) -> list[np.ndarray]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES and path.name[0] != ".")
    photos = []
    for index in rng.permutation(len(paths))[:_MAX_PHOTOS]:
        try:
            photo = ImageDecoder().read(str(paths[index]))
        except DataError as error:
            print(f"Skipped: {error}", file=sys.stderr)
            continue
        if min(photo.shape[:2]) >= _MIN_SIDE:
            top, left = (max(side - _MAX_PIECE, 0) // 2 for side in photo.shape[:2])
            photos.append(photo[top : top + _MAX_PIECE, left : left + _MAX_PIECE].copy())
    if not photos:
        raise DataError(f"{folder}: holds no photo of {_MIN_SIDE} pixels or more; name a folder of JPEG or PNG files.")
    return photos


def patchwork(photos: list[np.ndarray], size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    canvas = np.empty((*size, 3), np.uint8)
    top = 0
    while top < size[0]:
        strip = [photos[rng.integers(len(photos))]]
        while sum(photo.shape[1] for photo in strip) < size[1]:
            strip.append(photos[rng.integers(len(photos))])
        height = min(size[0] - top, *(len(photo) for photo in strip))
        canvas[top : top + height] = np.hstack([photo[:height] for photo in strip])[:, : size[1]]
        top += height
    return canvas


def encoded(pixels: np.ndarray, chroma: str = "4:4:4") -> bytes:
    """At the quality that comes nearest the wanted size."""
    image = Image.fromarray(pixels)
    wanted = BYTES_PER_PIXEL * pixels.shape[0] * pixels.shape[1]
    low = 70
    high = 100
    tried = []
    while low <= high:
        quality = (low + high) // 2
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality, subsampling=chroma)
        tried.append(file.getvalue())
        low, high = (quality + 1, high) if len(tried[-1]) < wanted else (low, quality - 1)
    return min(tried, key=lambda content: abs(len(content) - wanted))


def write(source: Path, out: Path, count: int, scale: float = 1, chroma: str = "4:4:4") -> float:
    """`count` images for training and one a class for validation. Returns their mean bytes."""
    if count < _NUM_CLASSES:
        raise DataError(f"--count is {count}; expected {_NUM_CLASSES} or more, one for each class.")
    if not 0.1 <= scale <= 10:
        raise DataError(f"--scale is {scale:g}; expected 0.1 to 10.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"{out} is not empty; choose a new folder.")
    rng = np.random.default_rng(0)
    sizes = []
    photos = read_photos(source, rng)
    for index in range(count + _NUM_CLASSES):
        folder = out / ("train" if index < count else "val") / f"class_{index % _NUM_CLASSES}"
        folder.mkdir(parents=True, exist_ok=True)
        height, width = (round(side * scale) for side in SIZES[rng.integers(len(SIZES))])
        content = encoded(patchwork(photos, (height, width), rng), chroma)
        sizes.append((folder / f"{index}.jpg").write_bytes(content))
    return float(np.mean(sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the height and the width")
    parser.add_argument(
        "--chroma", choices=("4:4:4", "4:2:2", "4:2:0"), default="4:4:4", help="JPEG chroma subsampling"
    )
    args = parser.parse_args()
    try:
        mean_bytes = write(args.photos, args.out, args.count, args.scale, args.chroma)
    except DataError as error:
        parser.exit(2, f"{error}\n")
    print(f"{args.count:,} JPEGs of {mean_bytes / 1000:.0f} kB on average are in {args.out / 'train'}.")


if __name__ == "__main__":
    main()
