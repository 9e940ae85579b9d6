"""From a file to a result, through the commands."""

import re
from dataclasses import replace

import numpy as np
import pytest
from pyproj import Transformer
from raster_files import EARTH, UTM, sea, write_raster
from rasterio.transform import Affine
from support import command, lines

from echosight import read
from echosight.batch.inputs import Reading
from echosight_runtime.data.chip import Sensor
from echosight_runtime.detection.cutting import Found, cut_chips
from echosight_runtime.files.readers.stored import Choice


def with_ship(shape=(256, 256)):
    """Amplitude, with a ship of 7 rows and 21 columns round row 150 and column 170."""
    power = sea(shape)
    power[147:154, 160:181] *= 40
    return np.sqrt(power)


def records(*arguments, **options):
    return lines(command(*arguments, **options))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(10, 0, 5e5, 0, -10, 8.4e6)),
        ("EPSG:4326", Affine(1e-4, 0, 10, 0, -1e-4, 56)),
    ],
)
def test_a_ship_on_a_map_is_measured_on_the_ground(tmp_path, crs, transform):
    [scene] = read(write_raster(tmp_path / "a.tif", with_ship(), crs=crs, transform=transform))
    [chip] = cut_chips(scene, [Found((160, 147, 181, 154), 1.0)], None)
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
    bow, stern = (to_degrees(*transform * (column, 150.5)) for column in (160, 181))
    assert chip.detection.length_m == pytest.approx(EARTH.inv(*bow, *stern)[2], rel=0.1)


def test_a_length_in_a_sicd_s_range_is_measured_on_the_ground(data):
    pytest.importorskip("sarkit")
    path = data / "formats/sicd_50x50.nitf"
    [scene] = read(path)
    scene = replace(scene, image=with_ship()[125:175, 145:195].T)
    [chip] = cut_chips(scene, [Found((22, 15, 29, 36), 1.0)], None)
    grazing = np.radians(float(re.search(rb"<GrazeAng>(.*?)<", path.read_bytes())[1]))
    truth = 21 * scene.spacing_m[0] / np.cos(grazing)
    assert chip.detection.length_m == pytest.approx(truth, rel=0.1)


def test_a_window_of_a_band_reports_the_whole_scene_s_pixels_and_places(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.sqrt(sea((256, 256))), with_ship(), **UTM)
    [found] = records("run", path, "--detect", "--band", 2, "--window", "70,90,160,999")
    [scene] = read(path, band=1)
    place = scene.geometry.locate(scene, 150, 170)
    assert [found["detection"][key] for key in ("row", "column")] == pytest.approx(
        (150, 170), abs=3
    )
    assert found["position"] == pytest.approx(
        {"latitude": place.latitude, "longitude": place.longitude}, abs=5e-4
    )


def test_a_window_keeps_the_places_that_a_sidecar_and_options_give_together(tmp_path):
    np.save(tmp_path / "a.npy", with_ship())
    (tmp_path / "a.npy.json").write_text(
        '{"geometry": {"side": "port", "range_m": 60, "navigation": '
        '{"latitude": 57, "longitude": 10, "heading_deg": 35, "altitude_m": 12}}}'
    )
    sensor = Sensor(range_direction="left", pixel_spacing=0.1)
    [scene], [part] = (
        Reading(sensor, Choice(window=window)).open(tmp_path / "a.npy")
        for window in (None, (70, 90, 50, 50))
    )
    assert part.geometry.locate(part, 3, 4).distance_m(scene.geometry.locate(scene, 73, 94)) == 0


def test_every_real_format_comes_to_a_result_or_a_clear_error(data):
    pytest.importorskip("sarkit")
    found = records("run", data / "formats", status=1)
    errors = sorted(each["error"].split(": ", 1)[1] for each in found if "error" in each)
    assert len(found) == len(list((data / "formats").iterdir()))
    assert ["--array" in errors[1], "--array" in errors[2], "--detect" in errors[0]] == [True] * 3
    assert len(errors) == 3
    assert all("position" in each or each["unlocated"] for each in found if "error" not in each)
