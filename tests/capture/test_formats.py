"""The same photograph gives the same pixels and the same result in every format."""

import io
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import uid

from edge_runtime.capture.decode import decode
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import read_capture
from edge_runtime.pipeline import Camera
from edge_runtime.screening.screener import Policy
from tests.support.dicom import dicom, wrapping
from tests.support.formats import FORMATS
from tests.support.pictures import exif, jpeg, saved, segment, ycbcr


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return cv2.absdiff(ours, theirs).mean()


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_pixels_in_silence(small, kind, capfd):
    data = FORMATS[kind](small)
    whole, half, quarter = (decode(data, field_pixels) for field_pixels in (400, 200, 100))
    assert (whole.scale, half.scale, quarter.scale) == (1, 2, 4)
    assert difference(whole.pixels, small) < 1.5
    assert difference(half.pixels, cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)) < 1.2
    assert quarter.pixels.shape == (101, 118, 3)
    assert quarter.pixels.dtype == np.uint8
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "kind", ["jpeg progressive", "jpeg turned", "png with alpha", "tiff 16-bit", "dicom ybr", "dicom jpeg"]
)
def test_every_format_gives_the_same_result(pipeline, retina, kind):
    camera = Camera(policy=Policy(ignore_quality=True))
    expected, got = (
        pipeline.process(read_capture(data, "a", pipeline.field_pixels), camera).record
        for data in (jpeg(retina), FORMATS[kind](retina))
    )
    assert (got["reasons"], got["eye"]) == (expected["reasons"], expected["eye"])
    assert got["field"] == pytest.approx(expected["field"], abs=3)
    for name, finding in expected["findings"].items():
        assert got["findings"][name]["score"] == pytest.approx(finding["score"], abs=0.08)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_followed(small, orientation):
    data = jpeg(small, exif=exif(orientation))
    assert difference(decode(data, 400).pixels, np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))) < 0.5


@pytest.mark.parametrize("tail", [b"\0" * 4096, b"\xff" * 99, b"\xff\xd8\xff\xd9 maker's notes"], ids=len)
@pytest.mark.parametrize("kind", ["jpeg", "jpeg progressive", "png", "tiff", "dicom", "dicom jpeg"])
def test_trailing_bytes_change_nothing(small, kind, tail):
    data = FORMATS[kind](small)
    plain, padded = read_capture(data, "a", 200), read_capture(data + tail, "a", 200)
    assert padded.digest == plain.digest
    assert np.array_equal(padded.content.pixels, plain.content.pixels)


@pytest.mark.parametrize("body", [b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0", b"JFIF\0\x07\x07" + bytes(7)])
def test_broken_metadata_do_not_spoil_a_jpeg(small, body):
    data = jpeg(small)
    odd = data[:2] + segment(0xE1 if body.startswith(b"Exif") else 0xE0, body) + data[2:]
    assert np.array_equal(decode(odd, 200).pixels, decode(data, 200).pixels)


def test_a_jpeg_2000_of_any_size_can_be_reduced(small):
    for rows in (401, 402):
        assert decode(dicom(small[:rows], uid.JPEG2000Lossless), 50).pixels.shape == (51, 59, 3)


def test_a_white_surround_shows_up_a_wrong_colour_label_too(small):
    white = np.where(small.any(axis=2, keepdims=True), small, 255).astype(np.uint8)
    assert difference(decode(dicom(ycbcr(white)), 400).pixels, white) < 1.5


def test_without_a_surround_a_wrong_colour_label_is_refused(small):
    crop = np.ascontiguousarray(small[100:300, 130:330])
    assert np.array_equal(decode(dicom(crop), 200).pixels, crop)
    for wrong in (dicom(ycbcr(crop)), dicom(crop, PhotometricInterpretation="YBR_FULL"), dicom(crop[..., ::-1])):
        with pytest.raises(Rejected, match="not_a_fundus"):
            decode(wrong, 200)


@pytest.mark.parametrize("kind", ["jpeg", "dicom"])
@pytest.mark.parametrize("spoil", [lambda pixels: pixels[..., ::-1], lambda pixels: ycbcr(ycbcr(pixels))])
def test_wrong_colours_are_never_graded(pipeline, retina, kind, spoil):
    capture = read_capture(FORMATS[kind](np.ascontiguousarray(spoil(retina))), "a", pipeline.field_pixels)
    assert pipeline.process(capture, Camera()).record["outcome"] == "rejected"


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda _: b"<html>A report</html>", "not_an_image"),
        (lambda _: b"%PDF-1.7", "not_an_image"),
        (lambda pixels: saved(pixels, "BMP"), "unsupported"),
        (lambda pixels: saved(pixels, "GIF"), "unsupported"),
        (lambda pixels: saved(pixels, "TIFF", compression="jpeg"), "unsupported"),
        (lambda pixels: saved(pixels[..., 0].astype(np.float32), "TIFF"), "unsupported"),
        (lambda pixels: saved(pixels, "TIFF", save_all=True, append_images=[Image.fromarray(pixels)]), "unsupported"),
        (lambda pixels: dicom(pixels, uid.JPEGLSLossless, b"\xff\xd8\xff\xf7" * 9), "unsupported"),
        (lambda pixels: wrapping(b"not a JPEG at all", pixels), "damaged"),
        (lambda pixels: dicom(pixels, Columns=400), "damaged"),
    ],
)
def test_what_cannot_be_read_has_a_reason(small, write, reason):
    assert read_capture(write(small), "a.jpg", 200).content.reason == reason


def test_a_tiff_may_carry_a_thumbnail_page(small):
    data = saved(small, "TIFF", save_all=True, append_images=[Image.fromarray(small[::8, ::8])])
    assert np.array_equal(decode(data, 400).pixels, small)


def test_a_jpeg_needs_neither_pydicom_nor_pillow():
    script = """if True:
        import sys
        from edge_runtime.capture.reader import read_file
        from edge_runtime.demo import PHOTOGRAPH
        print(read_file(PHOTOGRAPH, "a.jpg", 512).content.scale, {"pydicom", "PIL"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2.0 set()\n"
