"""Whose a capture is, and when two files are one capture."""

import pickle
import subprocess
import sys
from datetime import date, datetime

import cv2
import numpy as np
import pytest
from pydicom import Dataset, uid

from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import inspect_capture, read_capture
from edge_runtime.capture.twins import Twins
from tests.support.dicom import converted, dicom, raw_data, report, wrapping
from tests.support.pictures import jpeg, with_thumbnail, without_colour_marks

STEM = "4711_Retina_OS_20270102_101530"


def read(data, name="1.2.3", field_pixels=400):
    return read_capture(data, name, field_pixels)


def test_the_header_gives_the_identity(small):
    data = dicom(
        small, AcquisitionDateTime="20270102101530.25+0100", StudyInstanceUID="1.2.3", SOPInstanceUID="1.2.3.4"
    )
    identity = read(data).identity
    assert (identity.patient, identity.eye, identity.taken) == ("4711", "left", datetime(2027, 1, 2, 10, 15, 30))
    assert (identity.study_uid, identity.instance_uid) == ("1.2.3", "1.2.3.4")
    assert identity.class_uid == uid.OphthalmicPhotography8BitImageStorage


def test_a_canon_header(small):
    elements = {"SpecificCharacterSet": "GB18030", "PatientID": "眼科17", "ImageLaterality": None, "Laterality": "R"}
    identity = read(dicom(small, StudyDate="20270102", StudyTime="0800", **elements)).identity
    assert (identity.patient, identity.eye, identity.taken) == ("眼科17", "right", date(2027, 1, 2))


def test_a_topcon_header_with_both_eyes(small):
    capture = read(dicom(small, PixelSpacing=[0, 0], ImageLaterality="B", Laterality="R"))
    assert capture.identity.eye is None
    assert isinstance(capture.content, Photograph)


def test_an_icon_and_other_identifiers_are_not_the_photographs(small):
    icon, other = Dataset(), Dataset()
    icon.Rows, other.PatientID = 2, "999"
    icon.add_new("PixelData", "OB", bytes(12))
    capture = read(dicom(small, IconImageSequence=[icon], OtherPatientIDsSequence=[other]))
    assert capture.identity.patient == "4711"
    assert np.array_equal(capture.content.pixels, small)


@pytest.mark.parametrize(
    ("header", "name", "patient", "conflict"),
    [
        ("4711", "4711", "4711", False),
        ("ab/12", "AB-12", "ab/12", False),
        ("", "4711", "4711", False),
        ("Anonymous", "4711", "4711", False),
        ("4711", "4712", None, True),
        ("4711", "04711", None, True),
    ],
)
def test_a_disputed_patient_is_unknown(small, header, name, patient, conflict):
    identity = read(dicom(small, PatientID=header), f"20270102_{name}_R_001.dcm").identity
    assert (identity.patient, identity.patient_conflict, identity.eye) == (patient, conflict, "left")


@pytest.mark.parametrize(
    "elements",
    [
        *({"ImageType": ["ORIGINAL", "PRIMARY", "", light]} for light in ("REDFREE", "FA", "ICG")),
        {"HorizontalFieldOfView": 133.0},
        {"ManufacturerModelName": "CLARUS 700"},
        {"sop_class": uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage},
        {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"},
        {"NumberOfFrames": 2},
    ],
)
def test_pictures_that_a_colour_model_cannot_grade(small, elements):
    capture = read(dicom(small, **elements))
    assert (capture.content.reason, capture.companion, capture.identity.patient) == ("unsupported", False, "4711")


def test_a_name_can_say_so_too(small):
    capture = read(jpeg(small), "4711_20270102_101530_RedFree_L_001.jpg")
    assert (capture.content.reason, capture.identity.patient) == ("unsupported", "4711")


def test_raw_data_and_reports_are_companions(small):
    screenshot = dicom(small, sop_class=uid.SecondaryCaptureImageStorage, Modality="OPT")
    for data in (raw_data(), raw_data()[:-9], report(), screenshot):
        assert inspect_capture(data, "a").companion
        assert pickle.loads(pickle.dumps(read(data))).companion


def test_odd_values_reach_no_log(small):
    data = dicom(small, SOPInstanceUID="1.2.345678", SpecificCharacterSet="ISO_IR 192", PatientID="MARK")
    odd = data.replace(b"1.2.345678", b"1.2.SECRET").replace(b"MARK", b"MA\xffK")
    script = """if True:
        import logging, sys
        from edge_runtime.capture.reader import inspect_capture
        logging.basicConfig(level=logging.DEBUG)
        identity = inspect_capture(sys.stdin.buffer.read(), "a").identity
        print(identity.patient, identity.instance_uid, identity.eye)
    """
    done = subprocess.run([sys.executable, "-c", script], input=odd, capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"None None left\n", b"")


def test_a_jpeg_and_the_dicom_around_it_are_one_capture(small):
    data = with_thumbnail(jpeg(small))
    plain = read(data, f"{STEM}.jpg")
    for wrapped in (
        wrapping(data, small),
        wrapping(without_colour_marks(jpeg(small)), small),
        converted(data, "img2dcm", "-vlp", "-k", "PatientID=4711"),
    ):
        inspection = inspect_capture(wrapped, "1.2.3")
        assert (inspection.digest, inspection.id, inspection.read(400).id) == (plain.digest, plain.id, plain.id)


def test_another_patient_is_another_capture_of_the_same_picture(small):
    first, second = (read(jpeg(small), f"20270102_{patient}_R_001.JPG") for patient in (1, 2))
    assert first.digest == second.digest
    assert first.id != second.id


def test_the_least_change_is_another_picture_whatever_its_uid(small):
    changed = small.copy()
    changed[200, 200, 0] ^= 1
    assert read(dicom(small, SOPInstanceUID="1.2")).digest != read(dicom(changed, SOPInstanceUID="1.2")).digest


def test_two_empty_files_each_have_an_outcome():
    assert read(b"", "a.jpg").id != read(b"", "b.jpg").id


def united(first, second):
    twins = Twins()
    return twins.unite(first).digest == twins.unite(second).digest


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_a_capture_that_was_encoded_twice_counts_once(retina, syntax):
    plain = read(jpeg(retina, quality=85), f"{STEM}.jpg")
    by_name = read(dicom(retina, syntax), f"{STEM}.dcm")
    by_time = read(dicom(retina, syntax, AcquisitionDateTime="20270102101530"))
    assert plain.digest != by_name.digest
    assert united(plain, by_name)
    assert united(by_time, plain)


def test_likeness_alone_joins_nothing(retina):
    plain = read(jpeg(retina), f"{STEM}.jpg")
    assert not united(plain, read(dicom(retina, AcquisitionDateTime="20270102101531")))
    assert not united(plain, read(dicom(retina, ImageLaterality="R"), f"{STEM}.dcm"))
    assert not united(plain, read(jpeg(retina, quality=94), f"{STEM}.jpg"))


@pytest.mark.parametrize(
    "retake",
    [
        lambda pixels: np.roll(pixels, 5, axis=1),
        lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3),
        lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.95),
    ],
)
def test_a_retake_under_the_same_name_is_another_capture(retina, retake):
    assert not united(read(jpeg(retina), f"{STEM}.jpg"), read(dicom(retake(retina)), f"{STEM}.dcm"))
