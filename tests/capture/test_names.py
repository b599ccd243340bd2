from datetime import date, datetime

import pytest

from edge_runtime.capture.identity import Identity
from edge_runtime.capture.names import PRESETS, PatternError, check_pattern, is_capture_name, read_name

DAY, MOMENT = date(2027, 1, 2), datetime(2027, 1, 2, 10, 15, 30)
UID = "1.2.276.0.75.2.1.10.0.1"

KNOWN = [
    ("topcon-nw400", "20270102_4711_R_001.JPG", "4711", "right", DAY),
    ("topcon-nw400", "2027/01/20270102_AB-0042_l_002 - Copy (2).jpeg", "AB-0042", "left", DAY),
    ("topcon-nw400", "20270102_19550312_R_001.JPG", "19550312", "right", DAY),
    ("topcon-pc", "4711_20270102_101530_Color_L_001.tif", "4711", "left", MOMENT),
    ("topcon-pc-names", "4711_VAN OS_OD MARIE_02012027_101530_Color_R_001.jpg", "4711", "right", MOMENT),
    ("topcon-pc-names", "4711_OS_José_02012027_101530_Color_R_001.jpg", "4711", "right", MOMENT),
    ("canon-cr2", "4711_20270102101530_L_CR2_001.jpg", "4711", "left", MOMENT),
    ("canon-cr2", "4711_20270102_101530_L_1.jpg", "4711", "left", MOMENT),
    ("canon-cr2", "00012345_20270102_R_001.jpg", "00012345", "right", DAY),
    ("zeiss-clarus", "Os_Od_4711_19550312_Female_Single_Color_20270102101530_OD_1.jpg", "4711", "right", MOMENT),
    ("archive", f"OD_Ann_19550312_20270102_1015_3_OS_{UID}.dcm", None, "left", MOMENT.replace(second=0)),
    ("dicom-uid", UID, None, None, None),
    ("trial", "S017\\S017_Retina_OS_2027-01-02_10-15-30.dcm", "S017", "left", MOMENT),
]


@pytest.mark.parametrize(("preset", "name", "patient", "eye", "taken"), KNOWN)
def test_presets_need_no_settings(preset, name, patient, eye, taken):
    reading = read_name(name)
    assert (reading.patterns, reading.identity) == ((preset,), Identity(patient, eye, taken))
    assert read_name(name, preset) == reading
    assert is_capture_name(name)
    assert not reading.other_mode


def test_every_preset_has_an_example():
    assert {preset for preset, *_ in KNOWN} == set(PRESETS)


def test_an_identifier_that_looks_like_a_date_needs_the_preset():
    name = "20270102_20110304_R_001.JPG"
    assert read_name(name).identity == Identity(eye="right")
    assert read_name(name, "topcon-nw400").identity.patient == "20110304"
    assert read_name(name, "canon-cr2").identity.patient == "20270102"


@pytest.mark.parametrize(
    ("name", "eye"),
    [
        ("IMG_20270102_R_1.jpg", "right"),
        ("20270102_AB_12_R_001.JPG", "right"),
        ("20271399_4711_L_001.JPG", "left"),
        ("20270102_Unknown_L_001.JPG", "left"),
        ("20270102_0000_L_001.JPG", "left"),
        ("20270102_47\x1b11_L_001.JPG", "left"),
        ("20270102_\udcff_L_001.JPG", "left"),
        ("16_left.jpeg", "left"),
        ("scan_OD.png", "right"),
        ("WOOD_ROSS_1.jpg", None),
        ("VAN OS_Ann_1.jpg", None),
        ("OS_Ann_1.jpg", None),
        ("Smith_R_1.jpg", None),
        ("Wright.jpg", None),
        ("scan_OD_OS.jpg", None),
    ],
)
def test_a_patient_is_never_guessed(name, eye):
    identity = read_name(name).identity
    assert (identity.patient, identity.eye) == (None, eye)


@pytest.mark.parametrize("mode", ["Widefield_Color", "Single_FAF-Green", "Single_IR", "External_Color"])
def test_other_modes_are_told_from_surnames(mode):
    assert read_name(f"Doe_Ann_4711_19550312_F_{mode}_20270102101530_OD_1.jpg").other_mode
    assert not read_name("Ir_Fa_4711_19550312_F_Single_Color_20270102101530_OD_1.jpg").other_mode


@pytest.mark.parametrize(
    ("pattern", "name", "identity"),
    [
        ("{patient}/{date}-{eye}-{number}", "old/A 17/20270102-od-3.png", Identity("A 17", "right", DAY)),
        ("({patient}) {date_mdy} {time}*.jpg", "(4711) 01.02.2027 101530 x.JPG", Identity("4711", None, MOMENT)),
        ("{patient}-{eye}", "20270102_4711_R_001.JPG", Identity(eye="right")),
        ("none", "20270102_4711_R_001.JPG", Identity()),
    ],
)
def test_a_sites_own_pattern(pattern, name, identity):
    assert read_name(name, check_pattern(pattern)).identity == identity


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("topcon", "topcon-nw400"),
        ("{id}_{eye}", "{patient}"),
        ("{patient_{eye}", "not a field"),
        ("{patient}_{date}_{date_dmy}", "once each"),
        ("{patient}{date}", "separator"),
        ("*_*_*_{eye}", "{text}"),
    ],
)
def test_a_wrong_pattern_says_how_to_mend_it(pattern, advice):
    with pytest.raises(PatternError) as error:
        check_pattern(pattern)
    assert advice in str(error.value)


@pytest.mark.parametrize(
    "name",
    [
        *("Thumbs.db", "sub/desktop.ini", ".DS_Store", "._a.jpg", ".a.jpg.Xk3f9a", ".sync/a.jpg", "@eaDir/a.jpg/b.jpg"),
        *("a.jpg.tmp", "a.jpg.part", "a.JPG~", "~$a.jpg", "a.jpg.crdownload", "$RECYCLE.BIN/a.jpg", "a.jpg.!sync"),
        *("S017/report.html", "a.PDF", "a.xml", "a.CR2", "DICOMDIR", "4711_A_B_02012027_101530_OCTReport_R_001.jpg"),
        "a.jpg:Zone.Identifier",
    ],
)
def test_what_lies_beside_photographs(name):
    assert not is_capture_name(name)


@pytest.mark.parametrize(
    "name", ["a.JPG", "./a.tiff", "../a.png", "v1.x/IM000001", f"OP.{UID}", f"{UID}.dcm", "a.bmp", "Reportage_1.jpg"]
)
def test_what_may_be_a_capture(name):
    assert is_capture_name(name)
