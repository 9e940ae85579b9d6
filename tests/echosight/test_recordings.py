from dataclasses import replace

import numpy as np
import pytest
from sonar_support import assert_found
from support import command, lines

from echosight import Pipeline, Position, read
from echosight_runtime.detection.scene import Detector
from echosight_runtime.files.map_files import is_our_geotiff
from echosight_runtime.files.readers.files import open_chips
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
    found = pipeline.detect(tmp_path / "line.xtf")
    assert_found([chip.detection for chip in found], bodies, dive)
    for chip in found:
        across_m = abs(chip.detection.column - 600) * 0.05
        assert chip.grazing_deg == pytest.approx(
            np.degrees(np.arctan2(dive.altitude_m, across_m)), rel=0.2
        )


@pytest.mark.parametrize("cut", ["never", "last", "first"])
def test_searching_a_recording_while_it_is_read_changes_nothing(pipeline, tmp_path, cut):
    dive, rng, path = (
        Dive(duration_s=130, samples=512),
        np.random.default_rng(0),
        tmp_path / "a.xtf",
    )
    pings = list(simulate_pings(dive, scatter_bodies(dive, 12, rng), rng))
    shortened = {"never": range(0), "last": range(1400, len(pings)), "first": range(1400)}[cut]
    for number in shortened:
        ping = pings[number]
        pings[number] = replace(
            ping, range_m=22.5, port=ping.port[:384], starboard=ping.starboard[:384]
        )
    write_xtf(path, pings)
    [scene] = open_chips(path, consumer=Detector().row_consumer(pipeline.chain.search(None)))
    assert (scene.image.consumed is None) == (cut == "first")  # whose range grows
    expected = [chip.detection for chip in pipeline.detect(read(path)[0])]
    assert len(expected) >= 6
    eager = [pipeline.detect(each, false_alarms=100) for each in (scene, read(path)[0])]
    assert len(eager[0]) == len(eager[1]) > len(expected)
    for threads in (1, 3):
        with Pipeline(threads=threads, backend="onnxruntime") as other:
            assert [chip.detection for chip in other.detect(path)] == expected
