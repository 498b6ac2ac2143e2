"""Writing a file so that readers see the old one or the whole new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ipca_stream.core.errors import IpcaError
from ipca_stream.core.stores import cause_of, is_remote, located, shown


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well."""
    if is_remote(path):
        yield from _uploaded(path)
        return
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise IpcaError(f"{path}: cannot write there, as it is not an ordinary file")
    draft = target.with_name(f".{os.getpid()}.{target.name}")
    with _writing(path):
        draft.touch()
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _uploaded(path: Path) -> Iterator[Path]:
    """An object appears whole once its upload ends."""
    from pyarrow import fs

    store, key = located(path)
    with _writing(path):
        if store.get_file_info(key.partition("/")[0]).type == fs.FileType.NotFound:
            raise OSError("there is no such bucket")
    with TemporaryDirectory() as folder:
        (draft := Path(folder, path.name)).touch()
        yield draft
        with _writing(path):
            fs.copy_files(str(draft), key, destination_filesystem=store)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IpcaError(f"{shown(path)}: cannot write there: {cause_of(error)}") from None


def write_draft(draft: Path, content: bytes) -> None:
    """Fills the path that `atomic_path` gave."""
    with _writing(draft.parent):
        draft.write_bytes(content)


def write_whole(path: Path, content: bytes) -> None:
    with atomic_path(path) as draft, _writing(path):
        draft.write_bytes(content)


def make_folder(path: Path) -> None:
    """Object storage has no folders to make."""
    if not is_remote(path):
        with _writing(path):
            path.mkdir(parents=True, exist_ok=True)
