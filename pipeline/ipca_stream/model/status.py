"""What became of one symbol in one bar."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    OUTLIER = 1  # filtered, but kept out of the factors
    WARMING = 2  # there is no model for the symbol yet
    OPEN = 3  # its first row, or a return across a break between sessions
    SILENT = 4  # no trade; such cells have no row in the output


STATUS_NAMES = tuple(status.name.lower() for status in Status if status != Status.SILENT)
