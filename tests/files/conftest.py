import pytest

from tests.files.reading import read, write


@pytest.fixture
def reader_of(tmp_path, monkeypatch):
    """Reads a text as `ticks.csv`, or a dict of files by name."""
    monkeypatch.chdir(tmp_path)

    def reader(files, **overrides):
        files = files if isinstance(files, dict) else {"ticks.csv": files}
        write(tmp_path, files)
        return read(list(files), **overrides)

    return reader
