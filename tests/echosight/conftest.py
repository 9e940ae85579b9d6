import json

import numpy as np
import pytest

from echosight import Navigation, Position

TRACK = Navigation(latitude=50, longitude=-4, heading_deg=0, altitude_m=0)
PIXEL_M = 0.2


@pytest.fixture(scope="session")
def write_line(fleet):
    """Saves the same nine vehicles as a strip, with its sidecar and their boxes in YOLO's format.

    The vehicle flies north, `east_m` off the usual track, and looks to port.
    """
    strip, planted = fleet.strip(3, np.random.default_rng(0))
    rows, columns = strip.shape

    def write(path, east_m=0.0, boxed=slice(None)):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, strip)
        place = Position(TRACK.latitude, TRACK.longitude).moved(0, east_m)
        navigation = {"latitude": place.latitude, "longitude": place.longitude}
        navigation |= {"heading_deg": 0, "altitude_m": 0}
        geometry = {"side": "port", "range_m": 400, "navigation": navigation}
        stated = {"range_direction": "up", "pixel_spacing": PIXEL_M, "geometry": geometry}
        path.with_name(path.name + ".json").write_text(json.dumps(stated))
        path.with_suffix(".txt").write_text(
            "".join(
                f"0 {each.column / columns} {each.row / rows} {40 / columns} {40 / rows}\n"
                for each in planted[boxed]
            )
        )
        return planted

    write.shape = strip.shape
    return write
