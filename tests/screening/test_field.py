import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.screening.field import find_field
from edge_runtime.screening.pyramid import Pyramid


def frame(width=1200, height=800, x=600, y=400, radius=380, colour=(170, 80, 40), surround=0):
    pixels = np.full((height, width, 3), surround, np.uint8)
    return cv2.circle(pixels, (x, y), radius, colour, -1)


def assert_circle(pixels, x=600, y=400, radius=380):
    field = find_field(Pyramid(pixels))
    assert field.has_edge
    assert (field.x, field.y, field.radius_x, field.radius_y) == pytest.approx(
        (x, y, radius, radius), abs=radius * 0.02
    )
    return field


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    height=st.integers(300, 1100),
    aspect=st.floats(1.0, 1.6),
    size=st.floats(0.38, 0.62),
    shift=st.floats(-0.04, 0.04),
    surround=st.sampled_from([0, 8, 128, 255]),
)
def test_any_circle_is_found_however_it_is_clipped_or_surrounded(height, aspect, size, shift, surround):
    width = int(height * aspect)
    x, y, radius = int(width * (0.5 + shift)), height // 2, int(min(height * size, width * 0.55))
    assert_circle(frame(width, height, x, y, radius, surround=surround), x, y, radius)


def test_burnt_in_text_and_a_notch_do_not_move_the_circle():
    pixels = frame()
    cv2.putText(pixels, "4711 OD 2027-01-02", (5, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (255, 255, 255), 6)
    cv2.rectangle(pixels, (850, 110), (910, 170), (170, 80, 40), -1)
    assert_circle(pixels)


def test_a_very_dark_frame_keeps_its_circle():
    assert_circle(frame(colour=(9, 4, 2)))


def test_a_shadow_that_takes_a_bite_does_not_shrink_the_circle():
    assert_circle(cv2.circle(frame(), (950, 400), 330, (0, 0, 0), -1))


def test_black_bars_above_and_below_clip_the_field():
    pixels = frame()
    pixels[:100] = pixels[700:] = 0
    field = assert_circle(pixels)
    assert field.bounds[1::2] == pytest.approx((100, 700), abs=5)
    assert field.share_inside(600, 100, 30) == pytest.approx(0.5, abs=0.1)


def test_a_white_margin_around_a_black_surround():
    pixels = cv2.copyMakeBorder(frame(), 50, 50, 50, 50, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    assert_circle(pixels, 650, 450)


def test_a_frame_squeezed_to_a_square_gives_an_ellipse():
    field = find_field(Pyramid(cv2.resize(frame(), (800, 800))))
    assert (field.radius_x, field.radius_y) == pytest.approx((380 * 2 / 3, 380), rel=0.02)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (400, 400)])
@pytest.mark.parametrize("colour", [(0, 0, 0), (170, 80, 40)])
def test_without_a_round_edge_the_field_is_the_frame(shape, colour):
    field = find_field(Pyramid(np.full((*shape, 3), colour, np.uint8)))
    assert not field.has_edge
    assert field.bounds == (0, 0, shape[1], shape[0])
