"""Predictions to look at, as HTML."""

import re
from collections.abc import Sequence

from markupsafe import Markup

from zoo.exhibits import LABEL_SIZE, Picture
from zoo.reporting.evaluation import Shown
from zoo.reporting.markup import facts, legend, rgb, shortened, tag

_MAX_NOTE, _MAX_NAME, _MAX_LEGEND = 1000, 80, 24
_SMALL, _HALF = 300, 720  # the widths of pictures up to which four, and two, cards share a row


def tail(name: str, length: int = _MAX_NAME) -> str:
    """The end of a path, which is what tells samples apart."""
    name = re.sub(r"^.*[/\\](?=[^/\\]*[/\\])", "", name[-_MAX_NOTE:])
    return name if len(name) <= length else f"…{name[1 - length :]}"


def _picture(title: str, picture: Picture) -> Markup:
    size, parts = {"width": picture.width, "height": picture.height}, []
    if picture.photo:
        parts.append(tag("image", href=f"data:image/jpeg;base64,{picture.photo}", preserveAspectRatio="none", **size))
    for shape in picture.shapes:
        points, color = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points), rgb(shape.color)
        parts.append(tag("polyline", points=points, stroke=color, fill=color, fill_opacity=f"{shape.fill:.2f}"))
    for label in picture.labels:
        place = {"x": f"{label.x:.1f}", "y": f"{label.y + LABEL_SIZE / 3:.1f}", "text_anchor": label.anchor}
        parts.append(tag("text", shortened(label.text, _MAX_NAME), **place))
    box = f"0 0 {picture.width} {picture.height}"
    drawing = tag("svg", parts, viewBox=box, font_size=LABEL_SIZE, role="img", aria_label=title or "The sample")
    return tag("div", tag("small", title) if title else None, drawing, style=f"flex:0 1 {picture.width * 1.2:.0f}px")


def _card(shown: Shown) -> Markup:
    exhibit = shown.exhibit
    return tag(
        "figure",
        tag("figcaption", tail(shown.name), title=shortened(shown.name, _MAX_NOTE)),
        tag("div", (_picture(*entry) for entry in exhibit.pictures.items()), class_="pictures"),
        legend(list(exhibit.legend.items())[:_MAX_LEGEND]) if exhibit.legend else None,
        facts((name, shortened(text, _MAX_NOTE)) for name, text in exhibit.notes.items()),
        class_="card",
    )


def cards(shown: Sequence[Shown]) -> Markup:
    width = max(sum(picture.width for picture in one.exhibit.pictures.values()) for one in shown)
    kind = "four" if 0 < width <= _SMALL else "two" if width <= _HALF else "one"
    return tag("div", map(_card, shown), class_=f"cards {kind}")
