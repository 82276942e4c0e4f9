import re
import runpy

import zoo
from tests.support import ROOT, write_class_folders


def test_the_settings_page_is_up_to_date():
    page = runpy.run_path(ROOT / "docs" / "make_settings.py")["page"]()
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == page, "run python docs/make_settings.py"


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_loop_of_your_own_runs(tmp_path):
    write_class_folders(tmp_path / "photos", {"a": 3, "b": 3})
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "training.md").read_text(encoding="utf-8"), re.DOTALL)[
        -1
    ]
    names = {}
    exec(code, names)
    assert names["logits"].shape == [4, 2]
    assert zoo.prepare("cpu", threads=1) == "cpu"
