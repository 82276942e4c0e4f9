import re
import runpy
from graphlib import TopologicalSorter
from itertools import accumulate

import grimp

from tests.support import ROOT
from zoo.families import TASKS

MODELS = r"vgg|resne(?:x?t)|xception|deeplab|r[-_]?cnn|c[-_]?tcn|lstm|transformer"
# Paddle's layer and its fused operator, which any model may use and `benchmark` times, share a name with one of ours.
PADDLES_LSTM = re.compile(r'nn\.LSTM|_rounded_lstm|(?:an|fused) LSTM|_?lstm_weights|"lstm"(?=:)')


def named_models(source):
    source = PADDLES_LSTM.sub("", source)
    tasks = re.findall(rf"""["']({"|".join(TASKS)})["']""", source)
    return tasks + re.findall(rf"(?i)(?<![a-z])(?:{MODELS})|zoo\.(?:cv|nlp|series|video)\b", source)


def test_the_engine_names_no_model_and_no_task():
    assert len(named_models('if task == "detection" or isinstance(model, VGG): import zoo.cv')) == 3
    folders = (
        "engine",
        "distributed",
        "training",
        "runs",
        "runtime",
        "memory",
        "reporting",
        "exporting",
        "benchmarking",
    )
    files = [path for folder in folders for path in (ROOT / "zoo" / folder).rglob("*.py")]
    files += [
        ROOT / "zoo" / f"{name}.py" for name in ("task", "architecture", "presenter", "experiment", "inference", "data")
    ]
    found = {str(path): named_models(path.read_text(encoding="utf-8")) for path in files}
    assert {path: names for path, names in found.items() if names} == {}


def test_the_size_of_the_source_leaves_out_comments_and_docstrings(tmp_path):
    (tmp_path / "zoo/a/b").mkdir(parents=True)
    (tmp_path / "zoo/a/b/c.py").write_text('"""One.\n\nTwo."""\n# why\n\ndef f():\n    return """a\n# b"""  # c\n')
    table = runpy.run_path(ROOT / "benchmarks" / "source_size.py")["table"](tmp_path)
    assert "| `zoo/a` | 1 | 8 | 3 | 8 | 3 |" in table


def test_no_file_or_folder_is_in_a_cycle_of_imports():
    """Imports inside functions, and those only for types, count too."""
    graph = grimp.build_graph("zoo", "readers", cache_dir=None)
    files, siblings = TopologicalSorter(), TopologicalSorter()
    for importer in graph.modules:
        for imported in graph.find_modules_directly_imported_by(importer):
            files.add(importer, imported)
            # Where the two paths part, one folder or file depends on its sibling.
            paths = zip(*(accumulate(name.split("."), "{}.{}".format) for name in (importer, imported)), strict=False)
            if parting := next(((ours, theirs) for ours, theirs in paths if ours != theirs), None):
                siblings.add(*parting)
    assert "zoo.engine.step" in list(files.static_order())  # it raises CycleError, which names the cycle
    order = list(siblings.static_order())
    assert order.index("zoo.engine") < order.index("zoo.training")


def test_the_engine_stays_small():
    assert len(list((ROOT / "zoo" / "engine").rglob("*.py"))) <= 15
