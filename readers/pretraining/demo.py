"""The built-in data: made-up stories. Each keeps to one animal and its home, so context tells a hidden word."""

from pathlib import Path

import numpy as np

_SIZES = {"train": 500, "valid": 40, "test": 40}
_ANIMALS = [
    ("owl", "forest", "mice"),
    ("cow", "meadow", "grass"),
    ("seal", "sea", "fish"),
    ("bee", "garden", "nectar"),
    ("frog", "pond", "flies"),
    ("camel", "desert", "dates"),
]
_SENTENCES = [
    "The {kind} {animal} lives in the {home}.",
    "The {animal} eats {food} {time}.",
    "In the {home} the {animal} looks for {food}.",
    "The {kind} {animal} sleeps {time}.",
    "A {kind} {animal} likes {food}.",
]
_KINDS = ["old", "young", "small", "big", "quiet", "hungry"]
_TIMES = ["at night", "at noon", "in spring", "in winter", "every day"]


def _story(rng: np.random.Generator) -> str:
    animal, home, food = _ANIMALS[rng.integers(len(_ANIMALS))]
    sentences = [
        str(form).format(animal=animal, home=home, food=food, kind=rng.choice(_KINDS), time=rng.choice(_TIMES))
        for form in rng.choice(_SENTENCES, rng.integers(5, 10))
    ]
    return "".join(f"{sentence}\n" for sentence in sentences)


def write_demo(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, size in _SIZES.items():
        (folder / f"{split}.txt").write_bytes("\n".join(_story(rng) for _ in range(size)).encode())
