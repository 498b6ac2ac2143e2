import os
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("ipca-stream")


def test_the_run_that_compiles_gives_the_same_bits_as_those_that_load_its_cache(tmp_path):
    def call(*words, **variables):
        subprocess.run([PROGRAM, *words], cwd=tmp_path, env=os.environ | variables, check=True)

    call("simulate", "--out", "ticks.parquet", "--bars", "600")
    for name in ("compiled.csv", "loaded.csv"):
        call("replay", "ticks.parquet", "--out", name, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert list((tmp_path / "cache").rglob("*.nbi"))
    assert (tmp_path / "compiled.csv").read_bytes() == (tmp_path / "loaded.csv").read_bytes()
