"""Whether colour calibration earns its place. FUNDUS_DATA names the folder of labelled photographs.

python -m benchmarks.calibration [cameras] [disease] [cost] [warnings] [models] [--bundle FILE] [--photographs N]
"""

import argparse
import csv
import itertools
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy import stats

from calibration import MIN_PHOTOGRAPHS, Correction, Profile, Thumbnail, Tones, Tracker, difference, measure
from edge_runtime import colour
from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import read_file
from edge_runtime.cli.options import open_pipeline
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.pipeline import Camera, Pipeline
from edge_runtime.screening.field import find_field
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.screener import Policy, Screening

Row = dict[str, str]
Line = tuple[str, str]

DRAWS, FOLDS = 10, 5
CASTS = {  # gamma and gain of red, green and blue
    "cold": ((1.25, 0.85, 0.7), (0.95, 1.0, 1.05)),
    "warm": ((0.75, 1.2, 1.4), (1.0, 0.9, 0.8)),
}
LABELS = {  # of each source: the finding, its column, and the least value that is positive
    "idrid": [("retinopathy", "dr_grade", 2), ("macula", "oedema_risk", 2)],
    "deepdrid": [("retinopathy", "dr_grade", 2)],
    "hygd": [("glaucoma", "glaucoma", 1)],
}
WATCHED_PATIENTS, HEALTHY_UNTIL = 120, 50


@dataclass(frozen=True)
class Bench:
    pipeline: Pipeline
    reference: Tones
    folder: Path
    photographs: int

    def rows(self, source: str, split: str | None = None) -> list[Row]:
        with (self.folder / "photographs.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["source"] == source and split in (None, row["split"])]
        return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]

    def pixels(self, row: Row) -> Pixels:
        content = read_file(self.folder / row["file"], row["file"], self.pipeline.field_pixels).content
        assert isinstance(content, Photograph), row["file"]
        return content.pixels

    def screen(self, pixels: Pixels, correction: Correction | None = None) -> Screening:
        recolour = correction.apply if correction else None
        return self.pipeline.screener.screen(pixels, Policy(ignore_quality=True), recolour)

    def patients(self, rows: list[Row], change: Callable[[Pixels], Pixels] = np.asarray) -> Iterator[Thumbnail]:
        """The first gradable photograph of each patient, as the daemon takes them."""
        seen = set()
        for row in (row for row in rows if row["group"] not in seen):
            pixels = change(self.pixels(row))
            if not colour.why_unfit(screening := self.screen(pixels)):
                seen.add(row["group"])
                yield colour.thumbnail_of(Photograph(pixels, 1), screening)

    def fit(self, patients: Iterator[Thumbnail]) -> Correction:
        tones = [measure(each) for each in itertools.islice(patients, MIN_PHOTOGRAPHS)]
        return Profile.of(tones).towards(self.reference)


