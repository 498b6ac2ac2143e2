"""Saved states in files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ipca_stream.core.errors import IpcaError, StateError


@contextmanager
def state_file(path: Path) -> Iterator[bytes]:
    """Gives the file's bytes, and puts its name on any complaint about them."""
    try:
        yield path.read_bytes()
    except OSError as error:
        raise StateError(f"{path}: cannot be read: {error.strerror}") from None
    except StateError as error:
        raise StateError(f"{path}: {error}") from None


def write_draft(draft: Path, content: bytes) -> None:
    """Fills the path that `atomic_path` gave."""
    try:
        draft.write_bytes(content)
    except OSError as error:
        raise IpcaError(f"{draft.parent}: cannot write there: {error.strerror}") from None
