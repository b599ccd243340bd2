"""A file that is cut short, or whose length was set before it was filled, is never screened."""

import cv2
import numpy as np
import pytest
from pydicom import uid

from edge_runtime.capture.blanks import has_unwritten_part
from edge_runtime.capture.decode import Photograph, decode
from edge_runtime.capture.reader import inspect_capture, read_capture
from tests.support.dicom import dicom, wrapping
from tests.support.formats import FORMATS
from tests.support.pictures import jpeg, saved, zeroed

FAULTS = {
    "cut short": lambda data, start: data[:start],
    "zeroed tail": zeroed,
    "zeroed page": lambda data, start: zeroed(data, start, 4096),
}


def reason(data):
    return getattr(read_capture(data, "a", 200).content, "reason", None)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_unfinished_file_is_damaged(small, kind, capfd):
    data = FORMATS[kind](small)
    places = [(fault, share) for fault in FAULTS for share in (0.16, 0.25, 0.5, 0.75, 0.84)]
    places += [(fault, share) for fault in ("cut short", "zeroed tail") for share in (0, 0.001, 0.03)]
    reasons = {(fault, share): reason(FAULTS[fault](data, int(share * len(data)))) for fault, share in places}
    assert reasons == dict.fromkeys(places, "damaged")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["jpeg", "jpeg optimised", "jpeg progressive", "jpeg with restarts", "png"])
def test_one_zeroed_sector_anywhere_is_noticed(small, kind):
    data = FORMATS[kind](small)
    starts = range(0, len(data) - 512, 512)
    assert {reason(zeroed(data, start, 512)) for start in starts} == {"damaged"}


@pytest.mark.parametrize("kind", ["jpeg", "jpeg progressive", "jpeg with a thumbnail", "png", "dicom", "dicom jpeg"])
def test_the_last_bytes_are_missed_without_decoding(small, kind):
    data = FORMATS[kind](small)
    assert {inspect_capture(data[:-count], "a").picture.reason for count in range(1, 14)} == {"damaged"}


def test_a_thumbnails_end_marker_is_not_the_files(small):
    data = FORMATS["jpeg with a thumbnail"](small)
    end = data.index(b"\xff\xd9") + 2
    assert (reason(data[:end]), reason(zeroed(data, end)), reason(data)) == ("damaged", "damaged", None)


def test_an_end_marker_after_a_cut_does_not_mend_it(small):
    cut = jpeg(small)[:9000] + b"\xff\xd9"
    assert (reason(cut), reason(wrapping(cut, small))) == ("damaged", "damaged")


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_short_jpeg_2000_stream_in_a_whole_file(small, share, ending):
    stream = saved(small, "JPEG2000", no_jp2=True)
    assert reason(dicom(small, uid.JPEG2000Lossless, stream[: int(share * len(stream))] + ending)) == "damaged"


def test_a_jpeg_2000_stream_that_lacks_a_tile(small):
    stream = saved(small, "JPEG2000", no_jp2=True, tile_size=(256, 256))
    assert reason(dicom(small, uid.JPEG2000Lossless, stream[: stream.rindex(b"\xff\x90")] + b"\xff\xd9")) == "damaged"


@pytest.mark.parametrize("kind", FORMATS)
def test_flat_black_is_no_hole(small, kind):
    clipped = cv2.copyMakeBorder(small[60:-60], 200, 200, 200, 200, cv2.BORDER_CONSTANT)
    cv2.putText(clipped, "EEEEEEEE 2027-01-02 OS", (5, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 220, 0), 3)
    assert reason(FORMATS[kind](clipped)) is None


def test_long_runs_of_zeros_can_be_a_whole_jpeg(small):
    data = jpeg(cv2.copyMakeBorder(small, 900, 900, 900, 900, cv2.BORDER_CONSTANT), optimize=True)
    assert bytes(2048) in data
    assert reason(data) is None


def test_a_black_patch_on_the_retina_is_no_hole(small):
    assert not has_unwritten_part(cv2.rectangle(small.copy(), (100, 150), (300, 250), (0, 0, 0), -1))


def test_real_files_raise_no_alarm_and_their_holes_do(real_data):
    random = np.random.default_rng(0)
    for path in sorted((real_data / "originals").iterdir()):
        data = path.read_bytes()
        photograph = decode(data, 512)
        assert isinstance(photograph, Photograph)
        assert not has_unwritten_part(photograph.pixels)
        for fault in FAULTS.values():
            assert reason(fault(data, int(random.uniform(0.1, 0.9) * len(data)))) == "damaged"


def test_a_photograph_that_stops_in_its_header_is_damaged_and_no_companion(small):
    data = dicom(small[:8, :8], sop_class=uid.VLPhotographicImageStorage)
    for end in range(132, data.index(b"\xe0\x7f\x10\x00")):
        assert (reason(data[:end]), reason(zeroed(data, end))) == ("damaged", "damaged"), end


def test_a_hole_that_the_decoder_takes_for_empty_blocks(real_data):
    data = (real_data / "originals" / "canon_cr2_shadow.jpg").read_bytes()
    assert reason(zeroed(data, 55_848, 512)) == "damaged"
