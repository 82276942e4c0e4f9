"""The built-in series: a made-up town's hourly temperature, and the electricity that it uses."""

import datetime
from pathlib import Path

import numpy as np

_NUM_HOURS = 24 * 70
_START = datetime.datetime(2024, 3, 4)


def write_demo(folder: Path) -> None:
    rng = np.random.default_rng(0)
    weather = 0.0
    lines = ["time,demand,temperature"]
    for hour in range(_NUM_HOURS):
        time = _START + datetime.timedelta(hours=hour)
        angle = 2 * np.pi * hour / 24
        weather = 0.98 * weather + rng.normal(0, 0.3)
        temperature = 11 + weather - 4 * np.cos(angle - 0.8)
        demand = 420 - 70 * np.cos(angle - 0.6) - 45 * np.cos(2 * angle - 1.6) - 8 * weather + rng.normal(0, 6)
        lines.append(f"{time:%Y-%m-%d %H:%M},{demand:.1f},{temperature:.1f}")
    (folder / "town.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
