"""HTML in which all text stays text: only what `tag` has made is taken as markup."""

import re
from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

# Control codes, those that reverse the direction of what follows, and the undecodable bytes of a file's name.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_VOID = {"img", "meta", "br"}


def visible(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _content(child: object) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, Iterable) and not isinstance(child, str):
        return "".join(map(_content, child))
    return "" if child is None else escape(visible(str(child)))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Children may be nested in lists, and None is nothing. `class_` stands for class, and `a_b` for a-b."""
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{_content(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    start = f"<{name}{''.join(pairs)}>"
    return Markup(start if name in _VOID else f"{start}{_content(children)}</{name}>")


def table(head: Sequence[object], rows: Iterable[Sequence[object]], num_text_columns: int = 1) -> Markup:
    """The columns after the first few are numbers."""

    def line(kind: str, cells: Sequence[object]) -> Markup:
        return tag("tr", (tag(kind, c, class_="n" if at >= num_text_columns else None) for at, c in enumerate(cells)))

    body = tag("tbody", (line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", head)), body), class_="scroll")


def facts(entries: Iterable[tuple[str, object]]) -> Markup:
    """Those without a value are left out."""
    return tag("dl", ([tag("dt", name), tag("dd", value)] for name, value in entries if value is not None))


def note(*text: object) -> Markup:
    return tag("p", text, class_="note")


def folded(title: str, *content: object) -> Markup:
    return tag("details", tag("summary", title), content)


def number(value: float) -> str:
    if isinstance(value, int) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1 else f"{value:.4g}"


def score(value: float | None) -> str:
    """With four decimals, as the commands print it, unless that would hide it."""
    if value is None:
        return "unscored"
    return f"{value:,.4f}" if isinstance(value, float) and (not value or 1e-4 <= abs(value) < 1e4) else number(value)


def rgb(color: Sequence[int]) -> str:
    return "rgb({:d},{:d},{:d})".format(*color)


def legend(colors: Iterable[tuple[str, Sequence[int]]]) -> Markup:
    keys = (tag("span", tag("i", style=f"background:{rgb(color)}"), shortened(name, 60)) for name, color in colors)
    return tag("div", keys, class_="legend")
