"""The `weights_sha256` of each shipped config's demo. A refactoring must leave all of them unchanged.

Run it before and after, on one machine: `python -m benchmarks.demo_checksums [CONFIG ...] [--steps N]`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

CONFIGS = Path(__file__).parents[1] / "configs"


def checksum(config: str, num_steps: int | None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        settings = ["data.workers=0", "log.visualdl=false"]
        if num_steps is not None:
            settings.append(f"train.stop_step={num_steps}")
        command = [sys.executable, "-m", "zoo", "train", "-c", config, "--out", str(run), "-o", *settings]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads((run / "summary.json").read_text())["weights_sha256"]


def main() -> None:
    shipped = sorted(path.relative_to(CONFIGS).with_suffix("").as_posix() for path in CONFIGS.rglob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=shipped)
    parser.add_argument("--steps", type=int, help="Stop each demo after this step.")
    arguments = parser.parse_args()
    for config in arguments.configs:
        print(config, checksum(config, arguments.steps), flush=True)


if __name__ == "__main__":
    main()
