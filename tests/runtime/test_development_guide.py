"""The examples in docs/development.md work when they are added as it says."""

import struct
import sys
from types import ModuleType

import numpy as np
import pytest
from support import UP, blocks, coherence, defocused, points

import echosight
from echosight_runtime.files.readers import formats
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.focus.estimators import ESTIMATORS


@pytest.fixture
def example(monkeypatch):
    def as_module(function, name):
        [source] = [b for b in blocks("docs/development.md", "python") if f"def {function}(" in b]
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        exec(source, vars(sys.modules[name]))
        return getattr(sys.modules[name], function)

    return as_module


def test_the_estimator_removes_a_blur(example, monkeypatch, rng):
    monkeypatch.setitem(ESTIMATORS, "contrast", example("highest_contrast", "contrast"))
    sharp = points((64, 96), rng)
    with echosight.Pipeline(threads=1, estimators=["contrast"]) as pipeline:
        [focused] = pipeline.focus([defocused(sharp)], **UP)
    assert focused.method == "contrast"
    assert coherence(focused.image, sharp) > 0.95


def test_the_reader_opens_its_format(example, monkeypatch, tmp_path, rng):
    example("read", "echosight_runtime.files.readers.ramp")
    monkeypatch.setitem(formats._SIGNATURES, "ramp", (b"RAMP",))
    image = points((20, 30), rng).astype("<c8")
    (tmp_path / "scan").write_bytes(struct.pack("<4sIIf", b"RAMP", 20, 30, 0.5) + image.tobytes())
    [chip] = read_chips(tmp_path / "scan")
    np.testing.assert_array_equal(chip.image, image)
    assert (chip.range_direction, chip.pixel_spacing) == ("right", (0.5, 0.5))


def test_the_kernel_sums_each_line(example, rng):
    tile = rng.normal(size=(24, 2, 16)).astype("f4")
    energies = example("line_energies", "line_energies")(tile)
    np.testing.assert_allclose(energies, (tile**2).sum(axis=(0, 1)), rtol=1e-5)
