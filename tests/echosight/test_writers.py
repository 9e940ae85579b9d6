"""What `focus` writes reads back as the new pixels, in the same place."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import rasterio
import tifffile
from raster_files import UTM, speckle, swath, write_raster, write_safe
from rasterio.control import GroundControlPoint

from echosight import InputError
from echosight.batch.writers import output_suffix, write_like
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.data.results import Focused
from echosight_runtime.files.readers.files import file_format, read_chips
from echosight_runtime.files.readers.stored import Choice

IMAGE, TRUTH = speckle(), swath()
PAIRS = IMAGE[..., None].view("f4").astype("i2")
POINTS = [GroundControlPoint(r, c, *TRUTH(r, c)) for r in (0, 30, 64) for c in (0, 40, 80)]


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, compression="gzip").attrs["units"] = "DN"
        file["xCoordinates"], file["yCoordinates"] = 5e5 + np.arange(80), 6e6 - np.arange(64)
        file["projection"] = 32632
        file["xCoordinates"].make_scale()
        file[name].dims[1].attach_scale(file["xCoordinates"])


def matlab_73(path):
    with h5py.File(path, "w") as file:
        stack = np.array([PAIRS, -PAIRS, PAIRS, PAIRS, PAIRS]).swapaxes(1, 2).copy()
        file["z"] = stack.view([("real", "i2"), ("imag", "i2")])[..., 0]
        file["z"].attrs["MATLAB_class"] = np.bytes_("int16")


def turned(path):
    keys = [1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32631]
    tags = [(33550, "d", 3, (2, 3, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 99, 0))]
    tifffile.imwrite(path, IMAGE, extratags=[*tags, (34735, "H", 12, keys), (274, "H", 1, 6)])


def with_world_file(path):
    write_raster(path, IMAGE)
    path.with_suffix(".tfw").write_text("10\n0\n0\n-10\n500005\n5\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt())


SOURCES = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(IMAGE)),
    "pairs.npy": lambda path: np.save(path, [PAIRS, -PAIRS]),
    "a.npz": lambda path: np.savez(path, z=[IMAGE, -IMAGE], names=["x", "y"]),
    "parts.npz": lambda path: np.savez(path, real=PAIRS[..., 0], imag=PAIRS[..., 1]),
    "a.h5": lambda path: hdf5(path, z=IMAGE),
    "parts.h5": lambda path: hdf5(path, s_i=PAIRS[..., 0], s_q=PAIRS[..., 1]),
    "half.h5": lambda path: hdf5(
        path, z=PAIRS.astype("f2").view([("r", "f2"), ("i", "f2")])[..., 0]
    ),
    "pairs.h5": lambda path: hdf5(path, z=PAIRS),
    "v73.mat": matlab_73,
    "map.tif": lambda path: write_raster(path, IMAGE, **UTM),
    "points.tif": lambda path: write_raster(path, IMAGE, gcps=POINTS, crs="EPSG:4326"),
    "pages.tif": lambda path: tifffile.imwrite(path, np.array([IMAGE, -IMAGE])),
    "turned.tif": turned,
    "world.tif": with_world_file,
    "a.img": lambda path: write_raster(path, IMAGE, driver="ENVI", **UTM),
    "a.SAFE": lambda path: write_safe(path, {"vv": IMAGE}, TRUTH),
}


def rewritten(source, choice=Choice(), block=(24, 32)):
    """The chips of a file, and of its output when refocusing multiplied them by 1000.5j."""
    chips, fetched = read_chips(source, choice), []

    def lazy(image):
        def fetch(rows, columns):
            fetched.append(image[rows, columns].size)
            return image[rows, columns] * np.complex64(1000.5j)

        return LazyImage(image.shape, np.dtype("c8"), fetch, block)

    focused = [Focused(lazy(chip.image), np.zeros((1, 1, 8)), rounds=1) for chip in chips]
    target = source.parent / f"out/b{output_suffix(source, choice)}"
    write_like(source, target, chips[0], focused, choice)
    assert sum(fetched) == sum(chip.image.size for chip in chips)
    assert max(fetched) <= np.prod(block)
    written = read_chips(target, replace(choice, window=None, band=None))
    for old, new in zip(chips, written, strict=True):
        np.testing.assert_allclose(new.image, old.image * 1000.5j, rtol=1e-6)
        assert (new.range_direction, new.geocoded) == (old.range_direction, old.geocoded)
        assert bool(new.geometry) == bool(old.geometry)
        if old.geometry:
            assert new.geometry.locate(new, 3, 4).distance_m(old.geometry.locate(old, 3, 4)) < 0.05
    assert not list(target.parent.glob(".*"))
    return target


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("window", [None, (10, 20, 40, 41)])
def test_the_output_has_the_new_pixels_in_the_same_place(tmp_path, name, window):
    SOURCES[name](tmp_path / name)
    target = rewritten(tmp_path / name, Choice(window=window))
    if not window:
        kept = "tiff" if name in ("a.img", "a.SAFE") else file_format(tmp_path / name)
        assert file_format(target) == kept


def test_gdal_finds_the_georeferencing_and_metadata_of_one_band(tmp_path):
    with rasterio.open(write_raster(tmp_path / "a.tif", IMAGE, -IMAGE, **UTM), "r+") as dataset:
        dataset.update_tags(PASS="7", AREA_OR_POINT="Point")
    with rasterio.open(tmp_path / "a.tif") as dataset:
        corner = dataset.xy(10, 20)
    with rasterio.open(rewritten(tmp_path / "a.tif", Choice(band=2, window=(10, 20, 9, 9)))) as new:
        assert (new.crs, new.xy(0, 0), new.tags()["PASS"]) == (UTM["crs"], corner, "7")


def test_an_hdf5_file_keeps_its_attributes_and_scales(tmp_path):
    SOURCES["parts.h5"](tmp_path / "a.h5")
    with h5py.File(rewritten(tmp_path / "a.h5")) as file:
        assert (file["s_q"].attrs["units"], file["s_q"].compression) == ("DN", "gzip")
        assert file["s_q"].dims[1][0].name == "/xCoordinates"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("window", [None, (10, 20, 30, 25)])
def test_a_sicd_or_a_part_of_one_stays_a_sicd(data, tmp_path, window):
    pytest.importorskip("sarkit")
    (tmp_path / "a.nitf").symlink_to(data / "formats/sicd_50x50.nitf")
    assert file_format(rewritten(tmp_path / "a.nitf", Choice(window=window))) == "sicd"


def test_neither_the_input_nor_a_file_of_another_kind_is_replaced(tmp_path):
    source, notes = write_raster(tmp_path / "a.tif", IMAGE), tmp_path / "notes.tif"
    notes.write_text("not an image")
    [chip] = read_chips(source)
    for target in (source, notes):
        before = target.read_bytes()
        with pytest.raises(InputError, match="somewhere else"):
            write_like(source, target, chip, [Focused(-IMAGE, np.zeros(1), rounds=1)], Choice())
        assert target.read_bytes() == before
