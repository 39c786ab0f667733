"""Fetch one file from the first mirror that has it: whole and checked, or not at all."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Generator, Sequence
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from bench.core.errors import BenchError

TIMEOUT = 30.0
CHUNK = 1 << 20


class _MirrorError(Exception):
    """A mirror did not deliver the file. Unlike a fault of the local disk, the next mirror may cure it."""


def md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def download(urls: Sequence[str], target: Path, md5: str, timeout: float = TIMEOUT) -> None:
    """Save at `target` the first of `urls` whose content has this MD5.

    `timeout` is the longest silence in seconds. The whole transfer has no limit, so a slow line still finishes.
    """
    failures = []
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for url in urls:
            # The transfer goes to a file without a name, which vanishes even if the process is killed.
            with tempfile.TemporaryFile(dir=target.parent) as received:
                try:
                    _receive(url, received, md5, timeout)
                except _MirrorError as error:
                    failures.append(f"  {url}: {error}\n")
                else:
                    _publish(received, target)
                    return
    except OSError as error:
        raise BenchError(
            f"cannot write {target}: {error.strerror or error}. Give a writable folder with free space with --data."
        ) from error
    raise BenchError(
        f"could not download {target.name}:\n{''.join(failures)}"
        f"Put the file (MD5 {md5}) at {target} by hand, or give a folder of bundles with --data."
    )


def _receive(url: str, file: IO[bytes], md5: str, timeout: float) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    with closing(_body(url, timeout)) as chunks:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    if digest.hexdigest() != md5:
        file.seek(0)
        if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise _MirrorError("sent a web page instead of the file")
        raise _MirrorError(f"sent a different file (MD5 {digest.hexdigest()})")


def _body(url: str, timeout: float) -> Generator[bytes, None, None]:
    size = 0
    try:
        # Some hosts refuse urllib's own user agent.
        with urlopen(Request(url, headers={"User-Agent": "uncertainty-bench"}), timeout=timeout) as response:
            promised = response.headers.get("Content-Length", "")
            while chunk := response.read(CHUNK):
                size += len(chunk)
                yield chunk
    except HTTPError as error:
        error.close()
        raise _MirrorError(f"HTTP {error.code} {error.reason}") from error
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise _MirrorError(f"no answer for {timeout:g} s" if isinstance(cause, TimeoutError) else cause) from error
    # Read in chunks, a body that is cut short ends without an exception.
    if promised.isdecimal() and size < int(promised):
        raise _MirrorError(f"the connection closed after {size:,} of {int(promised):,} bytes")


def _publish(received: IO[bytes], target: Path) -> None:
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        received.seek(0)
        with partial.open("xb") as file:
            shutil.copyfileobj(received, file, CHUNK)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
