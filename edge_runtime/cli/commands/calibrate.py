"""`fundus-edge calibrate`."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_runtime.cli.options import BundleOption, EngineOption, fail, open_pipeline

if TYPE_CHECKING:
    from calibration import Thumbnail
    from edge_runtime.pipeline import Pipeline

MIN_PATIENTS = 10  # twenty photographs may be both eyes of each
ENOUGH_PHOTOGRAPHS = 300  # more would change the profile by less than can be seen


def command(
    paths: Annotated[
        list[Path], typer.Argument(exists=True, metavar="PATH...", help="One camera's photographs, or folders of them.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, metavar="FILE", help="The profile to write.")
    ],
    bundle: BundleOption = None,
    engine: EngineOption = None,
) -> None:
    """Measure a camera's colours from 20 or more ordinary photographs, and write its profile.

    A before-and-after sheet is written beside the profile. Exits with 1 if the photographs are too few or unfit.

    Examples:

    fundus-edge calibrate photographs/ --output room-1.json

    fundus-edge screen photographs/ --calibration room-1.json
    """
    import cv2

    from calibration import CalibrationError, Profile, difference, draw_sheet, measure, typical
    from edge_runtime.batch import expand, workers_for
    from edge_runtime.colour import reference_of

    sheet = output.with_suffix(".sheet.png")
    files = [each for each in expand(paths) if not each.name.endswith((".sheet.png", ".overlay.jpg"))]
    if output.resolve() in {each.resolve() for each in files if each.name == output.name}:
        fail(f"--output {output} is one of the photographs")
    pipeline = open_pipeline(bundle, engine, workers_for(len(files)))
    try:
        reference = reference_of(pipeline.screener.manifest)
    except CalibrationError as error:
        fail(error)
    patients = _fit_photographs(pipeline, files)
    thumbnails = [each for patient in patients for each in patient]
    try:
        profile = Profile.of([typical([measure(each) for each in patient]) for patient in patients])
        drawing = cv2.cvtColor(draw_sheet(thumbnails, profile, reference), cv2.COLOR_RGB2BGR)
        output.parent.mkdir(parents=True, exist_ok=True)
        sheet.write_bytes(cv2.imencode(".png", drawing)[1].tobytes())
        profile.save(output)
    except (CalibrationError, OSError) as error:
        fail(error, 1)
    before = difference(profile.tones, reference)
    after = difference(profile.towards(reference).of_tones(profile.tones), reference)
    print(f"Profile {profile.name}, from {len(thumbnails)} photographs: {output}")
    print(f"Colour difference from the reference: {before:.1f} as taken, {after:.1f} calibrated")
    print(f"Before and after: {sheet}")


def _fit_photographs(pipeline: "Pipeline", files: list[Path]) -> "list[list[Thumbnail]]":
    """The photographs that can be used, by patient. Ends the command if they are too few."""
    import random

    from calibration import MIN_PHOTOGRAPHS
    from edge_runtime.batch import screen_files, workers_for
    from edge_runtime.capture.decode import Photograph
    from edge_runtime.cli.progress import with_progress
    from edge_runtime.colour import thumbnail_of, why_unfit
    from edge_runtime.pipeline import Camera

    shuffled = random.Random(0).sample(files, len(files))  # so that an archive is sampled from end to end
    screened = screen_files(pipeline, shuffled, Camera(), workers_for(len(files)))
    patients: dict[str, list[Thumbnail]] = defaultdict(list)
    digests: set[str] = set()
    left_out: Counter[str] = Counter()
    for _, capture, result in with_progress(screened, min(len(files), ENOUGH_PHOTOGRAPHS), "Measuring"):
        outcome = result.record["outcome"]
        if outcome in ("rejected", "failed") or not result.screening or not isinstance(capture.content, Photograph):
            left_out[outcome] += 1
        elif reason := "repeated" if capture.digest in digests else why_unfit(result.screening):
            left_out[reason] += 1
        else:
            digests.add(capture.digest)
            patients[capture.identity.patient or capture.digest].append(thumbnail_of(capture.content, result.screening))
            if len(digests) == ENOUGH_PHOTOGRAPHS:
                break
    if left_out:
        typer.echo("Left out: " + ", ".join(f"{count} {why}" for why, count in left_out.most_common()), err=True)
    if len(digests) < MIN_PHOTOGRAPHS:
        fail(f"a profile needs at least {MIN_PHOTOGRAPHS} gradable photographs; found {len(digests)}", 1)
    if len(patients) < MIN_PATIENTS:
        fail(
            f"a profile needs photographs of at least {MIN_PATIENTS} patients, or it would take their colouring for "
            f"the camera's; found {len(patients)}",
            1,
        )
    return list(patients.values())
