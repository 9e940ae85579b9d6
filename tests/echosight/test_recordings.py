import numpy as np
import pytest
from sonar_support import assert_found
from support import command, lines

from echosight import Position
from echosight_runtime.files.map_files import is_our_geotiff
from echosight_simulation.sidescan import Dive, scatter_bodies, simulate_pings
from echosight_simulation.xtf_writer import write_xtf


def test_the_wreck_is_the_best_contact_once_in_its_place(data, tmp_path):
    done = command("run", data / "recordings/scotsman-iver2.xtf", "--detect", "--out", tmp_path)
    best, *others = sorted(lines(done), key=lambda line: -line["detection"]["score"])
    wreck = Position(48.445717, -68.828055)  # model-labelled, as is its length
    assert Position(**best["position"]).distance_m(wreck) < 8
    assert best["detection"]["length_m"] == pytest.approx(23, rel=1 / 3)
    assert len(others) <= 10
    assert all(Position(**line["position"]).distance_m(wreck) > 8 for line in others)
    assert is_our_geotiff(tmp_path / "lines/scotsman-iver2.tif")


def test_a_simulated_recording_gives_its_objects_in_their_places(pipeline, tmp_path):
    dive, rng = Dive(duration_s=50, weave_s=90), np.random.default_rng(0)
    bodies = scatter_bodies(dive, 6, rng)
    write_xtf(tmp_path / "line.xtf", simulate_pings(dive, bodies, rng))
    assert_found([chip.detection for chip in pipeline.detect(tmp_path / "line.xtf")], bodies, dive)
