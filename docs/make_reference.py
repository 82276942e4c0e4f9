"""Fills reference/python.md and reference/contracts.md from docstrings. A test checks that they are up to date.

A block between `<!-- reference: module:name ... -->` and `<!-- end -->` is generated. The rest of a page is edited.
"""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

FOLDER = Path(__file__).parent / "reference"
BLOCK = re.compile(r"^(<!-- reference:(.*?)-->\n).*?^<!-- end -->", re.DOTALL | re.MULTILINE)
WIDTH = 120


def code(text: str) -> str:
    """Marked `py`, since the tests run every block that is marked `python`."""
    return f"```py\n{text}\n```"


def signature(function: ast.FunctionDef, name: str) -> str:
    """Without `self`, and with one argument a line if it is long."""
    given = function.args
    positional = zip(given.args, [None] * (len(given.args) - len(given.defaults)) + given.defaults, strict=True)
    words = [argument(one, default) for one, default in positional if one.arg not in ("self", "cls")]
    if given.vararg or given.kwonlyargs:
        words.append(f"*{argument(given.vararg) if given.vararg else ''}")
    words += map(argument, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        words.append(f"**{argument(given.kwarg)}")
    result = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    line = f"{name}({', '.join(words)}){result}"
    return line if len(line) <= WIDTH else "\n".join([f"{name}(", *(f"    {word}," for word in words), f"){result}"])


def argument(one: ast.arg, default: ast.expr | None = None) -> str:
    return ast.unparse(one) + (f" = {ast.unparse(default)}" if default else "")


def method(function: ast.FunctionDef, owner: str) -> str:
    decorators = {ast.unparse(decorator) for decorator in function.decorator_list}
    if function.name == "__init__":
        return signature(function, owner)
    if decorators & {"property", "cached_property"}:
        return f"{owner}.{function.name}: {ast.unparse(function.returns)}"
    return ("@classmethod\n" if "classmethod" in decorators else "") + signature(function, f"{owner}.{function.name}")


def field_table(node: ast.ClassDef) -> str:
    """The annotated attributes, each with the string that follows it."""
    rows = []
    for field, after in pairwise([*node.body, None]):
        if isinstance(field, ast.AnnAssign):
            annotation = re.sub(r"^(?:ClassVar\[(.*)\]|Annotated\[(\w+),.*)$", r"\1\2", ast.unparse(field.annotation))
            doc = " ".join(after.value.value.split()) if isinstance(after, ast.Expr) else ""
            # A pipe in a table's code needs an escape on GitHub, which MkDocs would show.
            annotation = "` or `".join(annotation.split(" | "))
            rows.append(f"| `{field.target.id}` | `{annotation}` | {default_of(field)} | {doc} |")
    return "\n".join(["| Attribute | Type | Default | Meaning |", "|---|---|---|---|", *rows]) if rows else ""


def default_of(field: ast.AnnAssign) -> str:
    """The source text, without the `field(...)` of a data class or the `Field(...)` of pydantic."""
    if field.value is None:
        return ""
    text = ast.unparse(field.value).replace("field(default_factory=dict)", "{}")
    return "`{}`".format(re.sub(r"^Field\(([^,]*),.*", r"\1", text))


def public_methods(node: ast.ClassDef) -> list[ast.FunctionDef]:
    """The required ones first and the provided ones last. A constructor counts if it has a docstring."""
    methods = [member for member in node.body if isinstance(member, ast.FunctionDef)]
    docs = {one.name: ast.get_docstring(one) or "" for one in methods}
    shown = [one for one in methods if not one.name.startswith("_") or (one.name == "__init__" and docs[one.name])]
    return sorted(
        shown, key=lambda one: (not docs[one.name].startswith("Required"), docs[one.name].startswith("Provided"))
    )


def paragraphs(path: str) -> Iterator[str]:
    module, _, name = path.partition(":")
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(pkgutil.resolve_name(path)))).body
    title = f"zoo.{name}" if module == "zoo" else name
    yield f"### {title}"
    if isinstance(node, ast.FunctionDef):
        yield code(signature(node, title))
    yield ast.get_docstring(node) or ""
    if isinstance(node, ast.ClassDef):
        yield field_table(node)
        for member in public_methods(node):
            if member.name != "__init__":
                yield f"#### {name}.{member.name}"
            yield code(method(member, name))
            yield ast.get_docstring(member) or ""


def filled(block: re.Match[str]) -> str:
    text = "\n\n".join(filter(None, (part for path in block[2].split() for part in paragraphs(path))))
    return f"{block[1]}\n{text}\n\n<!-- end -->"


def pages() -> dict[str, str]:
    """By their paths in docs/reference/."""
    names = ("python.md", "contracts.md")
    return {name: BLOCK.sub(filled, (FOLDER / name).read_text(encoding="utf-8")) for name in names}
