"""The built-in segmentation data: drawn street scenes.

Colour alone does not give the class away: houses and cars share their paints, and trees are as green as grass.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from readers.images.color_tables import distinct_colors

CLASSES = ("road", "house", "grass", "tree", "sky", "car")
_ROAD, _HOUSE, _GRASS, _TREE, _SKY, _CAR = range(len(CLASSES))
_HEIGHT = 72
_WIDTH = 96
_COUNTS = {"train": 160, "val": 40}


class _Scene:
    """Draws every shape twice: in its paint on the image, and in its class on the mask."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.image = Image.new("RGB", (_WIDTH, _HEIGHT))
        self.mask = Image.new("P", (_WIDTH, _HEIGHT))
        horizon = rng.uniform(26, 38)
        kerb = rng.uniform(46, 54, 2)
        self._draw("rectangle", (0, 0, _WIDTH, _HEIGHT), _SKY, self._paint((150, 190, 230), 25))
        self._draw("rectangle", (0, horizon, _WIDTH, _HEIGHT), _GRASS, self._paint((90, 150, 70), 25))
        road = (0, kerb[0], _WIDTH, kerb[1], _WIDTH, _HEIGHT, 0, _HEIGHT)
        self._draw("polygon", road, _ROAD, self._paint((105, 105, 110), 15))
        for x in rng.permutation([16, 48, 80]):
            thing = self._house if rng.random() < 0.5 else self._tree
            thing(x + rng.uniform(-10, 10), rng.uniform(horizon + 3, 46), rng.uniform(9, 14))
        for y in np.sort(rng.uniform(58, 69, rng.integers(1, 3))):
            self._car(rng.uniform(8, _WIDTH - 8), y, rng.uniform(11, 16))

    def _paint(self, middle: Sequence[int] = (150, 130, 130), spread: int = 100) -> tuple[int, ...]:
        return tuple((middle + self._rng.integers(-spread, spread + 1, 3)).tolist())

    def _draw(self, shape: str, points: Sequence[float], index: int, paint: tuple[int, ...]) -> None:
        for canvas, fill in ((self.image, paint), (self.mask, index)):
            getattr(ImageDraw.Draw(canvas), shape)([round(point) for point in points], fill=fill)

    def _house(self, x: float, y: float, size: float) -> None:
        eaves = y - 1.3 * size
        self._draw("rectangle", (x - size, eaves, x + size, y), _HOUSE, self._paint())
        self._draw("polygon", (x - size - 2, eaves, x, eaves - size, x + size + 2, eaves), _HOUSE, self._paint())
        for left in (x - 0.7 * size, x + 0.3 * size):
            self._draw("rectangle", (left, y - size, left + 0.4 * size, y - size / 2), _HOUSE, (240, 235, 190))

    def _tree(self, x: float, y: float, size: float) -> None:
        self._draw("rectangle", (x - 2, y - size, x + 2, y), _TREE, self._paint((100, 70, 40), 15))
        self._draw("ellipse", (x - size, y - 2.5 * size, x + size, y - size / 2), _TREE, self._paint((70, 130, 60), 25))

    def _car(self, x: float, y: float, size: float) -> None:
        paint = self._paint()
        self._draw("rectangle", (x - size, y - 0.6 * size, x + size, y), _CAR, paint)
        self._draw("rectangle", (x - size / 2, y - size, x + size / 2, y), _CAR, paint)
        for hub in (x - 0.6 * size, x + 0.6 * size):
            self._draw("ellipse", (hub - 3, y - 3, hub + 3, y + 3), _CAR, (25, 25, 25))


def write_scenes(folder: Path) -> None:
    """Write images/<split>/*.png, masks/<split>/*.png and labels.txt."""
    rng = np.random.default_rng(0)
    palette = np.array(distinct_colors(256), np.uint8).tobytes()
    for split, count in _COUNTS.items():
        for kind in ("images", "masks"):
            (folder / kind / split).mkdir(parents=True)
        for index in range(count):
            scene = _Scene(rng)
            noisy = np.asarray(scene.image) + rng.integers(-10, 11, (_HEIGHT, _WIDTH, 1))
            Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(folder / "images" / split / f"{index:03d}.png")
            scene.mask.putpalette(palette)
            scene.mask.save(folder / "masks" / split / f"{index:03d}.png")
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in CLASSES), encoding="utf-8")
