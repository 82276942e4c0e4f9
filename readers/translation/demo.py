"""The built-in data: made-up English sentences and their German, in which words agree and the verb moves."""

from pathlib import Path

import numpy as np

_SIZES = {"train": 1500, "val": 40, "test": 40}
_NOUNS = [
    ("dog", "der", "Hund"),
    ("bird", "der", "Vogel"),
    ("teacher", "der", "Lehrer"),
    ("king", "der", "König"),
    ("cat", "die", "Katze"),
    ("woman", "die", "Frau"),
    ("goat", "die", "Ziege"),
    ("child", "das", "Kind"),
    ("horse", "das", "Pferd"),
    ("girl", "das", "Mädchen"),
]
_ADJECTIVES = [("", ""), ("small", "kleine"), ("big", "große"), ("old", "alte"), ("young", "junge"), ("tired", "müde")]
_VERBS = [  # the present and the participle, in both languages
    ("sees", "seen", "sieht", "gesehen"),
    ("finds", "found", "findet", "gefunden"),
    ("hears", "heard", "hört", "gehört"),
    ("paints", "painted", "malt", "gemalt"),
    ("calls", "called", "ruft", "gerufen"),
]
_PLACES = [("", ""), ("in the garden", "im Garten"), ("by the river", "am Fluss"), ("on the street", "auf der Straße")]


def _phrase(rng: np.random.Generator, accusative: bool) -> tuple[str, str]:
    noun, article, german_noun = _NOUNS[rng.integers(len(_NOUNS))]
    adjective, german_adjective = _ADJECTIVES[rng.integers(len(_ADJECTIVES))]
    if accusative and article == "der":
        article = "den"
        german_adjective = german_adjective and f"{german_adjective}n"
    return f"the {adjective} {noun}", f"{article} {german_adjective} {german_noun}"


def _pair(rng: np.random.Generator) -> tuple[str, ...]:
    who = _phrase(rng, False)
    whom = _phrase(rng, True)
    verb = _VERBS[rng.integers(len(_VERBS))]
    place = _PLACES[rng.integers(len(_PLACES))]
    if rng.integers(2):
        sides = (f"{who[0]} {verb[0]} {whom[0]} {place[0]}", f"{who[1]} {verb[2]} {whom[1]} {place[1]}")
    else:
        sides = (f"{who[0]} has {verb[1]} {whom[0]} {place[0]}", f"{who[1]} hat {whom[1]} {place[1]} {verb[3]}")
    return tuple(" ".join(f"{side[0].upper()}{side[1:]}".split()) + "." for side in sides)


def write_demo(folder: Path) -> None:
    rng = np.random.default_rng(0)
    seen = set()
    for split, size in _SIZES.items():
        pairs: list[tuple[str, ...]] = []
        while len(pairs) < size:
            if (pair := _pair(rng)) not in seen:
                seen.add(pair)
                pairs.append(pair)
        for side, language in enumerate(("en", "de")):
            (folder / f"{split}.{language}").write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())
