import math

import numpy as np
import pytest
from support import clutter

from echosight import Chip, Navigation, Position, SideLooking
from echosight_runtime.data.chip import Detection
from echosight_runtime.data.geometry import Corners, Cutout
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.detection.size import measured, sized

BOXED = Detection(110, 120, 1, 1, 0, box=(100, 100, 140, 120))
ABOVE = Navigation(latitude=50, longitude=-4, heading_deg=30, altitude_m=500)


def block(rng, shadow_rows=0):
    """40 pixels along the track and 20 in range, which points down."""
    image = np.abs(clutter((241, 241), rng))
    image[100:120, 100:140] *= 6
    image[120 : 120 + shadow_rows, 100:140] *= 0.1
    return image


def in_slant_plane(image):
    geometry = SideLooking(side="starboard", range_m=1000, navigation=ABOVE)
    return Chip(image, range_direction="down", pixel_spacing=0.2, geometry=geometry)


def test_a_slant_plane_object_is_measured_on_the_ground_with_its_height(rng):
    found = sized(BOXED, in_slant_plane(block(rng, 30)))
    assert (found.length_m, found.width_m) == pytest.approx((8, 4 / math.cos(math.pi / 6)), abs=0.5)
    assert found.orientation_deg == pytest.approx(30, abs=2)
    assert found.height_m == pytest.approx(30 * 0.2 * math.sin(math.pi / 6), rel=0.07)


def test_the_geometry_outranks_a_spacing_in_stretched_map_units(rng):
    corner = Position(60, 5)
    corners = Corners(
        top_left=corner,
        top_right=corner.moved(0, 120),
        bottom_left=corner.moved(-120, 0),
        bottom_right=corner.moved(-120, 120),
    )
    found = sized(BOXED, Chip(block(rng, 30), pixel_spacing=1, geometry=corners, geocoded=True))
    assert (found.length_m, found.width_m, found.orientation_deg) == pytest.approx(
        (20, 10, 90), abs=1
    )
    assert found.position.distance_m(corner.moved(-54.75, 59.75)) < 0.5
    assert found.position == corners.locate(Chip(block(rng)), found.row, found.column)
    assert found.height_m is None


@pytest.mark.parametrize("shadow_rows", [0, 200])
def test_no_height_is_given_without_a_shadow_or_without_its_end(rng, shadow_rows):
    for _ in range(10):
        assert sized(BOXED, in_slant_plane(block(rng, shadow_rows))).height_m is None


@pytest.mark.parametrize(
    ("turn", "direction", "box"),
    [
        (np.flipud, "up", (100, 121, 140, 141)),
        (np.transpose, "right", (100, 100, 120, 140)),
        (lambda image: image.T[:, ::-1], "left", (121, 100, 141, 140)),
    ],
)
def test_a_turned_scene_gives_the_same_figures(rng, turn, direction, box):
    scene = in_slant_plane(block(rng, 30))
    turned = Chip(
        turn(scene.image), range_direction=direction, pixel_spacing=0.2, geometry=scene.geometry
    )
    first, second = sized(BOXED, scene), sized(Detection(0, 0, 1, 1, 0, box=box), turned)
    for name in ("length_m", "width_m", "height_m"):
        assert getattr(second, name) == pytest.approx(getattr(first, name), abs=0.02)


def test_a_chip_measures_as_its_scene_does(rng):
    scene = in_slant_plane(block(rng, 30))
    cutout = Cutout(scene.geometry, scene, 50, 60)
    chip = Chip(scene.image[50:, 60:], range_direction="down", geometry=cutout)
    boxed = Detection(110, 120, 1, 1, 0, 50, 60, box=BOXED.box)
    found, whole = measured(boxed, chip, clean_pixels(chip, "down")), sized(BOXED, scene)
    assert (found.length_m, found.height_m) == pytest.approx((whole.length_m, whole.height_m))
    assert found.position.distance_m(whole.position) < 0.01


@pytest.mark.parametrize("fill", [0, 1, np.nan])
def test_a_box_with_nothing_bright_in_it_gives_its_own_size(fill):
    found = sized(
        BOXED, Chip(np.full((130, 140), fill, float), range_direction="up", pixel_spacing=2)
    )
    assert (found.length_m, found.width_m) == pytest.approx((80, 40), abs=1)


def test_bright_ground_in_a_loose_box_is_not_taken_for_the_object(rng):
    image = block(rng, 30)
    tight = sized(BOXED, in_slant_plane(image))
    image[100:110, 80:92] *= 4
    image[155:165, 105:135] *= 4
    loose = sized(Detection(0, 0, 1, 1, 0, box=(70, 90, 150, 170)), in_slant_plane(image))
    assert (loose.length_m, loose.width_m) == pytest.approx(
        (tight.length_m, tight.width_m), abs=0.5
    )
    assert loose.position.distance_m(tight.position) < 0.3
