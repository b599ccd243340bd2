"""Gathers a study from files: by screening the photographs, or from stored results."""

import gc
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

from edge_runtime.batch import screen_files, workers_for
from edge_runtime.bundles.archive import REFERENCE_BUNDLE, read_bundle
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.evaluation.analysis import require_pairs
from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.labels import Labels, Scale, read_labels
from edge_runtime.evaluation.page import Thumbnail
from edge_runtime.evaluation.photographs import Photographs, overlay_thumbnail, plain_thumbnail
from edge_runtime.evaluation.results import Screened, from_record, read_results
from edge_runtime.evaluation.study import Study, check_usual_scale, join_results, scales_of
from edge_runtime.pipeline import Camera, Pipeline
from edge_runtime.screening.screener import Policy


def open_private(path: Path) -> TextIO:
    """For writing what names patients: a new file is readable by its owner only."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    return os.fdopen(descriptor, "w", encoding="utf-8", errors="replace")


@contextmanager
def _without_collector() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, and looking for cycles would double its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@dataclass(frozen=True)
class Gatherer:
    labels: Path
    photographs: Photographs
    open_pipeline: Callable[[Path | None, int], Pipeline]  # of a bundle's file, for so many workers
    progress: Callable[[Iterable[Any], int], Iterable[Any]]
    bundle: Path | None = None
    policy: Policy = field(default_factory=Policy)
    calibration: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    ignore_folders: bool = False

    def by_screening(self, save: Path | None) -> tuple[Study, Thumbnail]:
        manifest = read_bundle(self.bundle or REFERENCE_BUNDLE).manifest
        self.policy.thresholds_for(manifest)
        labels = self._read_labels(scales_of(manifest))
        paths, problems = self.photographs.join(labels)
        if not paths:
            require_pairs(Study(labels, {}, problems))
        pipeline = self.open_pipeline(self.bundle, workers_for(len(paths)))
        camera = self._camera(manifest, self.policy)
        study = Study(labels, self._screen(pipeline, camera, paths, save), problems, manifest=manifest)
        numbered = {labels.rows[row].number: path for row, path in paths.items()}
        return study, lambda number: overlay_thumbnail(pipeline, camera, numbered[number])

    @_without_collector()
    def from_results(self, path: Path) -> tuple[Study, Thumbnail]:
        known = read_bundle(self.bundle or REFERENCE_BUNDLE).manifest
        results = read_results(path, known.id if self.bundle else None)
        manifest = known if known.id == results[0].bundle else None
        labels = self._read_labels(scales_of(manifest, results) or scales_of(known))
        study = replace(join_results(labels, results, ignore_folders=self.ignore_folders), manifest=manifest)
        if manifest is None:
            check_usual_scale(study)
        names = {labels.rows[row].number: labels.rows[row].file for row in study.results}

        def thumbnail(number: int) -> bytes | None:
            photograph = self.photographs.only(names[number])
            return plain_thumbnail(photograph) if photograph else None

        return study.with_thresholds(self._thresholds(study)), thumbnail

    def compared(self, study: Study, other: Path) -> Study:
        """Adds a second bundle's results: `other` is the bundle, or its stored results."""
        if zipfile.is_zipfile(other):
            paths, _ = self.photographs.join(study.labels)
            pipeline = self.open_pipeline(other, workers_for(len(paths)))
            results = self._screen(pipeline, self._camera(pipeline.screener.manifest, Policy()), paths, None)
        else:
            results = join_results(study.labels, read_results(other), ignore_folders=self.ignore_folders).results
        if results.keys().isdisjoint(study.results):
            raise StudyError(f"{other} gives no result for any photograph of the study")
        return replace(study, other=results)

    def _read_labels(self, scales: Mapping[str, Scale | None]) -> Labels:
        return read_labels(self.labels, scales, self.columns, self.sheet)

    def _camera(self, manifest: Manifest, policy: Policy) -> Camera:
        if self.calibration is None:
            return Camera(None, policy)
        from edge_runtime.colour import load_calibration

        return Camera(None, policy, load_calibration(self.calibration, manifest))

    def _screen(
        self, pipeline: Pipeline, camera: Camera, paths: Mapping[int, Path], save: Path | None
    ) -> dict[int, Screened]:
        results = {}
        screened = self.progress(screen_files(pipeline, paths.values(), camera, workers_for(len(paths))), len(paths))
        with open_private(save) if save else nullcontext() as file:
            for row, (_, _, result) in zip(paths, screened, strict=True):
                results[row] = from_record(result.record)
                if file:
                    print(json.dumps(result.record), file=file)
        return results

    def _thresholds(self, study: Study) -> dict[str, float]:
        thresholds = {}
        for name, choice in self.policy.thresholds.items():
            if name not in study.labels.findings:
                raise StudyError(f"the table has no labels for '{name}', only for {', '.join(study.labels.findings)}")
            if not isinstance(choice, str):
                thresholds[name] = choice
            elif study.manifest:
                thresholds[name] = self.policy.thresholds_for(study.manifest)[name]
            else:
                raise StudyError(f"only the bundle knows the operating point '{choice}'; give its file with --bundle")
        return thresholds
