"""From what users name (paths, globs, folders, frames) to tables."""

import glob
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from ipca_stream.core.errors import InputError
from ipca_stream.files.formats.columnar import FrameTable, IpcTable, ParquetTable
from ipca_stream.files.formats.streams import File, Text, open_bytes, reading
from ipca_stream.files.table import SAMPLE_ROWS, Table
from ipca_stream.files.vocabulary import key
from ipca_stream.settings import Settings

Sources = Any  # a path, glob, folder, polars, pandas or Arrow frame, or several of them
_SUFFIX = re.compile(r"\.(parquet|pq|arrows?|feather|ipc|[ctp]sv|txt|jsonl?|ndjson)", re.IGNORECASE)
_NOT_DATA = ("readme", "license", "licence", "manifest", "metadata", "condition", "symbology")


def expand(sources: Sources) -> list[Any]:
    """Files and frames in the order given. A file that is named twice counts once."""
    single = _is_path(sources) or _is_frame(sources) or not isinstance(sources, Iterable)
    found: dict[object, Any] = {}
    for source in [sources] if single else sources:
        if _is_frame(source):
            found[len(found)] = source
        elif _is_path(source):
            for file in _files(Path(source)):
                found.setdefault((file.path.resolve(), file.member), file)
        else:
            raise InputError(f"expected paths or data frames, not {type(source).__name__}")
    if not found:
        raise InputError("no files or frames were given")
    return list(found.values())


def refuse_overwriting(sources: Sources, outputs: Iterable[Path | None]) -> None:
    """Refuses an output that is one of the sources, or another of the outputs."""
    taken = {x.path.resolve(): "an input" for x in expand(sources) if isinstance(x, File)}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError(f"{output}: this is also {taken[output.resolve()]}; write elsewhere")
        taken[output.resolve()] = "used by another option"


def open_table(source: Any, number: int, settings: Settings, wanted: Iterable[str] = ()) -> Table:
    """Formats are told by content, since extensions often mislead. `wanted` helps find a header."""
    if not isinstance(source, File):
        return FrameTable(source, "the frame" if number == 1 else f"frame {number}")
    with open_bytes(source) as (unpacked, _):
        magic = unpacked.read(4)
    if magic == b"PAR1":
        return ParquetTable(source)
    if magic in (b"ARRO", b"\xff\xff\xff\xff"):
        return IpcTable(source)
    if magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source}: workbooks are not read; save the sheet as CSV")
    if magic.startswith(b"\x1f\x8b") or source.inner_path.suffix.lower() == ".tar":
        raise InputError(
            f"{source}: unpack this archive, or if it is one file, end its name in .gz"
        )

    # These import polars, which a replay of Parquet can do without.
    from ipca_stream.files.formats.delimited import DelimitedTable
    from ipca_stream.files.formats.json_lines import JsonTable

    text = Text(source, settings.encoding)
    head = text.head(SAMPLE_ROWS)
    start = "".join(line.strip() for line in head[:9])[:99].replace(" ", "")
    is_named_json = "json" in source.inner_path.suffix.lower()
    if start.startswith(("{", "[{", "[]", "[[")) or (start and is_named_json):
        return JsonTable(text, head, settings.decimal == "comma")
    return DelimitedTable(text, head, set(map(key, (*settings.columns.values(), *wanted))))


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_frame(source: object) -> bool:
    library = type(source).__module__.partition(".")[0], type(source).__name__
    return library in (
        ("polars", "DataFrame"), ("polars", "LazyFrame"), ("pyarrow", "Table"),
        ("pandas", "DataFrame"), ("pandas", "Series"),
    )  # fmt: skip


def _files(path: Path) -> Iterator[File]:
    with reading(path):
        path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for `~$book.csv`)
        matches = [path] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"{path}: no such file")
        for match in sorted(map(Path, matches)):
            if match.is_dir():
                inside = [x for x in _walk(match) if _is_data(x.relative_to(match))]
                if not inside and len(matches) == 1:
                    raise InputError(f"{match}: no Parquet, Arrow, CSV or JSON Lines file in there")
                yield from (file for x in sorted(inside) for file in _members(x))
            elif match.is_file():
                yield from _members(match)
            else:
                raise InputError(f"{match}: this is not an ordinary file; save it as one first")


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=refuse, followlinks=True):
        yield from (Path(parent, name) for name in names)


def _members(path: Path) -> list[File]:
    if path.suffix.lower() != ".zip":
        return [File(path)]
    with reading(path), zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if _is_data(PurePath(name)))
    if not names:
        raise InputError(f"{path}: no Parquet, Arrow, CSV or JSON Lines file in there")
    return [File(path, name) for name in names]


def _is_data(path: PurePath) -> bool:
    inner = File(Path(path)).inner_path
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    readable = bool(_SUFFIX.fullmatch(inner.suffix)) or path.suffix.lower() == ".zip"
    return readable and not hidden and inner.stem.lower() not in _NOT_DATA
