import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.bundles.manifest import Clahe, Flatten, View
from edge_runtime.screening.field import find_field
from edge_runtime.screening.pyramid import Pyramid
from edge_runtime.screening.views import Window, render, warp


def field_view(pixels, **view):
    picture = Pyramid(pixels)
    field = find_field(picture)
    return render(picture, field, Window.of_field(field), View(size=256, **view))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(half=st.floats(60, 500), angle=st.floats(-3, 3), mirror=st.sampled_from([-1, 1]), shift=st.floats(-0.4, 0.4))
def test_a_spot_in_a_view_maps_back_to_where_it_is_in_the_picture(half, angle, mirror, shift):
    pixels = np.zeros((801, 1003, 3), np.uint8)
    pixels[390:410, 490:510] = 255
    window = Window(500 + shift * half, 400 - shift * half, half * mirror, half, angle)
    moments = cv2.moments(warp(Pyramid(pixels), window, 128)[..., 0])
    seen = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / 128
    assert window.to_picture(seen) == pytest.approx((500, 400), abs=0.6)


def test_a_one_pixel_line_survives_a_large_reduction():
    for column in range(1000, 1016):
        pixels = np.zeros((2048, 2048, 3), np.uint8)
        pixels[:, column] = 255
        assert warp(Pyramid(pixels), Window(1024, 1024, 1024, 1024), 128).max() >= 8


def test_text_outside_the_field_never_reaches_a_model(retina):
    marked = cv2.putText(retina.copy(), "DR3", (10, 90), cv2.FONT_HERSHEY_SIMPLEX, 3, (255, 255, 255), 8)
    assert field_view(marked)[:30, :40].max() == 0
    assert field_view(marked, region="picture")[:30, :40].max() > 200


def test_flattening_cancels_most_of_a_colour_cast(retina):
    cast = (255 * (retina / 255) ** 1.25 * (0.7, 1.0, 1.2)).clip(0, 255).astype(np.uint8)

    def difference(**view):
        return np.abs(field_view(cast, **view).astype(int) - field_view(retina, **view)).mean()

    assert difference(enhance=Flatten(contrast=7)) < 0.1 * difference()


@pytest.mark.parametrize("channels", ["lightness", "rgb"])
def test_clahe_raises_contrast(retina, channels):
    middle = np.s_[80:176, 80:176, 1]
    assert field_view(retina, enhance=Clahe(channels=channels))[middle].std() > 1.2 * field_view(retina)[middle].std()
