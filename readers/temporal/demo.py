"""The built-in data: made-up features in which each action has a signature of its own, under noise."""

import json
from pathlib import Path
from typing import Any

import numpy as np

_CLASSES = ("climb", "dive", "juggle", "swing")
_WIDTH = 16
_ROWS_PER_S = 2
_SUBSETS = {"training": 48, "validation": 12}


def write_demo(folder: Path) -> None:
    rng = np.random.default_rng(0)
    signatures = rng.normal(size=(len(_CLASSES), _WIDTH))
    (folder / "features").mkdir()
    database: dict[str, Any] = {}
    for subset, count in _SUBSETS.items():
        for _ in range(count):
            features = rng.normal(size=(rng.integers(80, 160), _WIDTH))
            annotations = []
            end = 0
            while (start := end + int(rng.integers(4, 30))) + 12 <= len(features):
                end = min(start + int(rng.integers(12, 40)), len(features))
                label = rng.integers(len(_CLASSES))
                features[start:end] += signatures[label]
                annotations.append({"label": _CLASSES[label], "segment": [start / _ROWS_PER_S, end / _ROWS_PER_S]})
            name = f"video_{len(database):03d}"
            np.save(folder / "features" / f"{name}.npy", features.astype(np.float32))
            database[name] = {"subset": subset, "duration": len(features) / _ROWS_PER_S, "annotations": annotations}
    (folder / "annotations.json").write_text(json.dumps({"database": database}, indent=1), encoding="utf-8")
