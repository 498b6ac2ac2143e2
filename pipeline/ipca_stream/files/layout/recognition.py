"""Telling which entry of the table of vendors a file follows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from ipca_stream.core.errors import InputError
from ipca_stream.files.table import Table, listed
from ipca_stream.files.vocabulary import is_unnamed, key
from ipca_stream.ticks.vendors import UNKNOWN, VENDORS, Vendor, vendors_named


def find_vendor(table: Table, named: str | None) -> Vendor:
    """A table without a header gets the entry's names for its columns."""
    shaped = _shaped_like(tuple(column.name for column in table.columns), named)
    # One that the user names needs no telling path or title.
    known = [x for x in shaped if (x.has or x.path or x.title) and _is_marked(table, x)]
    vendor = next(iter(known or (shaped if named else [UNKNOWN])), None)
    if vendor is None:
        raise InputError(
            f"{table.name}: its columns, {listed([x.name for x in table.columns], 12)}, fit no "
            f"layout of {named}; leave out --vendor"
        )
    if vendor.refusal:
        raise InputError(f"{table.name}: these are {vendor.refusal}")
    if vendor.header:
        header = iter(vendor.header.split())
        given = ((x, next(header, "-")) for x in table.columns)
        table.columns = [x if name == "-" else replace(x, name=name) for x, name in given]
    if vendor.one_table:
        vars(table)["ends_at_empty_line"] = True
    return vendor


def symbol_by_vendor(table: Table, vendor: Vendor) -> str | None:
    found = re.search(vendor.path, str(table.path), re.IGNORECASE)
    return found["symbol"].upper() if found and "symbol" in found.groupdict() else None


def has_no_header(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"column \d+", name) for name in names)


@lru_cache(16)  # the files of one input mostly share their columns
def _shaped_like(names: tuple[str, ...], named: str | None) -> list[Vendor]:
    spelled, keys = set(names), set(map(key, names))

    def fits(vendor: Vendor) -> bool:
        if vendor.header:
            return has_no_header(names) and 0 <= len(names) - len(vendor.header.split()) <= 1
        needed = vendor.has.split()
        return spelled.issuperset(needed) if vendor.is_message else keys >= set(map(key, needed))

    return list(filter(fits, vendors_named(named) if named else VENDORS))


def _is_marked(table: Table, vendor: Vendor) -> bool:
    if vendor.title:
        title = getattr(table, "title", "")
        return is_unnamed(table.columns[0].name) and bool(re.search(vendor.title, title, re.I))
    if vendor.stamp and not re.match(vendor.stamp, "".join(table.columns[0].sample[:1])):
        return False
    return bool(re.search(vendor.path, str(table.path), re.IGNORECASE))
