"""Writes every generated part of the manual and the READMEs. A test fails if one is out of date.

A generated block lies between `<!-- NAME -->` and `<!-- end -->`. The rest of its page is written by hand.
"""

import re
import runpy
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"^<!-- (\w+: \w+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def _script(name: str) -> dict[str, Any]:
    return runpy.run_path(str(DOCS / f"make_{name}.py"))


def generated() -> dict[Path, str]:
    """The text that each generated page, and each page with a generated block, should have."""
    pages = {
        DOCS / "reference" / name: text
        for script in ("settings", "commands", "reference")
        for name, text in _script(script)["pages"]().items()
    }
    blocks = _script("results")["blocks"]() | _script("benchmarks")["blocks"]()
    unused = set(blocks)
    for path in [*DOCS.parent.glob("README*.md"), *DOCS.rglob("*.md")]:
        text = path.read_text(encoding="utf-8")
        if names := _BLOCK.findall(text):
            unused -= set(names)
            pages[path] = _BLOCK.sub(lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n<!-- end -->", text)
    if unused:
        raise LookupError(f"No page has a place for the blocks {sorted(unused)}.")
    return pages


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
