"""Telling a weights file's format by its content, and reading it under a size limit."""

import pickle
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, deserialize

from readers.errors import DataError, some
from readers.files import damage_as, open_binary
from readers.pickles import ArrayUnpickler, Ignored
from readers.settings import MAX_FILE_BYTES
from readers.text.decoding import impostor
from readers.text.json_files import parse_json
from readers.weights import paddle_format, torch_format
from readers.weights.nesting import choose_tensors
from readers.weights.tensors import BFLOAT16, widen_bfloat16

SUFFIXES = (".safetensors", ".pdparams", ".pdema", ".pth", ".pt", ".bin", ".ckpt", ".tar", ".tar.gz", ".tgz")
INDEX = ".index.json"  # ends the name of the file that lists shards
_MAX_PICKLE_BYTES = 1 << 28  # of the part of PyTorch's archive that holds no values
_SHARD = re.compile(r"(.+)-[0-9]{5}-of-[0-9]{5}(\.\w+)")
_TYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": BFLOAT16,
    "I64": "<i8",
    "I32": "<i4",
    "U8": "u1",
    "BOOL": "?",
}
_REMEDY = "In the program that wrote the file, save only the model's state_dict(), or save it as safetensors"
# What training scripts keep beside the weights.
_HARMLESS = (
    *("argparse.Namespace", "types.SimpleNamespace", "pathlib.PosixPath", "pathlib.WindowsPath", "collections.Counter"),
    *(f"{module}.{name}" for module in ("builtins", "__builtin__") for name in ("set", "frozenset", "dict", "list")),
)
_STAND_INS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_HARMLESS, Ignored),
    **paddle_format.STAND_INS,
    "collections.defaultdict": lambda *factory: {},
}
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, EOFError, OSError, OverflowError, RuntimeError, MemoryError),
    *(pickle.UnpicklingError, zipfile.BadZipFile, tarfile.TarError, zlib.error, struct.error, SafetensorError),
)


@dataclass(frozen=True)
class WeightFile:
    arrays: dict[str, np.ndarray]  # bfloat16 is widened to float32
    saved_by: str | None = None  # "pt" or "pd", or whatever a safetensors file gives as its `format`
    note: str | None = None  # what was worked out


def read_weights(path: Path, key: str | None = None, max_bytes: int = MAX_FILE_BYTES) -> WeightFile:
    """Of a file, or of all the shards that it lists or is one of.

    `key` chooses among the sets of weights in a training checkpoint. Only safetensors may exceed `max_bytes`.
    """
    if (shard := _SHARD.fullmatch(path.name)) and (index := path.with_name(shard[1] + shard[2] + INDEX)).is_file():
        path = index
    if not path.name.endswith(INDEX):
        return _read_file(path, key, max_bytes)
    missing = [name for name in shard_names(path) if not path.with_name(name).is_file()]
    if missing:
        raise DataError(f"{path}: lists {some(missing, 3)}, which its folder lacks; download all the shards.")
    shards = [_read_file(path.with_name(name), key, max_bytes) for name in shard_names(path)]
    return replace(shards[0], arrays={name: array for shard in shards for name, array in shard.arrays.items()})


def shard_names(index: Path) -> list[str]:
    content = parse_json(index.read_text("utf-8-sig", "replace"), index)
    places = content.get("weight_map") if isinstance(content, dict) else None
    names = list(places.values()) if isinstance(places, dict) else []
    if not names or not all(isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name) for name in names):
        raise DataError(f"{index}: its `weight_map` must name a file in the same folder for each tensor; correct it.")
    return sorted(set(names))


def _read_file(path: Path, key: str | None, max_bytes: int) -> WeightFile:
    if path.suffix in (".pdmodel", ".pdiparams", ".onnx"):
        raise DataError(
            f"{path} is an inference export, whose tensors have no names; give the weights file that it was exported "
            "from."
        )

    def damaged(error: Exception) -> DataError:
        cause = str(error) or type(error).__name__
        return DataError(f"{path} is truncated or damaged ({cause}); delete it, and download or save it again.")

    with open_binary(path) as file, damage_as(damaged, _DAMAGE):
        return _Reader(str(path), key, max_bytes).read(file, path.stat().st_size)


