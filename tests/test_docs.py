"""The manual against the product: its links, settings, commands and messages."""

import ast
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

import zoo
from tests.support import ROOT, write_class_folders, write_image
from zoo.config import load_config, shipped_configs

DOCS = ROOT / "docs"
PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("README*.md"), *DOCS.rglob("*.md")]}


def commands(text):
    lines = re.findall(r"^ *((?:zoo|make|pip|python) .*)", "".join(text.split("```")[1::2]), re.MULTILINE)
    return [shlex.split(line.removesuffix("\\"), comments=True) for line in lines]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def generated():
    return runpy.run_path(DOCS / "make_pages.py")["generated"]()


def test_generated_pages_and_tables_are_up_to_date(generated):
    assert {ROOT / "README.md", DOCS / "tasks/detection.md", DOCS / "reference/benchmarks.md"} <= set(generated)
    assert [path.name for path, text in generated.items() if PAGES.get(path) != text] == [], "run docs/make_pages.py"


def test_the_site_builds_with_every_page_and_can_be_searched(tmp_path):
    """The config is strict, so a broken link or anchor, or a page that the navigation lacks, fails the build."""
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "-d", tmp_path / "site"], cwd=ROOT, check=True)
    index = json.loads((tmp_path / "site/search/search_index.json").read_bytes())
    titles = " ".join(section["title"] for section in index["docs"]).lower()
    terms = ("gradient accumulation", "gradient checkpointing", "mixed precision", "early stopping")
    assert [term for term in terms if term not in titles] == []


def test_every_page_begins_with_an_example():
    starts = {path.name: text.splitlines()[:30] for path, text in PAGES.items()}
    assert [name for name, lines in starts.items() if not any(line.startswith("```") for line in lines)] == []


def test_links_lead_to_files_and_headings():
    links = [(page, *link) for page, text in PAGES.items() for link in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", text)]
    assert links
    for page, name, anchor in links:
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), (page.name, name)
        assert not anchor or anchor in anchors(PAGES[target]), (page.name, name, anchor)


def test_settings_that_the_pages_name_exist(generated):
    settings = "".join(text for path, text in generated.items() if "settings" in (path.stem, path.parent.name))
    keys = set(re.findall(r"^\| `([\w.]+)`", settings, re.MULTILINE))
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key})
    named = {(page.name, key) for page, text in PAGES.items() for key in re.findall(rf"`((?:{sections})\.\w+)", text)}
    known = {".".join(key.split(".")[:2]) for key in keys}
    files = (
        ".txt",
        ".json",
        ".safetensors",
        ".py",
        ".en",
        ".de",
        ".src",
        ".tgt",
        ".tsv",
        ".csv",
        ".onnx",
        ".yaml",
        ".split2",
    )
    assert len(named) > 100
    assert {(page, key) for page, key in named if key not in known and not key.endswith(files)} == set()


def test_shipped_configs_take_the_overrides_that_the_pages_give_them():
    found = [words for text in PAGES.values() for words in commands(text) if words[0] == "zoo" and "-o" in words]
    shipped = [(words[words.index("-c") + 1], words) for words in found if "-c" in words]
    shipped = [(name, words) for name, words in shipped if name in shipped_configs()]
    assert shipped
    for name, words in shipped:
        load_config(name, [word for word in words if re.match(r"[\w.-]+=", word)])


def test_the_messages_of_the_errors_page_are_the_products():
    sources = [path for package in ("readers", "zoo") for path in (ROOT / package).rglob("*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_bytes())))
    said = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    cells = re.findall(r"^\| (`.*?) \|", PAGES[DOCS / "reference/errors.md"], re.MULTILINE)
    phrases = [part.strip() for cell in cells for quote in cell.split("`")[1::2] for part in quote.split("...")]
    assert len(phrases) > 50
    assert [phrase for phrase in phrases if phrase not in said] == []


@pytest.mark.parametrize("name", ["README", "docs/getting-started/quickstart", "docs/tasks/porting-features"])
def test_a_chinese_page_has_the_commands_and_links_of_its_original(name):
    english, chinese = PAGES[ROOT / f"{name}.md"], PAGES[ROOT / f"{name}.zh-CN.md"]
    assert commands(chinese) == commands(english)
    links = [set(re.findall(r"\]\(([^)#]+?)(?:\.zh-CN)?\.md", text)) for text in (chinese, english)]
    assert links[0] >= links[1]


def run_snippet(page, position, replaced=("", ""), **names):
    code = re.findall(r"```python\n(.*?)```", PAGES[DOCS / page], re.DOTALL)[position]
    assert replaced[0] in code
    exec(code.replace(*replaced), names)
    return names


def test_the_pages_hold_no_snippet_besides_those_that_are_run():
    """The four for deployment are run in tests/export; the fifth of export.md is one method of a task."""
    counts = {
        path.relative_to(DOCS).as_posix(): text.count("```python")
        for path, text in PAGES.items()
        if "```python" in text
    }
    assert counts == {
        "guides/export.md": 5,
        "guides/fine-tuning.md": 1,
        "guides/speed.md": 1,
        "reference/contracts.md": 1,
        "reference/python.md": 1,
        "tasks/time-series.md": 1,
        "guides/training.md": 3,
        "tasks/translation.md": 1,
        "guides/weights.md": 1,
    }


def test_the_python_calls_run(tmp_path):
    write_class_folders(tmp_path / "photos", {"a": 3, "b": 3})
    write_image("rose.jpg")
    offline = '"train.epochs": 2, "model.pretrained": None, "data.image_size": 32, "data.workers": 0'
    names = run_snippet("guides/training.md", 0, ('"train.epochs": 2', offline))
    assert names["model"].predict("rose.jpg")[0]["label"] in ("a", "b")
    assert (names["run"].path / "report-train.html").is_file()


def test_the_snippets_of_series_and_translation_run():
    windows = np.lib.stride_tricks.sliding_window_view(np.sin(np.arange(80.0)), 9)[..., None]
    assert np.shape(
        run_snippet("tasks/time-series.md", 0, zoo=zoo, X=windows[:, :6], Y=windows[:, 6:])["forecast"]
    ) == (
        10,
        3,
        1,
    )
    shutil.copytree(ROOT / "tests/formats/1/translation", "runs/mine")
    assert run_snippet("tasks/translation.md", 0, zoo=zoo)["run"].config.decode.beam_size == 1


def test_the_loop_of_your_own_runs(tmp_path):
    write_class_folders(tmp_path / "photos", {"a": 3, "b": 3})
    names = run_snippet("guides/training.md", 1)
    assert names["logits"].shape == [4, 2]
    assert zoo.prepare("cpu", threads=1) == "cpu"


def test_the_snippets_of_weights_run(capsys):
    assert run_snippet("guides/weights.md", 0, ('"timm/resnet18.a1_in1k"', "False"))["logits"].shape == [2, 5]
    shutil.copytree(ROOT / "tests/formats/1/classification", "runs/resnet18")
    run_snippet("guides/fine-tuning.md", 0)
    assert "fc.bias" in capsys.readouterr().out


def test_the_model_for_either_layout_runs():
    import paddle

    from zoo import kernels

    model, images = run_snippet("guides/speed.md", 0)["Net"](4), paddle.randn([2, 3, 5, 6])
    with kernels.tuned(model, channels_last=True):
        found = model(images.transpose([0, 2, 3, 1]))
    assert found.allclose(model(images), atol=1e-5)
