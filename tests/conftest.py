import os
import shutil
import tempfile
from pathlib import Path

# Before numpy and torch load: tests run side by side, and each should keep to one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

import echosight
from echosight_simulation.survey import Fleet

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def pipeline():
    with echosight.Pipeline(threads=1, backend="onnxruntime") as opened:
        yield opened


@pytest.fixture(scope="session")
def fleet():
    return Fleet()


@pytest.fixture(scope="session")
def gallery(pipeline, fleet):
    images, labels = fleet.examples(8, np.random.default_rng(1))
    return pipeline.enroll(images, labels, range_direction="up", pixel_spacing=0.2)


@pytest.fixture(scope="session")
def gallery_file(gallery, tmp_path_factory):
    path = tmp_path_factory.mktemp("gallery") / "fleet.gallery"
    gallery.save(path)
    return path


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("ECHOSIGHT_DATA") or "no-data")
    if not folder.is_dir():
        pytest.skip("real imagery is absent; name its folder with ECHOSIGHT_DATA")
    return folder.resolve()


@pytest.fixture
def state():
    """A daemon's folder. pytest's own paths are too long for a socket."""
    folder = Path(tempfile.mkdtemp(prefix="es-"))
    yield folder
    shutil.rmtree(folder)
