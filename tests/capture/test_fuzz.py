"""Seeded fuzzing. FUNDUS_FUZZ=100 runs a hundred times as many cases."""

import os
import random

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.names import PatternError, check_pattern, is_capture_name, read_name
from edge_runtime.capture.reader import read_capture
from tests.support.formats import FORMATS

CASES = 100 * int(os.environ.get("FUNDUS_FUZZ", "1"))
EXTREMES = [b"\0", b"\1", b"\xff", b"\x7f", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xd9", b"\xfe\xff\x00\xe0", b"SQ"]

seeded = settings(max_examples=2 * CASES, derandomize=True, deadline=None, database=None)
words = ["20270102", "02012027", "101530", "999999", "4711", "R", "OS", "Color", "Retina", "001", "F", "1.2.3", ""]
names = st.lists(st.sampled_from(words) | st.text(max_size=4), max_size=11).map("_".join)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        # Headers lie at either end.
        start = rng.choice([rng.randrange(len(data)), rng.randrange(min(900, len(data))), -rng.randrange(1, 200)])
        new = rng.choice([rng.choice(EXTREMES), rng.randbytes(rng.randint(1, 4))])
        data[start : start + rng.choice([len(new)] * 6 + [0, 9])] = new
    return bytes(data)


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize("kind", FORMATS)
def test_a_spoilt_file_gives_a_photograph_or_a_reason(small, kind, capfd):
    data, rng = FORMATS[kind](cv2.resize(small, (56, 48), interpolation=cv2.INTER_AREA)), random.Random(kind)
    outcomes = set()
    for _ in range(CASES):
        content = read_capture(mutated(data, rng), "a", 12).content
        outcomes.add(getattr(content, "reason", "read"))
        if isinstance(content, Rejected):
            assert "4711" not in content.detail
        else:
            assert (content.pixels.dtype, content.pixels.shape[2:]) == (np.uint8, (3,))
    assert "damaged" in outcomes
    assert capfd.readouterr().out == ""


@seeded
@given(names)
def test_a_patient_is_always_a_whole_part_of_the_name(name):
    assert is_capture_name(name) in (True, False)
    patient = read_name(f"{name}.jpg").identity.patient
    assert patient is None or patient in [part.strip() for part in name.replace("\\", "_").replace("/", "_").split("_")]


@seeded
@given(st.text("ABCxyz0123456789-", min_size=1, max_size=12), st.sampled_from("RL"))
def test_a_known_name_gives_its_patient_or_none(patient, eye):
    for name in (f"20270102_{patient}_{eye}_001.JPG", f"{patient}_20270102101530_{eye}_1.jpg"):
        assert read_name(name).identity.patient in (patient, None)


@seeded
@given(st.lists(st.sampled_from([*"_*/{}(\\.", "{patient}", "{eye}", "{date}", "{time}", "{mode}", "{text}"])), names)
def test_a_pattern_works_or_is_refused(pieces, name):
    try:
        pattern = check_pattern("".join(pieces))
    except PatternError:
        return
    assert read_name(name, pattern).patterns in ((), (pattern,))
