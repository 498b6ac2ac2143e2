"""Signs that two series have been spliced under one symbol, or one split between two."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ipca_stream.errors import InputError
from ipca_stream.files.decoder import Decoder
from ipca_stream.files.table import listed, quoted
from ipca_stream.market.ticks import EARLIEST, Kind, Ticks


def lookalikes(symbols: Iterable[str]) -> list[str]:
    """A note, if some differ only in case, width or padding. They stay apart: BCpC is not BCPC."""
    alike = defaultdict(list)
    for symbol in sorted(symbols):
        alike[unicodedata.normalize("NFKC", symbol).strip().casefold()].append(symbol)
    groups = [
        " and ".join(map(quoted, group)) for name, group in alike.items() if name and group[1:]
    ]
    return [f"These look alike, but count as different symbols: {listed(groups, 3)}."][
        : len(groups)
    ]


class Mixups:
    """Checks the symbols that were guessed from file names."""

    def __init__(self) -> None:
        self._spans: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)

    def look_at(self, decoder: Decoder, ticks: Ticks) -> None:
        """Refuses a file without a symbol column that holds more than one series."""
        if not decoder.layout.guessed:
            return
        sound = (ticks.ts >= EARLIEST) & np.isfinite(ticks.value)
        if not sound.any():
            return
        table, ts = decoder.table, ticks.ts[sound]
        spans = self._spans[ticks.names[0]]
        first, last = spans.get(table.name, (int(ts[0]), int(ts[0])))
        spans[table.name] = min(first, int(ts.min())), max(last, int(ts.max()))

        order = np.argsort(ts[:100_000], kind="stable")
        values, together = ticks.value[sound][order], np.diff(ts[order]) == 0
        apart = np.abs(np.diff(values)) > 0.02 * values[1:] if ticks.kind is Kind.PRICE else True
        if np.count_nonzero(together & apart) > len(order) / 4:
            raise InputError(
                f"{table.name}: it seems to hold several symbols, but there is no symbol column "
                f"among {listed([column.name for column in table.columns], 12)}; name it with "
                "--columns symbol=NAME, or use the file's name with symbol=@file"
            )

    def compare_files(self) -> None:
        """Refuses two files that cover the same time under the same guessed symbol."""
        for symbol, spans in self._spans.items():
            for one, other in pairwise(sorted(spans, key=spans.__getitem__)):
                (start, end), (other_start, other_end) = spans[one], spans[other]
                shorter = min(end - start, other_end - other_start)
                if min(end, other_end) - other_start > shorter / 2:
                    raise InputError(
                        f"{one} and {other} cover the same time, and both seem to be "
                        f"{quoted(symbol)}; name symbols after whole file names with "
                        "--columns symbol=@file, or after their folders with symbol=@folder"
                    )
