"""Opening files that may be compressed, or in object storage."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from isal import igzip, isal_zlib

from ipca_stream.core.errors import InputError
from ipca_stream.core.stores import cause_of, is_remote, located
from ipca_stream.files.table import printable

_ARROW_CODECS = {".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}
COMPRESSIONS = (*_ARROW_CODECS, ".gz", ".xz", ".zip")
_FAILURES: tuple[Any, ...] = (
    OSError, EOFError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error,
    isal_zlib.error,
)  # fmt: skip
_REQUEST = 4 << 20  # bytes asked of object storage at a time


@dataclass(frozen=True, slots=True)
class File:
    """A file, or one member of a zip archive."""

    path: Path
    name: str  # as the user gave it
    size: int
    changed: int  # in epoch nanoseconds
    member: str | None = None

    @property
    def inner_path(self) -> Path:
        """The path that it would have if it were unpacked."""
        if self.member is not None:
            return self.path.with_suffix("") / self.member
        return self.path.with_suffix("") if self.is_compressed else self.path

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix.lower() in COMPRESSIONS

    def __str__(self) -> str:
        return self.name + ("" if self.member is None else f"/{printable(self.member)}")


class UnreadableError(InputError):
    """A failure that may not happen a second time."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turns what libraries raise for a missing or damaged file into a message."""
    try:
        yield
    except _FAILURES as error:
        raise UnreadableError(f"{name}: cannot be read: {cause_of(error)}") from None


def open_native(path: Path) -> pa.NativeFile:
    if not is_remote(path):
        return pa.OSFile(bytes(path))
    store, key = located(path)
    return store.open_input_file(key)


def open_raw(path: Path) -> IO[bytes]:
    return io.BufferedReader(open_native(path), _REQUEST) if is_remote(path) else path.open("rb")


@contextmanager
def open_bytes(file: File) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The unpacked bytes, and the file under them, whose position shows progress."""
    with reading(file), ExitStack() as stack:
        raw = stack.enter_context(open_raw(file.path))
        suffix = file.path.suffix.lower()
        unpacked: Any = raw
        if file.member is not None:
            try:
                unpacked = stack.enter_context(zipfile.ZipFile(raw)).open(file.member)
            except RuntimeError as error:  # a password, or a rare method of compression
                raise InputError(f"{file}: {error}; unpack it first") from None
        elif suffix in (".gz", ".xz"):
            unpacked = (igzip if suffix == ".gz" else lzma).open(raw)  # twice as fast as zlib
        elif suffix in _ARROW_CODECS:
            unpacked = io.BufferedReader(pa.CompressedInputStream(raw, _ARROW_CODECS[suffix]))
        yield stack.enter_context(unpacked), raw