@dataclass(frozen=True)
class _Reader:
    source: str
    key: str | None
    max_bytes: int
    is_in_archive: bool = False

    def read(self, file: IO[bytes], num_bytes: int) -> WeightFile:
        head = file.read(512)
        file.seek(0)
        if head[8:9] == b"{" and head[4:8] == bytes(4):
            return self._safetensors(file.read())
        if head.startswith(b"PK\x03\x04"):
            return self._torch_archive(file)
        if head.startswith(paddle_format.NAMELESS_START):
            return WeightFile(paddle_format.read_nameless(file, num_bytes), "pd")
        if head.startswith(b"\x80"):
            return self._pickle(file, num_bytes)
        if (head.startswith(b"\x1f\x8b") or head[257:262] == b"ustar") and not self.is_in_archive:
            return self._tar(file)
        raise self._no_weights(impostor(head) or ("not a weights file" if head else "empty"))

    def _no_weights(self, what: str) -> DataError:
        return DataError(f"{self.source} is {what}; give a .safetensors, .pdparams or .pth file, or a run.")

    def _check_size(self, num_bytes: int, limit: int | None = None) -> None:
        if num_bytes > (limit or self.max_bytes):
            raise DataError(
                f"{self.source}: needs {num_bytes:,} bytes, but the limit for a pickle or an archive is "
                f"{limit or self.max_bytes:,}; give the weights as a safetensors file, which has no size limit."
            )

    def _safetensors(self, content: bytes) -> WeightFile:
        if self.key is not None:
            raise DataError(f"{self.source}: holds only one state dict, so remove #{self.key}.")
        arrays = {}
        for name, entry in deserialize(content):
            if entry["dtype"] not in _TYPES:
                raise DataError(f"{self.source}: {name} is {entry['dtype']}; use unquantised weights.")
            arrays[name] = widen_bfloat16(np.frombuffer(entry["data"], _TYPES[entry["dtype"]])).reshape(entry["shape"])
        header = parse_json(content[8 : 8 + int.from_bytes(content[:8], "little")].decode(), Path(self.source))
        return WeightFile(arrays, (header.get("__metadata__") or {}).get("format"))

    def _torch_archive(self, file: IO[bytes]) -> WeightFile:
        with zipfile.ZipFile(file) as archive:
            if (listing := torch_format.pickle_in(archive)) is None:
                raise self._no_weights("a zip archive that PyTorch did not write")
            self._check_size(listing.file_size, _MAX_PICKLE_BYTES)
            return self._chosen(torch_format.load_zip(archive, self.source, _REMEDY, _STAND_INS), "pt")

    def _pickle(self, file: IO[bytes], num_bytes: int) -> WeightFile:
        self._check_size(num_bytes)
        loaded = ArrayUnpickler(file, self.source, _REMEDY, _STAND_INS).load()
        if isinstance(loaded, int) and loaded == torch_format.LEGACY_MAGIC:
            return self._chosen(torch_format.load_legacy(file, self.source, _REMEDY, _STAND_INS), "pt")
        return self._chosen(loaded, "pd" if re.search(r"\.pd(params|ema)$", self.source) else None)

    def _chosen(self, loaded: Any, saved_by: str | None) -> WeightFile:
        tensors, note = choose_tensors(loaded, self.source, self.key)
        # A small file can ask for any amount: its storages may be compressed, and many tensors may view one.
        storages = {id(x.storage): x.storage for x in tensors.values() if isinstance(x, torch_format.TorchTensor)}
        self._check_size(sum(storage.size * storage.dtype.itemsize for storage in storages.values()))
        self._check_size(np.float32().itemsize * sum(tensor.size for tensor in tensors.values()))
        return WeightFile({name: tensor.to_numpy() for name, tensor in tensors.items()}, saved_by, note)

    def _tar(self, file: IO[bytes]) -> WeightFile:
        """PaddleSeg publishes its backbones so. Nothing is unpacked onto the disk."""
        with tarfile.open(fileobj=file) as archive:
            files = []
            for member in archive:
                self._check_size(member.offset_data + member.size)
                if member.isfile() and not Path(member.name).name.startswith("."):
                    files.append(member)
            names = [member.name for member in files]
            if {"pickle", "storages"} <= set(names):
                raise DataError(
                    f"{self.source}: is in PyTorch's tar format of 2016, which is not supported; load it in PyTorch, "
                    "and save it again."
                )
            members = [member for member in files if member.name.endswith(SUFFIXES)]
            if len(members) != 1:
                raise DataError(
                    f"{self.source}: this archive holds {some(names, 3) or 'nothing'}, of which {len(members)} are "
                    "weights files; unpack it, and give one .safetensors, .pdparams or .pth file."
                )
            inner = archive.extractfile(members[0])
            assert inner is not None
            reader = replace(self, source=f"{self.source}/{members[0].name}", is_in_archive=True)
            return reader.read(inner, members[0].size)
