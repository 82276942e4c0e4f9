"""The size of the source by package, as a Markdown table: python benchmarks/source_size.py

Code is the lines that are not blank, a comment or a docstring.
"""

import ast
import io
import tokenize
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PRODUCT = ("readers", "zoo")
OTHERS = ("tests", "benchmarks", "examples", "tools")
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


class Size(NamedTuple):
    lines: int
    code: int
    longest_function: int


def measure(source: str) -> Size:
    tokens = (token for token in tokenize.generate_tokens(io.StringIO(source).readline) if token.type not in _LAYOUT)
    code = {line for token in tokens for line in range(token.start[0], token.end[0] + 1)}
    longest = 0
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            code.difference_update(range(node.lineno, node.end_lineno + 1))
        elif isinstance(node, ast.FunctionDef):
            longest = max(longest, node.end_lineno - node.lineno + 1)
    return Size(len(source.splitlines()), len(code), longest)


def packages(root: Path) -> dict[str, list[Size]]:
    """The product by its sub-packages, and each other folder whole."""
    found = defaultdict(list)
    for top in (*PRODUCT, *OTHERS):
        for path in sorted((root / top).rglob("*.py"), key=lambda path: path.parent):
            folders = path.parent.relative_to(root).parts
            found["/".join(folders[: 2 if top in PRODUCT else 1])].append(measure(path.read_text(encoding="utf-8")))
    return found


def row(name: str, sizes: list[Size]) -> str:
    lines, code, functions = zip(*sizes, strict=True)
    return f"| {name} | {len(sizes)} | {sum(lines):,} | {sum(code):,} | {max(lines)} | {max(functions)} |"


def table(root: Path = ROOT) -> str:
    found = packages(root)
    product = {name: sizes for name, sizes in found.items() if name not in OTHERS}
    rows = ["| Package | Files | Lines | Code | Longest file | Longest function |", "|---|--:|--:|--:|--:|--:|"]
    rows += [row(f"`{name}`", sizes) for name, sizes in product.items()]
    rows.append(row("**The product**", [size for sizes in product.values() for size in sizes]))
    return "\n".join(rows + [row(f"`{name}`", found[name]) for name in OTHERS if name in found])


if __name__ == "__main__":
    print(table())
