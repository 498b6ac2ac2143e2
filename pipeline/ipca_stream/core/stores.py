"""Paths in object storage. They travel as `Path`s, which spell `s3://` with one slash."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from ipca_stream.core.errors import IpcaError

_URL = re.compile(r"(s3|gs|az):/+(.*)", re.DOTALL)
_SECRET_NAMES = r"(AWS|AZURE)_.*(KEY|KEY_ID|TOKEN|SECRET)$"
_ATTEMPTS = 4  # of each request


def is_remote(path: Path) -> bool:
    return bool(_URL.match(str(path)))


def shown(path: Path) -> str:
    """The path as users write it."""
    return _URL.sub(r"\1://\2", str(path)) if is_remote(path) else str(path)


def whole_path(path: Path) -> Path:
    """One spelling for each file, which also holds in another working folder."""
    return path if is_remote(path) else Path(os.path.abspath(path))  # noqa: PTH100 (keeps links)


def located(path: Path) -> tuple[Any, str]:
    """An Arrow file system, and the path within it."""
    scheme, key = found.groups() if (found := _URL.match(str(path))) else ("", whole_path(path))
    if scheme and re.match(r"[^/]*[:@]", str(key)):
        raise IpcaError(f"a path in {scheme}:// must start with its bucket, and hold no login")
    return _file_system(scheme), str(key)


@cache
def _file_system(scheme: str) -> Any:
    """Each finds its keys where its provider's own tools do."""
    from pyarrow import fs

    if scheme == "s3":
        return fs.S3FileSystem(
            endpoint_override=os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"),
            retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
        )
    if scheme == "az":
        if not (account := os.getenv("AZURE_STORAGE_ACCOUNT")):
            raise IpcaError("az:// needs the account's name in AZURE_STORAGE_ACCOUNT")
        return fs.AzureFileSystem(account, os.getenv("AZURE_STORAGE_KEY"))
    return fs.GcsFileSystem() if scheme == "gs" else fs.LocalFileSystem()


def read_whole(path: Path) -> bytes:
    if not is_remote(path):
        return path.read_bytes()
    store, key = located(path)
    with store.open_input_file(key) as file:
        return bytes(file.read())


def exists(path: Path) -> bool:
    store, key = located(path)
    return bool(store.get_file_info(key).is_file)


def cause_of(error: Exception) -> str:
    """In one line. A store's refusal may quote the login or a signature, which are left out."""
    cause = getattr(error, "strerror", None) or " ".join(str(error).split())
    secrets = (x for name, x in os.environ.items() if re.match(_SECRET_NAMES, name) and x[3:])
    for secret in secrets:
        cause = cause.replace(secret, "…")
    return re.sub(r"(?i)\b(sig|signature|credential|token)=\S+", r"\1=…", cause)
