"""From what users name (paths, globs, folders, frames) to tables."""

import glob
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any

from ipca_stream.core.errors import InputError
from ipca_stream.core.stores import is_remote, located, shown, whole_path
from ipca_stream.files.formats.columnar import FrameTable, IpcTable, ParquetTable
from ipca_stream.files.formats.streams import COMPRESSIONS, File, open_bytes, open_raw, reading
from ipca_stream.files.output.daily import EACH_DATE
from ipca_stream.files.table import SAMPLE_ROWS, Table
from ipca_stream.files.vocabulary import key
from ipca_stream.settings import Settings

Sources = Any  # a path, glob, folder, polars, pandas or Arrow frame, or several of them
_SUFFIX = re.compile(r"\.(parquet|pq|arrows?|feather|ipc|[ctp]sv|txt|jsonl?|ndjson)", re.IGNORECASE)
_NO_DATA = "no Parquet, Arrow, CSV or JSON Lines file in there"
_NOT_DATA = ("readme", "license", "licence", "manifest", "metadata", "condition", "symbology")


def expand(sources: Sources) -> list[Any]:
    """Files and frames in the order given. A file that is named twice counts once."""
    single = _is_path(sources) or _is_frame(sources) or not isinstance(sources, Iterable)
    found: dict[object, Any] = {}
    for source in [sources] if single else sources:
        if _is_frame(source):
            found[len(found)] = source
        elif isinstance(source, File):
            found[source] = source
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
        if EACH_DATE in str(output):
            pattern = re.escape(str(output.resolve())).replace(re.escape(EACH_DATE), r"[\d-]{10}")
            output = next((x for x in taken if re.fullmatch(pattern, str(x))), output)
        if output.resolve() in taken:
            raise InputError(
                f"{shown(output)}: this is also {taken[output.resolve()]}; write elsewhere"
            )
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
    from ipca_stream.files.formats.text import Text

    text = Text(source, settings.encoding)
    head = text.head(SAMPLE_ROWS)
    start = "".join(line.strip() for line in head[:9])[:99].replace(" ", "")
    is_named_json = "json" in source.inner_path.suffix.lower()
    if start.startswith(("{", "[{", "[]", "[[")) or (start and is_named_json):
        return JsonTable(text, head, settings.decimal == "comma")
    named = set(map(key, (*settings.columns.values(), *wanted)))
    return DelimitedTable(text, head, named, settings.decimal == "comma")


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_frame(source: object) -> bool:
    library = type(source).__module__.partition(".")[0], type(source).__name__
    return library in (
        ("polars", "DataFrame"), ("polars", "LazyFrame"), ("pyarrow", "Table"),
        ("pandas", "DataFrame"), ("pandas", "Series"),
    )  # fmt: skip


def _files(given: Path) -> Iterator[File]:
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib's raises for `~$book.csv`)
    with reading(shown(given)):
        matches = _remote_matches(path) if is_remote(path) else _local_matches(path)
        if not matches:
            raise InputError(f"{shown(path)}: no such file")
        for match, files in matches.items():
            if not files and len(matches) == 1:
                raise InputError(f"{shown(match)}: {_NO_DATA}")
            files.sort(key=lambda file: file.path)
            yield from (member for file in files for member in _members(file))


def _local_matches(path: Path) -> dict[Path, list[File]]:
    """What a path or a glob names, each with the files that it is or holds."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    def file(path: Path) -> File:
        facts = path.stat()
        return File(whole_path(path), str(path), facts.st_size, facts.st_mtime_ns)

    found = {}
    matches = [path] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    for match in sorted(map(Path, matches)):
        if not (match.is_dir() or match.is_file()):
            raise InputError(f"{match}: this is not an ordinary file; save it as one first")
        walk = os.walk(match, onerror=refuse, followlinks=True) if match.is_dir() else ()
        paths = (Path(parent, name) for parent, _, names in walk for name in names)
        wanted = (x for x in paths if _is_data(x.relative_to(match)))
        found[match] = list(map(file, wanted if match.is_dir() else [match]))
    return found


def _remote_matches(path: Path) -> dict[Path, list[File]]:
    from pyarrow.fs import FileSelector

    store, key = located(path)
    fixed = "/".join(takewhile(lambda part: not glob.has_magic(part), key.split("/")))
    if not fixed:
        raise InputError(f"{shown(path)}: name the bucket in full")
    facts = [store.get_file_info(fixed)]
    if not facts[0].is_file:
        facts = store.get_file_info(FileSelector(fixed, allow_not_found=True, recursive=True))
    wild = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "[!": "[^", "[": "[", "]": "]"}
    parts = re.findall(r"\*\*/?|\[!|.", key)
    pattern = re.compile(
        "".join(wild.get(x, x if x == "-" else re.escape(x)) for x in parts) + "(?=/|$)"
    )
    found: dict[Path, list[File]] = defaultdict(list)
    for fact in sorted(facts, key=lambda fact: fact.path):
        if fact.is_file and (match := pattern.match(fact.path)):
            whole = Path(path.parts[0], fact.path)
            file = File(whole, shown(whole), fact.size, fact.mtime_ns or 0)
            within = PurePath(fact.path).relative_to(match[0])
            found[Path(path.parts[0], match[0])] += [file] * (not within.parts or _is_data(within))
    return found


def _members(file: File) -> list[File]:
    if file.path.suffix.lower() != ".zip":
        return [file]
    with reading(file), open_raw(file.path) as raw, zipfile.ZipFile(raw) as archive:
        names = sorted(name for name in archive.namelist() if _is_data(PurePath(name)))
    if not names:
        raise InputError(f"{file}: {_NO_DATA}")
    return [replace(file, member=name) for name in names]


def _is_data(path: PurePath) -> bool:
    inner = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    readable = bool(_SUFFIX.fullmatch(inner.suffix)) or path.suffix.lower() == ".zip"
    return readable and not hidden and inner.stem.lower() not in _NOT_DATA
