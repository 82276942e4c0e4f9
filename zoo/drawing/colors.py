"""The colours that pictures and charts share, besides those of `zoo.exhibits`."""

import colorsys

from zoo.exhibits import Color

ORANGE = (224, 123, 26)
RED = (208, 59, 59)
TINT = 0.45  # the opacity of a mask over its image
_GOLDEN = 0.618034  # steps of this size round the colour wheel stay far apart


def class_color(label: int) -> Color:
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.65, 1.0))
    return red, green, blue


def to_hex(color: Color) -> str:
    """As CSS and Matplotlib take it."""
    return "#{:02x}{:02x}{:02x}".format(*color)