def cameras(bench: Bench) -> Iterator[Line]:
    """GRAPE's eyes seen by two cameras. Each profile comes from 20 patients other than those measured."""
    rows, rng = bench.rows("grape"), np.random.default_rng(0)
    pictures = (Pyramid(bench.pixels(row)) for row in rows)
    thumbnails = [colour.field_thumbnail(picture, find_field(picture)) for picture in pictures]
    tones, groups = [measure(each) for each in thumbnails], sorted({row["group"] for row in rows})
    eyes: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, row in enumerate(rows):
        eyes[row["group"], row["eye"]][row["camera"]].append(index)
    pairs = {
        (one, other): [(eye[one][0], eye[other][0]) for eye in eyes.values() if one in eye and other in eye]
        for one, other in itertools.combinations(sorted({row["camera"] for row in rows}), 2)
    }
    repeats = [(shots[0], shots[1]) for eye in eyes.values() for shots in eye.values() if len(shots) > 1]

    def figures(colours: Pixels) -> list[float]:
        lit_alike = colours * 80 / (colours @ (0.3, 0.59, 0.11))[:, None]
        every = np.concatenate(list(pairs.values())).T
        offsets = [difference(*colours[np.transpose(each)].mean(axis=1)) for each in pairs.values()]
        offset = float(np.average(offsets, weights=[len(each) for each in pairs.values()]))
        return [
            offset,
            *(difference(*each[which]) for each in (lit_alike, colours) for which in (every, np.transpose(repeats))),
        ]

    taken = np.array([cv2.mean(each.pixels, each.field)[:3] for each in thumbnails])
    drawn = []
    for _ in range(DRAWS):
        calibrated, fold_of = taken.copy(), dict(zip(groups, rng.permutation(len(groups)) % FOLDS, strict=True))
        for fold, camera in itertools.product(range(FOLDS), sorted({row["camera"] for row in rows})):
            own = [index for index in rng.permutation(len(rows)) if rows[index]["camera"] == camera]
            others = {rows[index]["group"]: tones[index] for index in own if fold_of[rows[index]["group"]] != fold}
            correction = Profile.of(list(others.values())[:MIN_PHOTOGRAPHS]).towards(bench.reference)
            for index in (index for index in own if fold_of[rows[index]["group"]] == fold):
                calibrated[index] = cv2.mean(correction.apply(thumbnails[index].pixels), thumbnails[index].field)[:3]
        drawn.append(figures(calibrated))
    yield "Eyes seen by two cameras", str(sum(len(eye) > 1 for eye in eyes.values()))
    names = ["Between the cameras' mean colours"] + [
        f"One eye, {shots}, {light}"
        for light in ("at equal brightness", "as exposed")
        for shots in ("two cameras", "one camera twice")
    ]
    for name, before, after in zip(names, figures(taken), np.mean(drawn, axis=0), strict=True):
        yield name, f"{before:.1f} -> {after:.1f}"


def disease(bench: Bench) -> Iterator[Line]:
    """How far a profile depends on whether its 20 patients were ill, beside what another 20 healthy ones change."""
    for source, labels in LABELS.items():
        (_, column, least), rows = labels[0], bench.rows(source, "train")
        rows = [row for row in rows if row[column]]
        well, ill = (bench.patients([row for row in rows if (int(row[column]) >= least) == each]) for each in (0, 1))
        first, *others = bench.fit(well), bench.fit(ill), bench.fit(well)
        shown = np.concatenate([measure(each) for each in itertools.islice(ill, MIN_PHOTOGRAPHS)])
        gaps = [difference(first.of_tones(shown), other.of_tones(shown)) for other in others]
        yield f"{source}: healthy against ill, and against other healthy", f"{gaps[0]:.1f}, {gaps[1]:.1f}"


def cost(bench: Bench) -> Iterator[Line]:
    manifest = bench.pipeline.screener.manifest
    capture = read_file(PHOTOGRAPH, PHOTOGRAPH.name, manifest.field_pixels)
    result = bench.pipeline.process(capture, Camera())
    assert isinstance(capture.content, Photograph) and result.screening
    thumbnail = colour.thumbnail_of(capture.content, result.screening)
    correction = Profile.of([measure(thumbnail)]).towards(bench.reference)
    sizes = [model.view.size for model in manifest.models.values() if model.view.calibrated]
    views = [cv2.resize(capture.content.pixels, (size, size)) for size in sizes]

    def timed(work: Callable[[int], object]) -> str:
        spent = []
        for turn in range(200):
            start = time.thread_time()
            work(turn)
            spent.append(time.thread_time() - start)
        return f"{np.median(spent) * 1000:.3f} ms"

    yield (
        f"Applying it to {sum(size**2 for size in sizes) / 1e6:.2f} MP",
        timed(lambda _: [*map(correction.apply, views)]),
    )
    with tempfile.TemporaryDirectory() as folder:
        camera = colour.CameraColour(Path(folder))

        def observe(turn: int) -> object:
            result.record["patient"] = str(turn)
            return camera.observe(replace(capture, digest=str(turn)), result, manifest)

        yield "Observing a patient's first capture", timed(observe)
        yield "Observing their others", timed(observe)


