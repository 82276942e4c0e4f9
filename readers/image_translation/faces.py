"""The built-in data: drawn faces, of which those in trainB and valB wear glasses."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 32
_SCALE = 4  # they are drawn larger, for smooth edges
_COUNTS = {"train": 192, "val": 18}  # in each domain
_DARK = (25, 25, 35)
_SKIN = (240, 190, 140)
_BACKGROUND = (215, 228, 240)


def _face(glasses: bool, hat: bool, rng: np.random.Generator) -> Image.Image:
    skin = tuple((rng.uniform(0.7, 1) * np.array(_SKIN)).astype(int).tolist())
    cloth = tuple(rng.integers(0, 160, 3).tolist())
    image = Image.new("RGB", (_SIDE * _SCALE,) * 2, _BACKGROUND)
    pen = ImageDraw.Draw(image)
    x, y = (16 + rng.uniform(-1.5, 1.5, 2)).tolist()
    radius = rng.uniform(10, 12)

    def box(left: float, top: float, right: float, bottom: float) -> list[float]:
        return [_SCALE * side for side in (x + left, y + top, x + right, y + bottom)]

    pen.ellipse(box(-radius, -radius, radius, radius + 1), skin)
    pen.arc(box(-4, 2, 4, 8), 20, 160, (150, 30, 40), _SCALE)
    for side in (-4.5, 4.5):
        size = 3.5 if glasses else 1.2
        pen.ellipse(box(side - size, -1 - size, side + size, -1 + size), _DARK)
    if glasses:
        pen.rectangle(box(-radius, -2.5, radius, -1.5), _DARK)
    if hat:
        pen.rectangle(box(-8, -14, 8, -8), cloth)
        pen.rectangle(box(-12, -9, 12, -7), cloth)
    return image.reduce(_SCALE)


def write_faces(folder: Path) -> None:
    """Both layouts at once: a folder for each domain, and attributes.csv."""
    rng = np.random.default_rng(0)
    lines = ["file,split,glasses,hat"]
    for split, count in _COUNTS.items():
        for glasses, domain in enumerate("AB"):
            (folder / f"{split}{domain}").mkdir()
            for number in range(count):
                name = f"{split}{domain}/{number:03d}.png"
                hat = int(rng.integers(2))
                _face(bool(glasses), bool(hat), rng).save(folder / name)
                lines.append(f"{name},{split},{glasses},{hat}")
    (folder / "attributes.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
