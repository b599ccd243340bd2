from dataclasses import replace

import cv2
import numpy as np
import pytest

from calibration import Tracker, measure, typical
from tests.support.eyes import patient

CAST = {"gamma": (1.3, 0.8, 0.65), "gain": (0.8, 0.9, 1.1)}


def see(tracker, wanted, patients, **camera):
    for _ in range(patients):
        tracker.observe(patient(tracker.patients, **camera), wanted)
    return tracker


def speck(shade):
    spot = cv2.circle(np.zeros((160, 160, 3), np.float32), (45, 40), 3, (1, 1, 1), cv2.FILLED)
    return 1 + shade * cv2.GaussianBlur(spot, (0, 0), 1)


def test_a_profile_is_checked_on_ten_more_patients_then_frozen_across_restarts(tmp_path, wanted):
    see(Tracker(tmp_path), wanted, 15, **CAST)
    tracker = see(Tracker(tmp_path), wanted, 14, **CAST)
    assert (tracker.patients, tracker.profile) == (29, None)
    name = see(tracker, wanted, 1, **CAST).profile.name
    assert see(Tracker(tmp_path), wanted, 40, gain=0.5).profile.name == name


def test_a_profile_that_does_not_help_later_patients_stays_off_until_one_does(tmp_path, wanted):
    tracker = see(Tracker(tmp_path), wanted, 20, **CAST)
    assert see(tracker, wanted, 10, gain=(1, 0.7, 0.5)).profile is None
    assert not (tmp_path / "profile.json").exists()
    assert see(tracker, wanted, 20, gain=(1, 0.7, 0.5)).profile is not None


def test_a_steady_camera_that_matches_the_reference_gets_no_profile_no_warning_and_no_growing_file(tmp_path):
    wanted = typical([measure(patient(number)) for number in range(120)])
    tracker, sizes = Tracker(tmp_path), []
    for _ in range(120):
        assert (see(tracker, wanted, 1).profile, tracker.warnings) == (None, ())
        sizes.append((tmp_path / "history.npz").stat().st_size)
    assert sizes[90] == sizes[-1]


@pytest.mark.parametrize(("gain", "word"), [(0.7, "% darker"), (1.3, "brighter"), ((1, 1, 0.75), "white balance")])
def test_drift_is_warned_of_also_after_a_restart(tmp_path, wanted, gain, word):
    tracker = see(Tracker(tmp_path), wanted, 30)
    (warning,) = see(tracker, wanted, 20, gain=gain).warnings
    assert word in warning
    assert Tracker(tmp_path).warnings == (warning,)


@pytest.mark.parametrize("shade", [-0.15, 0.2])
def test_a_mark_that_stays_put_is_warned_of_until_the_lens_is_cleaned(tmp_path, wanted, shade):
    tracker = see(Tracker(tmp_path), wanted, 5, gain=speck(shade))
    assert tracker.warnings == ()
    (warning,) = see(tracker, wanted, 20, gain=speck(shade)).warnings
    assert "top left" in warning and "Clean" in warning
    assert see(tracker, wanted, 20).warnings == ()


def test_a_fovea_in_the_same_place_and_vignetting_are_no_dirt(tmp_path, wanted):
    vignette = np.exp(-1.2 * (np.hypot(*(np.mgrid[:160, :160] - 80)) / 80) ** 2)[..., None]
    tracker = Tracker(tmp_path)
    for number in range(30):
        tracker.observe(replace(patient(number, gain=speck(-0.3) * vignette), landmarks=((45, 40, 12),)), wanted)
    assert tracker.warnings == ()


@pytest.mark.parametrize("kept", [0, 3, 50_000])
def test_a_damaged_history_is_set_aside_and_the_profile_kept(tmp_path, wanted, kept):
    name, history = see(Tracker(tmp_path), wanted, 30, **CAST).profile.name, tmp_path / "history.npz"
    history.write_bytes(history.read_bytes()[:kept])
    tracker = see(Tracker(tmp_path), wanted, 1)
    assert (tracker.profile.name, tracker.patients) == (name, 1)
    assert (tmp_path / "history.damaged").stat().st_size == kept


@pytest.mark.parametrize(
    ("name", "write"),
    [("history.npz", lambda path: np.savez(path, format=2)), ("profile.json", lambda path: path.write_text("{"))],
)
def test_a_newer_history_or_a_damaged_profile_is_reported_and_never_overwritten(tmp_path, wanted, name, write):
    write(tmp_path / name)
    before = (tmp_path / name).read_bytes()
    tracker = see(Tracker(tmp_path), wanted, 30, **CAST)
    assert tracker.profile is None and name in tracker.warnings[0]
    assert (tmp_path / name).read_bytes() == before


def test_a_profile_that_cannot_be_saved_is_not_used_until_it_can(tmp_path, wanted):
    (tmp_path / "camera").touch()
    tracker = see(Tracker(tmp_path / "camera"), wanted, 30, **CAST)
    assert tracker.profile is None and "cannot be saved" in tracker.warnings[0]
    (tmp_path / "camera").unlink()
    assert see(tracker, wanted, 10, **CAST).profile and tracker.warnings == ()
