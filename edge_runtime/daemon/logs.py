"""The log, which names no patient and no file."""

import logging
import sqlite3
import traceback
from typing import Any

from edge_runtime.daemon.messages import WorkerError


class _Formatter(logging.Formatter):
    def formatException(self, info: Any) -> str:
        """Where it happened and its kind. The message stays out: it may quote a file's name."""
        return "".join(traceback.format_tb(info[2])) + describe(info[1])


def describe(error: BaseException) -> str:
    """The kind of error, with those of its words that cannot hold a name."""
    harmless = isinstance(error, sqlite3.Error | WorkerError)
    words = error.strerror if isinstance(error, OSError) else str(error).rstrip(".") if harmless else None
    return f"{type(error).__name__}: {words}" if words else type(error).__name__


def start_logging() -> None:
    """Only our own messages are written, since libraries quote what they read."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    for package in ("calibration", "edge_runtime", "firmware_bridge"):
        logging.getLogger(package).addHandler(handler)
        logging.getLogger(package).setLevel(logging.INFO)
