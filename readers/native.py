"""Finding a compiled library."""

import os
from pathlib import Path

from readers.cache import cache_folder
from readers.compiling import NativeLibrary


def library_path(library: NativeLibrary) -> Path:
    """If the source has changed since it was installed, as in a clone, it is compiled now. Raises `BuildError`."""
    folder = library.source.parent
    is_beside_source = (folder / library.file_name).exists() or os.access(folder, os.W_OK)
    return library.build(folder if is_beside_source else cache_folder() / "native")
