"""Reading text in blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ipca_stream.core.arrays import Codes
from ipca_stream.core.compiled import kernel
from ipca_stream.core.errors import InputError
from ipca_stream.files.formats.streams import File, open_bytes
from ipca_stream.files.table import WHOLE, NotInPartsError, Part

BLOCK = 8 << 20  # bytes
LONGEST_LINE = 256 << 20
_LONGEST_QUOTE = 1000  # lines; past that, the quote was a stray one


class Block(NamedTuple):
    text: bytes  # UTF-8; each line ends in a line feed, perhaps after a carriage return
    lines: range  # their numbers, counted from the start of the part
    done: float  # the share of the file that has been read
    has_loose_quotes: bool  # some come after a space


class Census(NamedTuple):
    lines: int
    quotes: int
    loose_quotes: int
    lone_returns: int
    high_bytes: int


class Text:
    def __init__(self, file: File, encoding: str) -> None:
        self.file, self._encoding = file, encoding
        self._is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        with open_bytes(self.file) as (text, raw):
            try:
                if not self._is_utf8:
                    source = pa.PythonFile(text, "r")
                    text = io.BufferedReader(
                        pa.transcoding_input_stream(source, self._encoding, "utf-8")
                    )
                yield text, raw
            except UnicodeError:
                raise self._not_text() from None

    def _not_text(self) -> InputError:
        return InputError(
            f"{self.file}: this is not {self._encoding} text; "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16"
        )

    def _line(self, text: IO[Any]) -> Any:
        line = text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise InputError(
                f"{self.file}: a line is over 256 MiB long; save it as one tick a line"
            )
        return line

    def head(self, lines: int) -> list[str]:
        with self._open() as (source, _):
            text = io.TextIOWrapper(source, "utf-8-sig")
            head = [line for _ in range(lines) if (line := self._line(text))]
        if head and head[0].count("\0") > 1:
            raise self._not_text()
        return head

    def blocks(
        self, part: Part = WHOLE, skip: int = 0, quoted: bool = False, scale: int = 1
    ) -> Iterator[Block]:
        """A part has the lines that start in its share of the bytes. The first `skip`s some.

        If fields may be `quoted`, blocks end outside them.
        """
        start, end = (self.file.size * (part.number + x) // part.of for x in (0, 1))
        if part.of > 1 and not self._is_utf8:
            raise NotInPartsError(f"{self.file}: it is not UTF-8")
        with self._open() as (text, raw):
            if part.number:
                text.seek(start - 1)
                self._line(text)
            line, skip = 1, 0 if part.number else skip
            while block := self._next(text, BLOCK * scale, end if part.of > 1 else None):
                block = block.removeprefix(codecs.BOM_UTF8) if line == 1 else block
                found = census_of(block)
                if found.lone_returns:
                    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                if skipped := min(skip, block.count(b"\n") if skip else 0):
                    block, skip, line = (
                        block.split(b"\n", skipped)[-1],
                        skip - skipped,
                        line + skipped,
                    )
                found = census_of(block) if found.lone_returns or skipped else found
                if quoted and found.quotes % 2:
                    if part.of > 1:
                        raise NotInPartsError(f"{self.file}: a field spans several lines")
                    found = census_of(block := block + self._through_quote(text))
                if found.high_bytes:
                    block.decode()  # raises if it is not UTF-8
                lines = range(line, line := line + found.lines)
                if lines:
                    done = min(raw.tell() / max(self.file.size, 1), 1)
                    yield Block(block, lines, done, found.loose_quotes > 0)

    def _next(self, text: IO[bytes], size: int, end: int | None) -> bytes:
        """At least `size` bytes, up to the end of a line."""
        if end is None:
            block: bytes = text.read(size) + self._line(text)
        elif (start := text.tell()) >= end:
            return b""
        else:  # finding its end first saves copying it
            text.seek(min(start + size, end) - 1)
            size = text.tell() - start + len(self._line(text))
            text.seek(start)
            block = text.read(size)
        return block if not block or block.endswith(b"\n") else block + b"\n"

    def _through_quote(self, text: IO[bytes]) -> bytes:
        lines: list[bytes] = []
        while len(lines) < _LONGEST_QUOTE and (line := self._next(text, 0, None)):
            lines.append(line)
            if line.count(b'"') % 2:
                break
        return b"".join(lines)


def census_of(block: bytes) -> Census:
    return Census(*_count(np.frombuffer(block, np.uint8)))


@kernel
def _count(text: Codes) -> tuple[int, int, int, int, int]:
    """One pass, several times as fast as one `bytes.count`, in which other threads may run."""
    lines = quotes = loose = lone = high = 0
    for start in range(0, len(text), 128):
        # Counts that fit in a byte let it take 32 bytes at a step.
        a = b = c = d = e = np.uint8(0)
        here, after = text[start : start + 128], text[start + 1 : start + 129]
        for n in range(len(here)):
            a, b = np.uint8(a + (here[n] == 10)), np.uint8(b + (here[n] == 34))
            e = np.uint8(e | here[n])
        for n in range(len(after)):
            c = np.uint8(c | ((here[n] == 32) & (after[n] == 34)))
            d = np.uint8(d | ((here[n] == 13) & (after[n] != 10)))
        lines, quotes = lines + int(a), quotes + int(b)
        loose, lone, high = loose + int(c), lone + int(d), high + int(e >> 7)
    return lines, quotes, loose, lone, high
