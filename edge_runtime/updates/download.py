"""Fetches an announced bundle over HTTPS. It carries on where a broken download stopped."""

import ssl
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from edge_runtime.bundles.archive import BundleError

SILENCE = 30.0  # seconds without a byte
SLOWEST = 1024  # bytes a second, below which a try is given up


class Interrupted(Exception):
    """It may work later."""


def download(url: str, size: int, path: Path, tls: ssl.SSLContext, is_wanted: Callable[[], bool]) -> None:
    """Never writes more than `size`. Raises Interrupted, or BundleError if the server has something else."""
    have = path.stat().st_size if path.exists() else 0
    if have >= size:
        return
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with httpx.stream("GET", url, headers=headers, verify=tls, timeout=SILENCE) as answer:
            if answer.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise BundleError("the download is smaller than was announced")
            if answer.status_code not in (httpx.codes.OK, httpx.codes.PARTIAL_CONTENT):
                raise Interrupted(f"the server answers {answer.status_code}")
            with path.open("ab" if answer.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as file:
                started, first = time.monotonic(), file.tell()
                for piece in answer.iter_raw():
                    if file.tell() + len(piece) > size:
                        raise BundleError("the download is larger than was announced")
                    file.write(piece)
                    if not is_wanted() or time.monotonic() - started > SILENCE + (file.tell() - first) / SLOWEST:
                        raise Interrupted("it is too slow, or no longer wanted")
    except httpx.InvalidURL:
        raise BundleError("its address is not one") from None
    except httpx.HTTPError as error:  # the address stays out of the status, as it may hold a token
        raise Interrupted(str(error) if isinstance(error, httpx.NetworkError) else type(error).__name__) from None
    if path.stat().st_size < size:
        raise Interrupted("the server sent only a part")
