"""Reading a report back with a parser."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

from PIL import Image


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        path = Path(path)
        self.elements, self.sections, self._section = [], {"": []}, ""
        self.feed((path / "report.html" if path.is_dir() else path).read_text(encoding="utf-8"))

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))
        if name == "section":
            self._section = dict(attributes)["id"]
            self.sections[self._section] = []

    def handle_data(self, text):
        if text.strip() and self.elements and self.elements[-1][0] != "style":
            self.sections[self._section].append(text)

    def text(self, section=None):
        return " ".join(text for name, texts in self.sections.items() if section in (None, name) for text in texts)

    def links(self):
        return [value for _, found in self.elements for key, value in found.items() if key in ("href", "src")]

    def embedded(self, kind):
        return [base64.b64decode(link.partition(",")[2]) for link in self.links() if link.startswith(f"data:{kind}")]

    def images(self):
        return [Image.open(io.BytesIO(content)) for content in self.embedded("image/")]

    def is_inert(self):
        names, keys = {name for name, _ in self.elements}, {key for _, found in self.elements for key in found}
        return (
            not names & {"script", "link", "iframe", "object", "u"}
            and not any(key.startswith("on") for key in keys)
            and all(link.startswith(("data:", "#")) for link in self.links())
        )
