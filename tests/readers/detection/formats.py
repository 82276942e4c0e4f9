"""Writing objects as Pascal VOC XML and as YOLO text, and what reading them gives."""

import zlib
from pathlib import Path

import pytest

from readers.detection import DetectionDataConfig, Needs, read_split
from readers.errors import DataError
from tests.readers.detection.files import HEIGHT, WIDTH, read, truths
from tests.support import write_image

BOXES = Needs(masks=False)
PETS = (("cat", (4, 6, 14, 18)), ("dog", (30, 20, 50, 36)))  # on the pixels' edges


def put(name, content):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def photo(name, size=(HEIGHT, WIDTH)):
    write_image(Path("data", name), zlib.crc32(name.encode()), size=size)


def bndbox(corners):
    tags = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    )
    return f"<bndbox>{tags}</bndbox>"


def voc(objects=PETS, size=(HEIGHT, WIDTH), head="", origin=1):
    """An object is its name, its box, and perhaps more XML."""
    parts = [
        f"<object>{''.join(more)}<name>{name}</name>{bndbox((left + origin, top + origin, right, bottom))}</object>"
        for name, (left, top, right, bottom), *more in objects
    ]
    sides = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    return f"<annotation>{head}{sides}{''.join(parts)}</annotation>"


def yolo(objects=PETS, size=(HEIGHT, WIDTH), names=("cat", "dog"), more=""):
    height, width = size
    return "".join(
        f"{names.index(name)} {(left + right) / 2 / width} {(top + bottom) / 2 / height} "
        f"{(right - left) / width} {(bottom - top) / height}{more}\n"
        for name, (left, top, right, bottom) in objects
    )


def read_boxes(path="data", **settings):
    return read(path, BOXES, **settings)


def scored(split, path="data", needs=BOXES, known=None, **settings):
    return read_split(Path(path), split, known, DetectionDataConfig(workers=0, cache=False, **settings), needs)


def refusal(path="data", needs=BOXES, **settings):
    with pytest.raises(DataError) as raised:
        read(path, needs, **settings)
    return str(raised.value)


def objects(data, split="train"):
    """Of each image, as `PETS`."""
    classes = data.description.classes
    return [
        tuple((classes[label], tuple(box)) for label, box in zip(own.labels, own.boxes.round(6).tolist(), strict=True))
        for own in truths(data, split)
    ]


def ids(data):
    return {split: [truth.image_id for truth in truths(data, split)] for split in data.splits}


def said(data):
    return "\n".join(data.lines())
