"""Saved states in files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ipca_stream.core.errors import StateError
from ipca_stream.core.stores import cause_of, read_whole, shown


@contextmanager
def state_file(path: Path) -> Iterator[bytes]:
    """Gives the file's bytes, and puts its name on any complaint about them."""
    try:
        yield read_whole(path)
    except OSError as error:
        raise StateError(f"{shown(path)}: cannot be read: {cause_of(error)}") from None
    except StateError as error:
        raise StateError(f"{shown(path)}: {error}") from None
