"""The colours that pictures and charts share, besides those of `zoo.exhibits`."""

import colorsys

from zoo.exhibits import Color

ORANGE = (224, 123, 26)
RED = (208, 59, 59)
TINT = 0.45  # the opacity of a mask over its image
_GOLDEN = 0.618034  # steps of this size round the colour wheel stay far apart
_SILVER = 0.414214  # likewise, and out of step with those


def _from_hsv(hue: float, saturation: float, value: float) -> Color:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue


def class_color(label: int) -> Color:
    return _from_hsv(label * _GOLDEN, 0.65, 1.0)


def class_shade(label: int, number: int) -> Color:
    """For the n-th object of a class: the class's hue, so that a legend still fits. The first has its very colour."""
    return _from_hsv(label * _GOLDEN, 0.3 + 0.7 * ((0.5 + number * _GOLDEN) % 1), 1 - 0.35 * (number * _SILVER % 1))


def instance_color(number: int) -> Color:
    """For the n-th mask of a picture, whatever its class."""
    return _from_hsv(number * _GOLDEN, 0.9, 1 - 0.35 * (number * _SILVER % 1))


def ink_on(color: Color) -> Color:
    """Black or white, whichever can be read on it."""
    red, green, blue = color
    return (0, 0, 0) if 0.299 * red + 0.587 * green + 0.114 * blue > 120 else (255, 255, 255)


def to_hex(color: Color) -> str:
    """As CSS and Matplotlib take it."""
    return "#{:02x}{:02x}{:02x}".format(*color)
