from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from support import coherence, defocused, points

from echosight.batch.focus import focus_files
from echosight.batch.inputs import Reading
from echosight.cli.options import files_from
from echosight_runtime.data.chip import Sensor
from echosight_runtime.files.readers.stored import Choice


@pytest.fixture
def focus(pipeline):
    def run(source, out, window=None):
        out.mkdir(exist_ok=True)
        reading = Reading(Sensor(range_direction="up"), Choice(window=window))
        return list(focus_files(files_from([source], out), [source], out, pipeline.chain, reading))

    return run


@pytest.fixture
def sharp(rng):
    return points((64, 96), rng)


def test_a_users_file_in_the_output_folder_is_never_replaced(tmp_path, focus, sharp):
    (tmp_path / "day2").mkdir()
    np.save(tmp_path / "0001.npy", defocused(sharp))
    np.save(tmp_path / "day2/0001.npy", 2 * sharp)
    for _ in range(2):
        [record] = focus(tmp_path, tmp_path / "day2")
        assert Path(record.output).name == "0001-2.npy"
    np.testing.assert_array_equal(np.load(tmp_path / "day2/0001.npy"), 2 * sharp)
    assert coherence(np.load(record.output), sharp) > 0.95


def test_an_output_that_the_user_has_since_changed_is_theirs(tmp_path, focus, sharp):
    np.save(tmp_path / "a.npy", defocused(sharp))
    [first] = focus(tmp_path / "a.npy", tmp_path / "out")
    np.save(first.output, sharp[:20])
    [second] = focus(tmp_path / "a.npy", tmp_path / "out")
    assert second.output != first.output
    assert np.load(first.output).shape == (20, 96)


def test_a_window_of_a_large_scene_is_written_sharp_and_in_its_place(tmp_path, focus, rng):
    sharp = points((60, 4000), rng, count=600)
    corners = [(row, column) for row in (0, 60) for column in (0, 4000)]
    gcps = [GroundControlPoint(r, c, 10 + c * 1e-5, 50 - r * 1e-5) for r, c in corners]
    layout = {"height": 60, "width": 4000, "count": 1, "dtype": "complex64"}
    with rasterio.open(tmp_path / "a.tif", "w", gcps=gcps, crs="EPSG:4326", **layout) as file:
        file.write(defocused(sharp, 300), 1)
    [record] = focus(tmp_path / "a.tif", tmp_path / "out", window=(10, 500, 40, 3200))
    with rasterio.open(record.output) as file:
        image, first = file.read(1), file.gcps[0][0]
    assert coherence(image, sharp[10:50, 500:3700]) > 0.97
    assert (first.row, first.col, first.x, first.y) == (-10, -500, 10, 50)


def test_a_name_too_long_to_have_a_sidecar_is_cut_short(tmp_path, focus, sharp):
    np.save(tmp_path / ("é" * 123 + ".npy"), defocused(sharp))
    [record] = focus(tmp_path, tmp_path)
    assert coherence(np.load(record.output), sharp) > 0.95


def test_links_in_a_loop_cost_only_their_own_results(tmp_path, focus, sharp):
    (tmp_path / "out").mkdir()
    for link in ("loop.npy", "out/z.npy"):
        (tmp_path / link).symlink_to(tmp_path / link)
    np.save(tmp_path / "z.npy", sharp)
    loop, good = focus(tmp_path, tmp_path / "out")
    assert "loop.npy" in loop.error
    assert Path(good.output).name == "z-2.npy"


def test_whatever_one_input_raises_is_its_own_error(tmp_path, focus, sharp, monkeypatch):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", sharp)
    opened = Reading.open
    monkeypatch.setattr(
        Reading, "open", lambda self, path: 1 / 0 if path.stem == "a" else opened(self, path)
    )
    bad, good = focus(tmp_path, tmp_path / "out")
    assert "ZeroDivisionError" in bad.error
    assert good.output
