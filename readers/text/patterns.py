"""Patterns that several readers of text look for."""

import re

BETWEEN_TEXTS = re.compile(r"\t| \|\|\| ")  # separates the two texts of a pair on one line
SURROGATE = re.compile("[\ud800-\udfff]")  # half of a Unicode character, which UTF-8 cannot hold
