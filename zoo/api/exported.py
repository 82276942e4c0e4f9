"""An export, from Python."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from zoo.api.run import Run
from zoo.errors import ExportError
from zoo.experiment import Experiment
from zoo.exporting.manifest import Export, export_folder
from zoo.runtime import devices

if TYPE_CHECKING:
    from zoo.inference import Loaded


class ExportedRun(Run):
    """Predicts and evaluates like the run that it came from, without that run or the model's code."""

    @cached_property
    def _export(self) -> Export:
        if self._which is not None:
            self._lacks("other checkpoints")
        self.path = export_folder(self._given) or self._given
        return Export.open(self.path)

    @cached_property
    def config(self) -> Experiment:
        return self._stored_config(self._export.manifest.config, self.path)

    def _load(self) -> Loaded:
        devices.start(self.config.device, self.config.cpu)
        from zoo.exporting.loaded import load

        return load(self._export, self.config, self._console)

    @property
    def summary(self) -> dict[str, Any]:
        """What `export --json` printed."""
        return self._export.to_json()

    @property
    def history(self) -> NoReturn:
        self._lacks("history")

    @property
    def model(self) -> NoReturn:
        self._lacks("layers")

    def export(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self._lacks("layers to export again")

    def _lacks(self, what: str) -> NoReturn:
        raise ExportError(f"{self._given} is an export, which holds no {what}; use the run that it came from.")
