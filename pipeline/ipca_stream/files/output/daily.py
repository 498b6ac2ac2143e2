"""An output that is one file, or one for each day."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ipca_stream.core.atomic import make_folder
from ipca_stream.core.errors import IpcaError
from ipca_stream.core.stores import exists, shown
from ipca_stream.files.output.writers import format_of, table_writer

EACH_DATE = "{date}"  # in the path of an output that is split by day
Write = Callable[[Any], None]


class OutputFile:
    """One that is not split lands when `stack` closes."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        format_of(path)
        self._path, self.is_split = path, EACH_DATE in str(path)
        self._whole = None if self.is_split else stack.enter_context(table_writer(path))

    @contextmanager
    def day(self, date: str, is_begun: bool = False) -> Iterator[Write]:
        """A day's own file is made if the day has rows, and lands when the block ends."""
        with ExitStack() as stack:
            opened = self._whole

            def write(table: Any) -> None:
                nonlocal opened
                if opened is None and len(table):
                    path = Path(str(self._path).replace(EACH_DATE, date))
                    if is_begun and exists(path):
                        raise IpcaError(
                            f"{shown(path)}: it holds that day's rows from before the loaded "
                            "state; move it, or write elsewhere"
                        )
                    make_folder(path.parent)
                    opened = stack.enter_context(table_writer(path))
                if opened:
                    opened(table)

            yield write
