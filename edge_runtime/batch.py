"""Screens many files on several threads, and gives the results back in input order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.names import is_picture_name
from edge_runtime.capture.reader import Capture, read_captures
from edge_runtime.pipeline import Camera, Pipeline, Result

MAX_WORKERS = 8  # beyond this, the share of the work that holds the interpreter's lock leaves nothing to gain

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def workers_for(files: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # One more than there are cores fills the gaps in which a worker waits for the interpreter's lock.
    return max(1, min(files, cores + (cores > 1), MAX_WORKERS))


def expand(paths: Iterable[Path], is_wanted: Callable[[str], bool] = is_picture_name) -> list[Path]:
    """Files as given, and the wanted ones below each folder by name."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files += sorted(
                each for each in path.rglob("*") if is_wanted(str(each.relative_to(path))) and each.is_file()
            )
        else:
            files.append(path)
    return files


def in_order(work: Callable[[Item], Answer], items: Iterable[Item], workers: int) -> Iterator[Answer]:
    """Like a thread pool's `map`, but only a few items ahead of the caller, so that memory stays flat."""
    cv2.setNumThreads(1)  # each worker has a core; OpenCV's own pool would only fight them
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[Answer]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 3 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def captures_in(path: Path, field_pixels: int, *, may_be_none: bool = False) -> list[Capture]:
    """Never raises. With `may_be_none`, a table of something other than scans gives none instead of a rejection."""
    try:
        if (captures := read_captures(path, str(path), field_pixels)) or may_be_none:
            return captures
        refusal = Rejected("unsupported", "The table has no columns of RNFL thickness, such as QUADRANT_S.")
    except OSError as error:
        refusal = Rejected("damaged", f"The file cannot be read: {error.strerror}.")
    return [Capture(str(path), Identity(), str(path), refusal)]


def screen_file(pipeline: Pipeline, path: Path, camera: Camera) -> tuple[Path, Capture, Result]:
    """For a file that should be a photograph."""
    capture = captures_in(path, pipeline.field_pixels)[0]
    return path, capture, pipeline.process(capture, camera)


def screen_files(
    pipeline: Pipeline, paths: Iterable[Path], camera: Camera, workers: int
) -> Iterator[tuple[Path, Capture, Result]]:
    return in_order(lambda path: screen_file(pipeline, path, camera), paths, workers)
