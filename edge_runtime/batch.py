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
from edge_runtime.capture.reader import Capture, is_capture_name, read_file
from edge_runtime.pipeline import Camera, Pipeline, Result

MAX_WORKERS = 8  # beyond this, the share of the work that holds the interpreter's lock leaves nothing to gain

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def workers_for(files: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(files, cores, MAX_WORKERS))


def expand(paths: Iterable[Path]) -> list[Path]:
    """Files as given, and the captures below each folder by name."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files += sorted(
                each for each in path.rglob("*") if is_capture_name(str(each.relative_to(path))) and each.is_file()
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


def screen_file(pipeline: Pipeline, path: Path, camera: Camera) -> tuple[Path, Capture, Result]:
    try:
        capture = read_file(path, str(path), pipeline.field_pixels, None)
    except OSError as error:
        capture = Capture(
            str(path), Identity(), str(path), Rejected("damaged", f"The file cannot be read: {error.strerror}.")
        )
    return path, capture, pipeline.process(capture, camera)


def screen_files(
    pipeline: Pipeline, paths: Iterable[Path], camera: Camera, workers: int
) -> Iterator[tuple[Path, Capture, Result]]:
    return in_order(lambda path: screen_file(pipeline, path, camera), paths, workers)