def warnings(bench: Bench) -> Iterator[Line]:
    """Runs of real patients, with a fault added to the thumbnails from the 51st on."""
    speck = np.zeros((160, 160, 3), np.float32)
    speck = 1 - 0.15 * cv2.GaussianBlur(cv2.circle(speck, (60, 45), 3, (1, 1, 1), cv2.FILLED), (0, 0), 1)
    for source in ("idrid", "deepdrid", "hygd", "vietai"):
        patients = list(itertools.islice(bench.patients(bench.rows(source)), WATCHED_PATIENTS))
        for fault, gain, word in (("untouched", 1.0, ""), ("30% darker", 0.7, "darker"), ("a speck", speck, "mark")):
            with tempfile.TemporaryDirectory() as folder:
                tracker, warned, switched_on = Tracker(Path(folder)), "never", "never"
                for count, each in enumerate(patients, 1):
                    pixels = (each.pixels * gain).astype(np.uint8) if count > HEALTHY_UNTIL else each.pixels
                    tracker.observe(replace(each, pixels=pixels), bench.reference)
                    if tracker.profile and switched_on == "never":
                        switched_on = f"at {count}"
                    if warned == "never" and (said := [text for text in tracker.warnings if word in text]):
                        warned = f"at {count}" + ("" if word else f" ({said[0]})")
            yield f"{source}, {len(patients)} patients, {fault}", f"on {switched_on}, warned {warned}"


def models(bench: Bench) -> Iterator[Line]:
    """Profiles from 20 training patients, measured on test splits."""
    matches: dict[str, list[bool]] = defaultdict(list)
    for source, labels in LABELS.items():
        training, rows = bench.rows(source, "train"), bench.rows(source, "test")
        rows = [row for row in rows if all(row[column] for _, column, _ in labels)][: bench.photographs]
        own, casts = bench.fit(bench.patients(training)), {name: _cast(*each) for name, each in CASTS.items()}
        corrections = {name: bench.fit(bench.patients(training, cast)) for name, cast in casts.items()}
        screened = []
        for pixels in map(bench.pixels, rows):
            plain, calibrated = bench.screen(pixels), bench.screen(pixels, own)
            screened.append((plain, calibrated))
            for name, cast in casts.items():
                outcome = bench.screen(cast(pixels), corrections[name]).outcome
                matches[f"{name} cast, neither calibrated"].append(bench.screen(cast(pixels)).outcome == plain.outcome)
                matches[f"{name} cast, only it calibrated"].append(outcome == plain.outcome)
                matches[f"{name} cast, both calibrated"].append(outcome == calibrated.outcome)
        for finding, column, least in labels:
            ill = np.array([int(row[column]) >= least for row in rows])
            scores = np.array([[each.findings[finding].score for each in pair] for pair in screened], float)
            before, after = stats.mannwhitneyu(scores[ill], scores[~ill]).statistic / (ill.sum() * (~ill).sum())
            yield f"AUC, {source} {finding}, {len(rows)} photographs", f"{before:.3f} -> {after:.3f}"
    for name, same in matches.items():
        yield f"Same outcome: {name}", f"{np.mean(same):.1%} of {len(same)}"


def _cast(gamma: tuple[float, ...], gain: tuple[float, ...]) -> Callable[[Pixels], Pixels]:
    curves = np.linspace(0, 1, 256)[:, None, None] ** gamma * gain
    return Correction("cast", np.rint(np.clip(curves, 0, 1) * 255).astype(np.uint8)).apply


def main() -> None:
    parts = {part.__name__: part for part in (cameras, disease, cost, warnings, models)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--photographs", type=int, default=400, help="at most, of each test split")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    pipeline = open_pipeline(arguments.bundle, None)
    reference = colour.reference_of(pipeline.screener.manifest)
    bench = Bench(pipeline, reference, Path(os.environ["FUNDUS_DATA"]), arguments.photographs)
    for part in arguments.parts:
        print(f"\n| {part} | {pipeline.screener.manifest.id} |\n| --- | --- |")
        for name, figure in parts[part](bench):
            print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
