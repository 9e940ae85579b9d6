import math

import msgspec
import numpy as np
import pytest
from pyproj import Geod

from echosight import Chip, InputError, Navigation, Position, SideLooking
from echosight_runtime.data.geometry import Cutout, Mounting

VEHICLE = {"latitude": 50, "longitude": -4, "heading_deg": 10, "altitude_m": 0}


def bearing_and_distance(geometry, dtype=float, row=4):
    chip = Chip(np.ones((9, 9), dtype), range_direction="right", pixel_spacing=1)
    place = geometry.locate(chip, row, 4)
    bearing, _, distance = Geod(ellps="WGS84").inv(-4, 50, place.longitude, place.latitude)
    return pytest.approx((bearing, distance), abs=0.01)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: SideLooking(side="Port", range_m=9), "side is 'Port'; expected one of port, "),
        (lambda: SideLooking(side="port"), "needs range_m"),
        (lambda: SideLooking(side="port", range_m=-1), "range_m is -1"),
        (lambda: SideLooking(side="both", ahead="north"), "ahead is 'north'"),
        (lambda: SideLooking(side="both", navigation=(1, 2)), "navigation is"),
        (lambda: Navigation(**VEHICLE | {"latitude": 91}), "latitude is 91"),
        (lambda: Navigation(**VEHICLE | {"altitude_m": math.nan}), "altitude_m is nan"),
        (lambda: Position("50", 4), "latitude is '50'"),
    ],
)
def test_python_values_are_checked_as_the_wires_are(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_numpy_scalars_become_values_that_can_be_sent():
    vehicle = Navigation(**{name: np.float32(value) for name, value in VEHICLE.items()})
    geometry = SideLooking(side=np.str_("port"), range_m=np.int64(9), navigation=vehicle)
    assert msgspec.json.decode(msgspec.json.encode(geometry), type=SideLooking) == geometry
    assert msgspec.json.encode(Position(np.float64(1), np.array(2.0))).endswith(b":2.0}")


def test_a_stored_range_of_zero_places_nothing_on_the_track():
    geometry = SideLooking(side="port", range_m=0, navigation=Navigation(**VEHICLE))
    chip = Chip(np.ones((9, 9)), range_direction="up", pixel_spacing=1)
    assert geometry.locate(chip, 4, 4) is None


@pytest.mark.parametrize(
    ("aperture", "dtype", "bearing"),
    [(None, float, 100), (None, complex, 90), ("real", complex, 100), ("synthetic", float, 90)],
)
def test_a_real_aperture_follows_the_heading_and_a_synthetic_one_the_course(
    aperture, dtype, bearing
):
    crabbing = Navigation(**VEHICLE, course_deg=0)
    geometry = SideLooking(side="starboard", range_m=100, navigation=crabbing, aperture=aperture)
    assert bearing_and_distance(geometry, dtype) == (bearing, 100)


def test_rows_follow_the_course_whichever_way_the_nose_points():
    geometry = SideLooking(side="both", navigation=Navigation(**VEHICLE, course_deg=-20))
    assert bearing_and_distance(geometry, row=0) == (-20, 4)


@pytest.mark.parametrize(
    ("mounting", "expected"),
    [
        (Mounting(starboard_m=2), (100, 42)),
        (Mounting(forward_m=40), (55, 40 * math.sqrt(2))),
        (Mounting(down_m=16), (100, 48)),
        (Mounting(yaw_deg=3), (103, 40)),
        (Mounting(pitch_deg=45), (100 - math.degrees(math.asin(30 / 40)), 40)),
    ],
)
def test_lever_arms_and_mounting_angles_move_the_contact(mounting, expected):
    vehicle = Navigation(**VEHICLE | {"altitude_m": 30})
    geometry = SideLooking(side="starboard", range_m=50, navigation=vehicle, mounting=mounting)
    assert bearing_and_distance(geometry) == expected


def test_a_cutout_places_its_pixels_where_its_scene_does():
    geometry = SideLooking(side="both", navigation=Navigation(**VEHICLE))
    scene = Chip(np.ones((90, 90)), range_direction="right", pixel_spacing=1)
    part = Cutout(geometry, scene, 10, 60)
    assert part.locate(Chip(np.ones((9, 9))), 1, 2) == geometry.locate(scene, 11, 62)
