"""Class folders: FOLDER/<class>/<image>."""

from pathlib import Path

from readers.classification.listing import Listing
from readers.errors import DataError
from readers.files import canonical, list_folder, walk
from readers.images.decode import has_image_suffix

EXPECTED = "expected DIR/train/<class>/<image> beside DIR/val, or DIR/<class>/<image>, or DIR/train.txt"


def list_class_folders(folder: Path, recursive: bool) -> Listing:
    class_folders, loose = list_folder(folder)
    loose = [name for name in loose if has_image_suffix(name)]
    if not class_folders:
        found = f"{len(loose)} images but no class folders (a flat folder)" if loose else "no class folders"
        raise DataError(f"{folder}: holds {found}; {EXPECTED}.")
    listing = Listing(folder, folder, list(dict.fromkeys(map(canonical, class_folders))))
    for name in loose:
        listing.findings.skip("image outside the class folders", str(folder / name))
    for class_folder in class_folders:
        label = canonical(class_folder)
        for inner in walk(folder / class_folder):
            name = f"{class_folder}/{inner}"
            if not recursive and "/" in inner:
                if has_image_suffix(name):
                    raise DataError(
                        f"{folder / class_folder}: images are nested a level too deep, such as {name}; {EXPECTED}. "
                        "Point --data further down, or set data.recursive=true if they all are one class."
                    )
                listing.findings.skip("not an image", str(folder / name), sample=False)
            else:
                listing.add(name, label)
    return listing
