import json

import cv2
import numpy as np
import pytest

from calibration import CalibrationError, Profile, Thumbnail, difference, measure
from tests.support.eyes import patient, through

CAST = {"gamma": (1.3, 0.8, 0.65), "gain": (0.8, 0.9, 1.1)}
FORMAT_1 = """{"kind": "fundus-edge colour profile", "format": 1, "percentiles": [5, 15, 30, 50, 70, 85, 95, 99],
"red": [60, 68, 78, 92, 110, 132, 161, 232], "green": [22, 24, 27, 32, 39, 49, 70, 140],
"blue": [10, 12, 14, 16, 19, 23, 33, 73]}"""


def profile_of(**camera):
    return Profile.of([measure(patient(number, **camera)) for number in range(20)])


def changed(**keys):
    return json.dumps({**json.loads(FORMAT_1), **keys})


def test_tones_are_percentiles_of_the_field_alone():
    plain = patient(0)
    on_white = Thumbnail(np.where(plain.field[..., None], plain.pixels, 255).astype(np.uint8), plain.field)
    assert np.array_equal(measure(plain), measure(on_white))
    inner = np.hypot(*(np.mgrid[:160, :160] - 79.5)) < 0.85 * 79.5
    assert measure(plain)[[0, 3, 6]] == pytest.approx(np.percentile(plain.pixels[inner], [5, 50, 95], axis=0), abs=0.6)


@pytest.mark.parametrize("camera", [CAST, {"gamma": (0.7, 1.3, 1.6), "gain": 0.8}, {"gain": 0.4}])
def test_a_cast_is_undone_for_a_patient_who_was_not_in_the_fit(wanted, camera):
    correction, truth, seen = profile_of(**camera).towards(wanted), patient(99), patient(99, **camera)
    inside = truth.field > 0
    assert difference(seen.pixels[inside], truth.pixels[inside]) > 12
    assert difference(correction.apply(seen.pixels)[inside], truth.pixels[inside]) < 3


def test_pigmentation_and_lesions_survive(wanted):
    correction = profile_of(**CAST).towards(wanted)
    retina, darker, haemorrhage, exudate = colours = np.array(
        [[170, 70, 50], [120, 55, 40], [140, 40, 35], [220, 170, 70]]
    )
    after = correction.apply(through(colours[None], **CAST))[0]
    for index, other in enumerate((darker, haemorrhage, exudate), 1):
        assert difference(after[0], after[index]) == pytest.approx(difference(retina, other), rel=0.15)


def test_a_few_very_ill_patients_do_not_bend_the_profile():
    well = [patient(number) for number in range(20)]
    ill = [Thumbnail(cv2.circle(each.pixels.copy(), (80, 80), 50, (250, 230, 90), -1), each.field) for each in well[:4]]
    healthy, mixed = ([*map(measure, each)] for each in (well, ill + well[4:]))
    pull_on_a_mean = difference(np.mean(healthy, axis=0), np.mean(mixed, axis=0))
    assert difference(Profile.of(healthy).tones, Profile.of(mixed).tones) < pull_on_a_mean / 3


def test_curves_always_rise_from_black_and_leave_highlights_apart(wanted):
    rng = np.random.default_rng(0)
    for _ in range(200):
        tones = through(wanted, np.exp(rng.uniform(-0.5, 0.5, 3)), rng.uniform(0.3, 1.2, 3)).astype(float)
        table = Profile(tones).towards(wanted).table[:, 0].astype(int)
        assert (table[0] == 0).all() and (np.diff(table, axis=0) >= 0).all()
    dim = profile_of(gain=0.6).towards(wanted).table[:, 0, 0]
    assert dim[160] < dim[190] < dim[255] == 255  # a plain gain would have made all three white


def test_a_camera_without_blue_keeps_its_blue(wanted):
    assert profile_of(gain=(0.7, 1, 0)).towards(wanted).table[:, 0, 2].tolist() == list(range(256))


@pytest.mark.parametrize(("gain", "channel"), [((9, 1, 1), "red"), ((1, 0, 1), "green")])
def test_a_lost_channel_is_refused(gain, channel):
    with pytest.raises(CalibrationError, match=f"the {channel} channel"):
        profile_of(gain=gain)


def test_a_saved_profile_is_the_same_and_serves_for_any_reference(tmp_path, wanted):
    profile = profile_of(**CAST)
    profile.save(tmp_path / "camera.json")
    loaded = Profile.load(tmp_path / "camera.json")
    assert loaded.name == profile.name != profile_of().name
    assert [each.name for each in tmp_path.iterdir()] == ["camera.json"]
    for reference in (wanted, through(wanted, 1.2, (0.9, 1.1, 1))):
        assert difference(loaded.towards(reference).of_tones(profile.tones), reference) < 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_opens_under_its_name_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "camera.json").write_text(FORMAT_1, encoding)
    assert Profile.load(tmp_path / "camera.json").name == "colour-bc72841f"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a colour profile"),
        ("[]", "not a colour profile"),
        pytest.param("[" * 200_000, "not a colour profile", id="deep"),
        (FORMAT_1[:100], "not a colour profile"),
        (changed(format="1"), "not a colour profile"),
        (changed(format=2), "newer fundus-edge"),
        (changed(red=[1, 2]), "damaged"),
        (changed(red=None), "damaged"),
        (changed(red=[float("nan")] * 8), "damaged"),
        (changed(red=[90, 80, 70, 60, 50, 40, 30, 20]), "damaged"),
        (changed(green=[0] * 8), "damaged"),
        (changed(percentiles=[1, 2, 3, 4, 5, 6, 7, 8]), "damaged"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "camera.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        Profile.load(tmp_path / "camera.json")
