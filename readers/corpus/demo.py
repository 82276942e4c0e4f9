"""The built-in text: made-up sentences in which a late word depends on an early one."""

from pathlib import Path

import numpy as np

_NUM_LINES = {"train": 1500, "valid": 150, "test": 150}
# Each animal has its own sound and its own food.
_ANIMALS = (
    ("dog", "bark", "bones"),
    ("cat", "purr", "fish"),
    ("owl", "hoot", "mice"),
    ("frog", "croak", "flies"),
    ("lion", "roar", "meat"),
    ("duck", "quack", "bread"),
)
_ADJECTIVES = ("old", "young", "small", "tired", "happy")
_PLACES = ("river", "barn", "forest", "road", "garden")
_TIMES = ("at night", "at dawn", "all day")


def _sentence(rng: np.random.Generator) -> str:
    animal, sound, food = _ANIMALS[rng.integers(len(_ANIMALS))]
    noun, verb = ("s", "") if rng.random() < 0.5 else ("", "s")
    adjective = f"{rng.choice(_ADJECTIVES)} " if rng.random() < 0.5 else ""
    place = f" near the {rng.choice(_PLACES)}" if rng.random() < 0.5 else ""
    return f"the {adjective}{animal}{noun}{place} {sound}{verb} {rng.choice(_TIMES)} and eat{verb} {food}"


def write_demo(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in _NUM_LINES.items():
        (folder / f"{split}.txt").write_text("".join(f"{_sentence(rng)}\n" for _ in range(count)), encoding="utf-8")
