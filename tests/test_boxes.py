"""Which axes of which features a patch or a tile is cut along."""

import numpy as np
import pytest

from scitfds.errors import UsageError
from scitfds.support.boxes import Extents, Wording, box_axes


def placings(shape, axes, *features):
    """A feature is its shape, or a dict of its axes' lengths by name."""
    extents = {
        str(n): Extents(np.array([[*one.values()]]), [*one])
        if isinstance(one, dict)
        else Extents(np.array([one]))
        for n, one in enumerate(features)
    }
    found = box_axes(extents, shape, axes, Wording("patch", "", "", "")).placings
    return [found.get(name) for name in extents]


@pytest.mark.parametrize(
    ("feature", "shape", "expected"),
    [
        ((3, 64, 64), (16, 16), (1, 2)),
        ((64, 64, 3), (16, 16), (0, 1)),
        ((10, 64, 64, 3), (16, 16), (1, 2)),
        ((64, 64, 64, 4), (8, 8, 8), (0, 1, 2)),
        ((12, 5000), (32,), (1,)),
        ({"z": 64, "y": 64, "x": 64}, (16, 16), (1, 2)),
        ({"x": 256, "y": 256, "z": 30}, (16, 16), (0, 1)),
        ({"lat": 64, "lon": 80, "height": 20}, (16, 16), (0, 1)),
        ({"z": 64, "height": 64, "width": 64}, (16, 16), (1, 2)),
        ({"Time": 200, "south_north": 64, "west_east": 64}, (16, 16), (1, 2)),
    ],
)
def test_default_axes(feature, shape, expected):
    assert placings(shape, None, feature) == [expected]


@pytest.mark.parametrize(
    ("feature", "shape", "advice"),
    [
        ((64, 64, 64), (16, 16), "could lie along"),
        ({"lat": 32, "lon": 48}, (16,), "give its length along each"),
        ({"lat": 360, "lon": 720}, (16,), "give its length along each"),
    ],
)
def test_no_axes_are_guessed(feature, shape, advice):
    with pytest.raises(UsageError, match=advice):
        placings(shape, None, feature)


@pytest.mark.parametrize(
    ("image", "axes", "mask", "expected"),
    [
        ((64, 64, 64, 3), (1, 2), (64, 64, 64), (1, 2)),
        ((3, 64, 64, 64), (1, 2), (64, 64, 64), (0, 1)),
        ((3, 64, 64, 64), (2, 3), (64, 64, 64), (1, 2)),
        ((64, 64, 64, 3), (1, 2), (1, 64, 64, 64), (2, 3)),
        ((10, 3, 64, 64), (0, 2, 3), (10, 64, 64), (0, 1, 2)),
        ((10, 3, 64, 80), (3, 0, 2), (10, 64, 80), (2, 0, 1)),
        ({"c": 2, "lat": 64, "lon": 80}, ("Lat", "LON"), {"y": 64, "x": 80}, (0, 1)),
        ({"c": 2, "lat": 64, "lon": 64}, (1, 2), {"longitude": 64, "latitude": 64}, (1, 0)),
        ({"c": 2, "lat": 64, "lon": 80}, (1, 2), {"y": 64, "x": 70}, None),
        ({"c": 2, "lat": 64, "lon": 64}, (1, 2), {"i": 64, "j": 64}, None),
        ({"c": 2, "y": 64, "x": 64}, (1, 2), {"": 1, "x": 64, "y": 64}, (2, 1)),
    ],
)
def test_a_mask_is_cut_like_its_image(image, axes, mask, expected):
    assert placings([8] * len(axes), axes, image, mask)[1] == expected
