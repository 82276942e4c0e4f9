"""Transforms of [height, width, 3] uint8 images. All randomness comes from the generator passed in."""

import math

import cv2
import numpy as np
from PIL import Image

_CROP_ATTEMPTS = 10
_ERASED_ASPECT = 0.3
_MAX_RESIZED_CROPS = 16  # the area, in crops, up to which an image is resized whole
# The weight of each neighbour, chosen so that stripes too fine for the result leave no more trace than with `resize`.
_BLUR_PER_RATIO = 0.3
_MAX_BLUR = 0.28
_MAX_BLURRED_RATIO = 2.5
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Averages when shrinking, so that fine detail does not alias."""
    shrinking = height < image.shape[0] and width < image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def blur_and_resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """As free of aliasing as `resize`, in under half its time: a blur of three taps, and then interpolation."""
    ratios = (image.shape[1] / width, image.shape[0] / height)
    if max(ratios) > _MAX_BLURRED_RATIO:
        return resize(image, height, width)
    if max(ratios) > 1:
        sides = (min((ratio - 1) * _BLUR_PER_RATIO, _MAX_BLUR) for ratio in ratios)
        across, down = (np.array([side, 1 - 2 * side, side] if side > 0 else [1], np.float32) for side in sides)
        image = cv2.sepFilter2D(image, -1, across, down)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def mirror(image: np.ndarray) -> np.ndarray:
    """Left to right. Copying NumPy's reversed view takes twenty times as long."""
    return cv2.flip(image, 1)


def flip_vertically(image: np.ndarray) -> np.ndarray:
    return cv2.flip(image, 0)


def resize_and_crop(
    image: np.ndarray, size: tuple[int, int], fraction: float, interpolation: str, round_down: bool = False
) -> np.ndarray:
    """The evaluation transform of timm: Pillow resizes to cover `size / fraction`, and the centre is cut out.

    `round_down` places a crop that cannot be exactly central as transformers does.
    """
    height, width = _covering_size(image.shape[0], image.shape[1], size, fraction)
    place = math.floor if round_down else round
    top = place((height - size[0]) / 2)
    left = place((width - size[1]) / 2)
    picture = Image.fromarray(image)
    resample = Image.Resampling[interpolation.upper()]
    if height * width <= _MAX_RESIZED_CROPS * size[0] * size[1]:
        return np.array(picture.resize((width, height), resample).crop((left, top, left + size[1], top + size[0])))
    # Only the crop is computed, which differs from the above by rounding alone.
    box = (
        left * picture.width / width,
        top * picture.height / height,
        (left + size[1]) * picture.width / width,
        (top + size[0]) * picture.height / height,
    )
    return np.array(picture.resize((size[1], size[0]), resample, box))


def _covering_size(height: int, width: int, size: tuple[int, int], fraction: float) -> tuple[int, int]:
    rows, columns = (math.floor(side / fraction) for side in size)
    if rows == columns:
        short = min(height, width)
        return rows * height // short, rows * width // short
    ratio = min(height / rows, width / columns)
    return round(height / ratio), round(width / ratio)


def centre_crop(image: np.ndarray, size: tuple[int, int], fraction: float) -> np.ndarray:
    """Cutting before resizing keeps a long thin image from growing huge on the way."""
    return resize(image[centre_window(image.shape[0], image.shape[1], size, fraction)], *size)


def centre_window(height: int, width: int, size: tuple[int, int], fraction: float) -> tuple[slice, slice]:
    """Rows and columns of the central `fraction` of the largest window of `size`'s shape."""
    scale = min(height / size[0], width / size[1]) * fraction
    crop_height, crop_width = (max(1, round(side * scale)) for side in size)
    return _centred(height, width, crop_height, crop_width)


def _centred(height: int, width: int, rows: int, columns: int) -> tuple[slice, slice]:
    top = (height - rows) // 2
    left = (width - columns) // 2
    return slice(top, top + rows), slice(left, left + columns)


