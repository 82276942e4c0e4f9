"""A run's curves: metrics.jsonl, and the same numbers for VisualDL."""

import json
from pathlib import Path
from typing import Any

from zoo.errors import CheckpointError
from zoo.runs.run_folder import RunFolder
from zoo.runs.storage import to_json, write_atomically, writing

FILE_NAME = "metrics.jsonl"
VAL_LOSS = "val_loss"  # the score `loss` in an evaluation's line, since programs know training's lines by `loss`
Record = dict[str, Any]


def read_history(run: Path, name: str = FILE_NAME) -> list[Record]:
    """A last line without its newline was torn by a kill, and is left out."""
    path = run / name
    if not path.exists():
        return []
    records = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        try:
            if line.strip():
                records.append(json.loads(line))
        except ValueError as error:
            raise CheckpointError(f"{path}, line {number}: not JSON ({error}); delete that line.") from None
    return records


class History:
    """Starts from what was logged up to a checkpoint, so that no step appears twice. Use it in a `with`."""

    def __init__(self, run: RunFolder, step: int, evaluated_step: int | None, visualdl: bool) -> None:
        self._run = run
        kept = [r for r in read_history(Path(run)) if r["step"] <= ((evaluated_step or 0) if "split" in r else step)]
        write_atomically(self._path, b"".join(to_json(record, None) for record in kept))
        self.curves = None
        if visualdl:
            from visualdl import LogWriter

            for earlier in Path(run, "visualdl").glob("vdlrecords.*"):
                earlier.unlink()
            self.curves = LogWriter(str(run.lasting_path / "visualdl"), max_queue=10, flush_secs=10)
            for record in kept:
                self._draw(record)

    @property
    def _path(self) -> Path:
        return Path(self._run, FILE_NAME)

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.curves is not None:
            self.curves.close()

    def add(self, record: Record) -> None:
        with writing(self._path), self._path.open("ab") as file:
            file.write(to_json(record, None))
        self._draw(record)

    def _draw(self, record: Record) -> None:
        for name, value in record.items():
            if self.curves is not None and name not in ("step", "epoch") and isinstance(value, int | float):
                tag = f"{record.get('split', 'train')}/{name}".replace("%", " percent")  # VisualDL bans the sign
                self.curves.add_scalar(tag, float(value), record["step"])
