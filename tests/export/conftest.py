"""Each stored run is exported once, and traced once for both formats, unless ONNX has a form of its own."""

import copy
import functools
import shutil

import pytest

import zoo
from tests.export.support import DATA, SHORTER, STORED, converting_here


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the folder of a task's export, made from a run and data that are gone, and then moved. Never change it."""
    from zoo.exporting import write

    traced, capture = {}, write.capture

    def capture_once(task, model, folder, form):
        key = (task.config.task, form == "onnx" and any(one.onnx_by_row for one in task.architecture.graphs().values()))
        if key not in traced:
            kept = tmp_path_factory.mktemp("traced")
            traced[key] = kept, capture(task, model, kept, form)
        kept, signatures = traced[key]
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        return copy.deepcopy(signatures)

    @functools.cache
    def export(task, form):
        home = tmp_path_factory.mktemp("export")
        shutil.copytree(STORED / task, home / "gone" / "run")
        data = shutil.copytree(DATA[task], home / "gone" / "data") if task in DATA else None
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(write, "capture", capture_once)
            if form == "onnx":
                converting_here(patch)
            zoo.export(home / "gone" / "run", home / "gone" / "out", form, SHORTER.get(task), data=data, quiet=True)
        moved = (home / "gone" / "out").rename(home / "搬 家.v2")
        shutil.rmtree(home / "gone")
        return moved

    return lambda task, form="paddle": export(task, form)
