"""Finds a study's photographs on disk, and draws those of the gallery."""

from functools import cached_property
from pathlib import Path

import cv2
import simplejpeg

from edge_runtime.batch import expand, screen_file
from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import read_file
from edge_runtime.evaluation.join import FileIndex, join
from edge_runtime.evaluation.labels import Labels
from edge_runtime.overlay import draw_overlay
from edge_runtime.pipeline import Camera, Pipeline
from edge_runtime.screening.pyramid import Pixels

THUMBNAIL_WIDTH = 540


class Photographs:
    """The files below a folder, as a table may name them."""

    def __init__(self, folder: Path, *, ignore_folders: bool) -> None:
        self._folder, self._ignore_folders = folder, ignore_folders

    @cached_property
    def _listing(self) -> tuple[list[Path], FileIndex]:
        """Made only if a name is not a path, since the folder may be a whole archive."""
        files = expand([self._folder])
        return files, FileIndex([str(each.absolute()) for each in files])

    def _find(self, name: str, ignore_folders: bool) -> list[Path]:
        direct = self._folder / name.replace("\\", "/")
        if _is_file(direct):
            return [direct]
        files, index = self._listing
        return [files[each] for each in index.find(name, ignore_folders=ignore_folders)]

    def only(self, name: str) -> Path | None:
        found = self._find(name, self._ignore_folders)
        return found[0] if len(found) == 1 else None

    def join(self, labels: Labels) -> tuple[dict[int, Path], dict[int, str]]:
        """The photograph of each paired row, and the problem of every other."""
        numbers: dict[Path, int] = {}
        paths: dict[int, Path] = {}

        def number(path: Path) -> int:
            found = numbers.setdefault(path.resolve(), len(numbers))
            paths.setdefault(found, path)
            return found

        def find(name: str, ignore_folders: bool) -> list[int]:
            return list({number(path) for path in self._find(name, ignore_folders)})

        joined = join(labels, find, ignore_folders=self._ignore_folders)
        return {row: paths[file] for row, file in joined.pairs.items()}, joined.problems


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a cell too long to be a name
        return False


def overlay_thumbnail(pipeline: Pipeline, camera: Camera, path: Path) -> bytes | None:
    """Screens the photograph again, which is cheaper than keeping every photograph until the errors are known."""
    _, capture, result = screen_file(pipeline, path, camera)
    return _jpeg(draw_overlay(capture.content, result)) if isinstance(capture.content, Photograph) else None


def plain_thumbnail(path: Path) -> bytes | None:
    try:
        content = read_file(path, path.name, THUMBNAIL_WIDTH).content
    except OSError:
        return None
    return _jpeg(content.pixels) if isinstance(content, Photograph) else None


def _jpeg(pixels: Pixels) -> bytes:
    scale = THUMBNAIL_WIDTH / pixels.shape[1]
    jpeg: bytes = simplejpeg.encode_jpeg(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), 80)
    return jpeg
