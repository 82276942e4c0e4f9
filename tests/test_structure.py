import re
import runpy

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
