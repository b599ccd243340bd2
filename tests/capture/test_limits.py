"""What is past a limit is refused from its header alone."""

import os
import struct
import tracemalloc

import pytest
from pydicom import uid

from edge_runtime.capture import limits
from edge_runtime.capture.picture import Picture
from edge_runtime.capture.reader import inspect_capture, read_file
from tests.support.dicom import dicom, raw_data, wrapping
from tests.support.pictures import jpeg, saved, segment


def reason(data):
    return inspect_capture(data, "a").picture.reason


def patched(data, position, new):
    return data[:position] + new + data[position + len(new) :]


def huge_jpeg(pixels, height=9000, width=9000):
    data = jpeg(pixels)
    return patched(data, data.index(b"\xff\xc0") + 5, struct.pack(">HH", height, width))


def huge_jpeg2000(pixels):
    stream = patched(saved(pixels, "JPEG2000", no_jp2=True), 8, struct.pack(">II", 9000, 9000))
    return dicom(pixels, uid.JPEG2000Lossless, stream)


def huge_tiff(pixels):
    return patched(patched(saved(pixels, "TIFF"), 18, struct.pack("<I", 9000)), 30, struct.pack("<I", 9000))


def before_pixels(data, elements):
    return data.replace(b"\xe0\x7f\x10\x00", elements + b"\xe0\x7f\x10\x00", 1)


def nested(depth, *, defined, explicit):
    inner = b""
    for _ in range(depth):
        item = struct.pack("<HHI", 0xFFFE, 0xE000, len(inner) if defined else 0xFFFFFFFF) + inner
        item += b"" if defined else struct.pack("<HHIHHI", 0xFFFE, 0xE00D, 0, 0xFFFE, 0xE0DD, 0)
        length = struct.pack("<I", len(item) if defined else 0xFFFFFFFF)
        inner = b"\x40\x00\x30\xa7" + (b"SQ\0\0" if explicit else b"") + length + item
    return inner


@pytest.mark.parametrize(
    "write",
    [
        huge_jpeg,
        huge_jpeg2000,
        huge_tiff,
        lambda pixels: huge_jpeg(pixels, 8, 60_000),
        lambda pixels: patched(saved(pixels, "PNG"), 16, struct.pack(">II", 9000, 9000)),
        lambda pixels: dicom(pixels, Rows=9000, Columns=9000),
        lambda pixels: wrapping(huge_jpeg(pixels), pixels),
        lambda pixels: dicom(pixels, NumberOfFrames=limits.MAX_FRAMES + 1),
        lambda pixels: before_pixels(dicom(pixels), b"\x41\x00\x00\x10LO\0\0" * limits.MAX_PARTS),
        lambda pixels: b"\xff\xd8" + segment(0xFE, b"") * limits.MAX_PARTS + jpeg(pixels)[2:],
        lambda pixels: jpeg(pixels)[:-2] + segment(0xDA, b"\1\1\0\0\x3f\0") * limits.MAX_SCANS + b"\xff\xd9",
        lambda pixels: saved(pixels, "PNG")[:33] + b"\0\0\0\0tEXt\0\0\0\0" * limits.MAX_PARTS,
    ],
)
def test_too_large(small, write):
    assert reason(write(small[:64, :64])) == "too_large"


def test_a_photograph_of_50_megapixels_is_within_the_limits(small):
    assert isinstance(inspect_capture(huge_jpeg(small, 5792, 8688), "a").picture, Picture)


@pytest.mark.parametrize("defined", [True, False])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_nesting(small, syntax, defined):
    def file(depth):
        return before_pixels(dicom(small, syntax), nested(depth, defined=defined, explicit=not syntax.is_implicit_VR))

    assert isinstance(inspect_capture(file(limits.MAX_NESTING), "a").picture, Picture)
    assert reason(file(limits.MAX_NESTING + 1)) == reason(file(3000)) == "too_large"


def test_tiff_pages_in_a_ring(small):
    data = saved(small, "TIFF")
    assert reason(patched(data, 10 + 12 * data[8], struct.pack("<I", 8))) == "too_large"


def test_a_file_that_is_too_large_is_not_read(tmp_path, small):
    for name, start in {"20270102_4711_R_001.JPG": jpeg(small), "raw.dcm": raw_data()}.items():
        (tmp_path / name).write_bytes(start)
        os.truncate(tmp_path / name, limits.MAX_FILE_BYTES + 1)
    tracemalloc.start()
    capture = read_file(tmp_path / "20270102_4711_R_001.JPG", "20270102_4711_R_001.JPG", 512)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (capture.content.reason, capture.identity.patient) == ("too_large", "4711")
    assert peak < 2**20
    assert read_file(tmp_path / "raw.dcm", "raw.dcm", 512).companion


def test_what_is_no_file_is_an_os_error(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for name in ("pipe.jpg", "missing.jpg"):
        with pytest.raises(OSError, match=r"regular|No such"):
            read_file(tmp_path / name, name, 512)
