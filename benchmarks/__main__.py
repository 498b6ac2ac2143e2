"""Times ipca-stream beside its peers and prints the table of docs/benchmarks.md."""

import sys
from importlib import import_module

from benchmarks.table import HEADER

SPEEDS = "filter", "replay", "cluster", "growth", "live", "history", "research", "monitor"

print(HEADER)
for name in sys.argv[1:] or SPEEDS:
    for row in import_module(f"benchmarks.{name}").measure():
        print(row, flush=True)
