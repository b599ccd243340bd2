"""Calibration as screening, the daemon and `fundus-edge calibrate` use it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from calibration import Profile, difference
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.reader import read_capture
from edge_runtime.cli.commands import calibrate
from edge_runtime.cli.main import app
from edge_runtime.colour import CameraColour, colour_reference, load_calibration
from edge_runtime.pipeline import Camera
from tests.support.eyes import eye, through

CAST = {"gamma": (1.1, 0.85, 0.8), "gain": (0.85, 1.0, 1.0)}


def photograph(number):
    return eye(number, size=640, turn=6)


def jpeg(pixels):
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


@pytest.fixture(scope="module")
def manifest(reference):
    table = colour_reference(photograph(100 + number) for number in range(12))
    return Manifest.model_validate({**reference.manifest.model_dump(), "colour_reference": table})


@pytest.fixture(scope="module")
def ours(pipeline, manifest):
    return replace(pipeline, screener=replace(pipeline.screener, manifest=manifest))


@pytest.fixture(scope="module")
def files():
    return [jpeg(through(photograph(number), **CAST)) for number in range(20)]


@pytest.fixture
def run(ours, files, tmp_path, monkeypatch):
    monkeypatch.setattr(calibrate, "open_pipeline", lambda *_: ours)
    (tmp_path / "in").mkdir()

    def run(contents=files, name=lambda number: f"{number}.jpg", output=tmp_path / "out/room.json"):
        for number, data in enumerate(contents):
            (tmp_path / "in" / name(number)).write_bytes(data)
        return CliRunner().invoke(app, ["calibrate", str(tmp_path / "in"), "--output", str(output)])

    return run


@pytest.fixture(scope="module")
def screened(ours, files):
    """Gives one screened photograph as any patient's capture."""
    capture = read_capture(files[0], "a.jpg", ours.field_pixels)
    result = ours.process(capture, Camera())

    def screened(patient, digest):
        record = {**result.record, "patient": patient}
        return replace(capture, identity=Identity(patient), digest=str(digest)), replace(result, record=record)

    return screened


def test_calibrate_writes_a_sheet_and_a_profile_that_undoes_the_cast_and_is_named_in_results(
    run, ours, files, tmp_path
):
    outcome = run([*files, b"no picture"])
    assert outcome.exit_code == 0, outcome.output
    assert "Left out: 1 rejected" in outcome.stderr
    calibration = load_calibration(tmp_path / "out/room.json", ours.screener.manifest)
    truth = photograph(50)[200:400, 200:400]
    assert difference(calibration.apply(through(truth, **CAST)), truth) < difference(through(truth, **CAST), truth) / 3
    capture = read_capture(files[0], "a.jpg", ours.field_pixels)
    record = ours.process(capture, Camera(calibration=calibration)).record
    assert record["calibration"] == calibration.name and calibration.name in outcome.stdout
    assert cv2.imread(str(tmp_path / "out/room.sheet.png")).shape[1] > 1000


def test_too_few_repeated_and_unfit_photographs_are_refused_and_nothing_is_written(run, files, tmp_path):
    outcome = run([*files[:3], *[files[0]] * 17, jpeg(photograph(0) // 40)])
    assert outcome.exit_code == 1
    assert "17 repeated" in outcome.stderr and "at least 20 gradable photographs; found 3" in outcome.stderr
    assert not (tmp_path / "out").exists()


def test_twenty_photographs_of_two_patients_are_refused(run):
    outcome = run(name=lambda number: f"20270102_{4711 + number % 2}_L_{number + 1:03}.JPG")
    assert outcome.exit_code == 1 and "at least 10 patients" in outcome.stderr


def test_a_photograph_is_never_overwritten(run, files, tmp_path):
    assert run(output=tmp_path / "in/0.jpg").exit_code == 2
    assert (tmp_path / "in/0.jpg").read_bytes() == files[0]


def test_the_daemon_switches_on_by_patients_not_captures_and_stores_no_identifier(tmp_path, screened, manifest):
    colour = CameraColour(tmp_path)
    for number in range(60):
        assert colour.calibration(manifest) is None or number == 59
        colour.observe(*screened(f"MARKED{number // 2}", number), manifest)
    calibration = colour.calibration(manifest)
    assert calibration is colour.calibration(manifest)
    assert calibration.name == colour.summary == CameraColour(tmp_path).calibration(manifest).name
    assert not any(b"MARKED" in each.read_bytes() for each in tmp_path.iterdir())

    darker = {**manifest.colour_reference, "red": tuple(0.8 * each for each in manifest.colour_reference["red"])}
    renewed = colour.calibration(manifest.model_copy(update={"colour_reference": darker}))
    grey = np.full((1, 1, 3), 100, np.uint8)
    assert renewed.name == calibration.name
    assert renewed.apply(grey)[0, 0, 0] == pytest.approx(0.8 * calibration.apply(grey)[0, 0, 0], abs=2)
    assert colour.calibration(manifest.model_copy(update={"colour_reference": None})) is None


def test_what_counts_as_a_patient(tmp_path, screened, ours, manifest):
    colour = CameraColour(tmp_path)
    for data in (b"no picture", jpeg(photograph(0) // 40)):
        capture = read_capture(data, "a.jpg", ours.field_pixels)
        colour.observe(replace(capture, identity=Identity("a")), ours.process(capture, Camera()), manifest)
    assert colour.summary.endswith(": 0")
    colour.observe(*screened("a", "same picture"), manifest)
    colour.observe(*screened("corrected", "same picture"), manifest)
    assert colour.summary.endswith(": 1")
    for number in range(4):
        colour.observe(*screened(None, number), manifest)
    assert colour.summary.endswith(": 3")


def test_a_camera_that_is_not_automatic_never_gets_a_profile(tmp_path, screened, manifest):
    colour = CameraColour(tmp_path, automatic=False)
    for number in range(30):
        colour.observe(*screened(str(number), f"picture {number}"), manifest)
    assert colour.calibration(manifest) is None and not (tmp_path / "profile.json").exists()
    assert "mark stays" in colour.warnings[0]  # the same vessels thirty times


@pytest.mark.parametrize(
    ("table", "message"), [(None, "has no colour reference"), ({"mean": (1.0,)}, "cannot be used")]
)
def test_a_bundle_without_a_usable_reference_is_refused(tmp_path, manifest, wanted, table, message):
    Profile.of([wanted]).save(tmp_path / "room.json")
    with pytest.raises(ValueError, match=message):
        load_calibration(tmp_path / "room.json", manifest.model_copy(update={"colour_reference": table}))
