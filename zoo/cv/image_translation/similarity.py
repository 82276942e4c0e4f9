"""How alike two images are, [height, width, 3] uint8, and how alike two sets of feature vectors."""

import cv2
import numpy as np

_WHITE = 255
_LEAST_SQUARED_ERROR = 1e-10  # so that equal images have 100 dB, and a mean stays finite
_SSIM_WINDOW = 11
_SSIM_SIGMA = 1.5
_SSIM_CONSTANTS = ((0.01 * _WHITE) ** 2, (0.03 * _WHITE) ** 2)


def mean_error(image: np.ndarray, other: np.ndarray) -> float:
    """The mean absolute difference, with white as 1."""
    return float(np.abs(image.astype(np.int16) - other).mean() / _WHITE)


def psnr(image: np.ndarray, other: np.ndarray) -> float:
    squared_error = np.square((image.astype(np.float64) - other) / _WHITE).mean()
    return float(-10 * np.log10(max(squared_error, _LEAST_SQUARED_ERROR)))


def ssim(image: np.ndarray, other: np.ndarray) -> float:
    """As Wang et al. (2004) define it, with a Gaussian window inside the image. The channels are averaged."""
    edge = _SSIM_WINDOW // 2

    def local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (_SSIM_WINDOW, _SSIM_WINDOW), _SSIM_SIGMA)[edge:-edge, edge:-edge]

    x = image.astype(np.float64)
    y = other.astype(np.float64)
    mean_x = local_mean(x)
    mean_y = local_mean(y)
    squares = mean_x**2 + mean_y**2
    products = mean_x * mean_y
    first, second = _SSIM_CONSTANTS
    luminance = (2 * products + first) / (squares + first)
    structure = (2 * (local_mean(x * y) - products) + second) / (local_mean(x * x + y * y) - squares + second)
    return float((luminance * structure).mean())


class Moments:
    """What the mean and the covariance of some vectors need. Its size does not grow with their number."""

    def __init__(self, vectors: np.ndarray) -> None:
        rows = vectors.astype(np.float64)
        self.count = len(rows)
        self._sum = rows.sum(axis=0)
        self._products = rows.T @ rows

    def merge(self, other: "Moments") -> None:
        self.count += other.count
        self._sum += other._sum
        self._products += other._products

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self._sum / self.count)

    @property
    def covariance(self) -> np.ndarray:
        return np.asarray((self._products - np.outer(self._sum, self.mean)) / (self.count - 1))


def frechet_distance(first: Moments, second: Moments) -> float:
    """Between the Gaussians with these moments, squared as FID is.

    The root of the covariances' product is taken of a symmetric matrix with the same eigenvalues. Unlike a general
    matrix root, that stays real when there are fewer vectors than features.
    """
    one = first.covariance
    other = second.covariance
    values, vectors = np.linalg.eigh(one)
    root = vectors * np.sqrt(values.clip(0))
    shared = np.sqrt(np.linalg.eigvalsh(root.T @ other @ root).clip(0)).sum()
    return max(float(np.square(first.mean - second.mean).sum() + np.trace(one) + np.trace(other) - 2 * shared), 0.0)