def random_window(
    height: int, width: int, area: tuple[float, float], aspect: tuple[float, float], rng: np.random.Generator
) -> tuple[slice, slice]:
    """Rows and columns of a window with a random share of the area and a random width over height."""
    for _ in range(_CROP_ATTEMPTS):
        pixels = height * width * rng.uniform(*area)
        ratio = math.exp(rng.uniform(math.log(aspect[0]), math.log(aspect[1])))
        rows = round(math.sqrt(pixels / ratio))
        columns = round(math.sqrt(pixels * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top = int(rng.integers(height - rows + 1))
            left = int(rng.integers(width - columns + 1))
            return slice(top, top + rows), slice(left, left + columns)
    ratio = min(max(width / height, aspect[0]), aspect[1])  # none fitted: the largest central one
    rows = max(1, min(height, round(width / ratio)))
    columns = max(1, min(width, round(height * ratio)))
    return _centred(height, width, rows, columns)


def rotate(image: np.ndarray, degrees: float) -> np.ndarray:
    """Anticlockwise about the centre. The corners are filled by mirroring."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1.0)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT_101)


def adjust_colour(image: np.ndarray, brightness: float, contrast: float, saturation: float) -> np.ndarray:
    """Each factor is 1 for no change. They apply in this order, as one affine map with one rounding."""
    mean_grey = float(_LUMA @ cv2.mean(image)[:3]) * brightness
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    offset = np.full((3, 1), (1 - contrast) * mean_grey)
    return cv2.transform(image, np.hstack([mix * brightness * contrast, offset]))


def shift_hue(image: np.ndarray, turns: float) -> np.ndarray:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += np.uint8(round(turns * 256) % 256)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def jitter_colour(
    image: np.ndarray, strength: float, hue: float, rng: np.random.Generator, chance: float = 1.0
) -> np.ndarray:
    """Brightness, contrast and saturation factors within 1 ± `strength`; hue within ± `hue` turns. Each by `chance`."""
    is_made = rng.random(4) < chance if chance < 1 else np.ones(4, bool)
    if strength:
        image = adjust_colour(image, *np.where(is_made[:3], rng.uniform(1 - strength, 1 + strength, 3), 1.0))
    return shift_hue(image, rng.uniform(-hue, hue)) if hue and is_made[3] else image


def blend(first: np.ndarray, second: np.ndarray, share_of_first: float) -> np.ndarray:
    return cv2.addWeighted(first, share_of_first, second, 1 - share_of_first, 0)


def cutmix(
    first: np.ndarray, second: np.ndarray, share_of_first: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """`first` with a box of `second` (Yun et al., 2019), and its true share once the edges have clipped the box."""
    box = []
    for side in first.shape[:2]:
        length = int(side * math.sqrt(1 - share_of_first))
        start = int(rng.integers(side)) - length // 2
        box.append(slice(max(start, 0), min(start + length, side)))
    rows, columns = box
    mixed = first.copy()
    mixed[rows, columns] = second[rows, columns]
    return mixed, 1 - second[rows, columns].size / second.size


def erase(image: np.ndarray, area: tuple[float, float], fill: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random erasing (Zhong et al., 2020) of a box with a random share of the area. Unchanged if no box fits."""
    height, width = image.shape[:2]
    for _ in range(_CROP_ATTEMPTS):
        pixels = height * width * rng.uniform(*area)
        ratio = math.exp(rng.uniform(math.log(_ERASED_ASPECT), -math.log(_ERASED_ASPECT)))
        rows = round(math.sqrt(pixels * ratio))
        columns = round(math.sqrt(pixels / ratio))
        if rows < height and columns < width:
            top = int(rng.integers(height - rows + 1))
            left = int(rng.integers(width - columns + 1))
            erased = image.copy()
            erased[top : top + rows, left : left + columns] = fill
            return erased
    return image


def pad_and_crop(image: np.ndarray, padding: int, rng: np.random.Generator) -> np.ndarray:
    """A random window of the image's size, from the image with a black border."""
    height, width = image.shape[:2]
    right, down = rng.integers(-padding, padding + 1, 2)
    shift = np.array([[1, 0, right], [0, 1, down]], np.float64)
    return cv2.warpAffine(image, shift, (width, height), flags=cv2.INTER_NEAREST)
