"""GeoTIFF and JPEG 2000: bands, no data, georeferencing, and what GDAL may not open."""

import http.server
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps
from pyproj import Transformer
from raster_files import EARTH, UTM, off_m, sea, speckle, swath, write_raster
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine

from echosight import Chip, InputError, read
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.files.readers import gdal
from echosight_runtime.files.readers.files import files_behind, open_chips
from echosight_runtime.files.readers.folders import image_files

IMAGE, VV, VH = speckle(), sea(), sea(seed=1) / 5
GREY = (np.abs(IMAGE) / 3).clip(1, 255).astype("u1")
NOT_IQ = {
    "power": (VV, VH),
    "decibels": (10 * np.log10(VV), 10 * np.log10(VH)),
    "denoised": (VV - 0.018, 5 * VH - 0.018),
    "polar": (np.abs(IMAGE), np.angle(IMAGE)),
    "counts": (GREY.astype("i2"), GREY[::-1].astype("i2")),
}


@pytest.mark.parametrize("kind", NOT_IQ)
def test_two_bands_that_are_not_iq_are_a_question(tmp_path, kind):
    path = write_raster(tmp_path / "a.tif", *NOT_IQ[kind], **UTM)
    with pytest.raises(InputError, match=r"--band: 1, 2.*--pairs"):
        read(path)
    np.testing.assert_array_equal(read(path, band=2)[0].image, NOT_IQ[kind][1])


@pytest.mark.parametrize("kind", ["f4", "i2"])
def test_true_i_and_q_need_no_option(tmp_path, kind):
    path = write_raster(tmp_path / "a.tif", IMAGE.real.astype(kind), IMAGE.imag.astype(kind))
    np.testing.assert_array_equal(read(path)[0].image, IMAGE)


@pytest.mark.parametrize("degrees", [False, True])
def test_magnitude_and_phase_become_complex(tmp_path, degrees):
    path = write_raster(tmp_path / "a.tif", np.abs(IMAGE), np.angle(IMAGE, degrees))
    np.testing.assert_allclose(read(path, pairs="polar")[0].image, IMAGE, atol=1e-3)


@pytest.mark.parametrize("count", [3, 4, 6])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_several_bands_are_listed_and_each_can_be_picked(tmp_path, count, planes):
    bands = np.array([sea(seed=seed) for seed in range(count)])
    stored = bands if planes == "separate" else np.moveaxis(bands, 0, 2)
    tifffile.imwrite(tmp_path / "a.tif", stored, planarconfig=planes)
    with pytest.raises(InputError, match=f"{count} bands; pick one with --band"):
        read(tmp_path / "a.tif")
    np.testing.assert_array_equal(read(tmp_path / "a.tif", band=count)[0].image, bands[-1])
    with pytest.raises(InputError, match="has no band 7"):
        read(tmp_path / "a.tif", band=7)


def test_named_bands_are_named_in_the_question_and_may_be_paired(tmp_path):
    names = ("i_VV", "q_VV", "i_VH", "q_VH")
    path = write_raster(tmp_path / "a.tif", VV, VH, IMAGE.real, IMAGE.imag, names=names)
    with pytest.raises(InputError, match=r"3 \(i_VH\)"):
        read(path)
    np.testing.assert_array_equal(read(path, band=3, pairs="iq")[0].image, IMAGE)
    with pytest.raises(InputError, match=r"2 \(VH\)"):
        read(write_raster(tmp_path / "b.tif", GREY, ~GREY, GREY, names=("VV", "VH", "ratio")))


def test_a_band_of_a_stack_is_one_of_its_images(tmp_path):
    np.save(tmp_path / "a.npy", [VV, VH, VV, VV, VV])
    tifffile.imwrite(
        tmp_path / "a.tif", np.array([VV, VH, VV, VV, VV]), bigtiff=True, byteorder=">"
    )
    for name in ("a.npy", "a.tif"):
        assert len(read(tmp_path / name)) == 5
        [chip] = read(tmp_path / name, band=2)
        np.testing.assert_array_equal(chip.image, VH)


@pytest.mark.parametrize("how", ["zero", "lowest", "mask page", "mask file", "alpha", "aux.xml"])
def test_pixels_without_data_are_those_that_gdal_masks(tmp_path, how):
    path, levels, valid = tmp_path / "a.tif", 10 * np.log10(VV), GREY > 20
    fill = {"zero": 0, "lowest": float(np.finfo("f4").min), "aux.xml": -99}.get(how)
    if how == "alpha":
        write_raster(path, GREY, valid * np.uint8(255), alpha="YES")
    elif how == "aux.xml":
        write_raster(path, np.where(valid, levels, np.float32(fill)))
        path.with_suffix(".tif.aux.xml").write_text(
            '<PAMDataset><PAMRasterBand band="1"><NoDataValue>-99</NoDataValue>'
            "</PAMRasterBand></PAMDataset>"
        )
    elif fill is not None:
        write_raster(path, np.where(valid, levels, np.float32(fill)), nodata=fill)
    else:
        write_raster(path, levels)
        with (
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=how == "mask page"),
            rasterio.open(path, "r+") as dataset,
        ):
            dataset.write_mask(valid)
            dataset.build_overviews([2])
    [chip] = read(path)
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(np.isfinite(chip.image), dataset.read_masks(1) > 0)
    np.testing.assert_array_equal(np.isfinite(chip.image), valid)


def test_a_stated_gain_and_offset_are_applied(tmp_path):
    with rasterio.open(write_raster(tmp_path / "a.tif", GREY), "r+") as dataset:
        dataset.scales, dataset.offsets = (0.25,), (-40,)
    np.testing.assert_allclose(read(tmp_path / "a.tif")[0].image, GREY / 4 - 40)


@pytest.mark.parametrize("gain", [1, 1e6])
def test_denoised_power_is_power(gain):
    power = gain * (VV - 0.019)
    pixels = clean_pixels(Chip(power, scale="power"), "up")
    assert not pixels.misstated
    np.testing.assert_allclose(pixels.values**2, power.clip(0) / power.max(), atol=1e-6)


def test_float_decibels_are_not_rescaled_however_rough():
    levels = np.random.default_rng(0).normal(-20, 15, (64, 64))
    pixels = clean_pixels(Chip(levels, scale="decibels"), "up")
    np.testing.assert_allclose(20 * np.log10(pixels.values), levels - levels.max(), atol=1e-3)


MAPS = {
    "utm": (UTM["crs"], UTM["transform"]),
    "degrees": ("EPSG:4326", Affine(1e-4, 0, 10, 0, -1e-4, 56)),
    "rotated": ("EPSG:4326", Affine(4e-6, 1.1e-5, 41.6, 8e-6, -3e-6, 42.1)),
    "past 180": ("EPSG:4326", Affine(1e-2, 0, 179.9, 0, -1e-2, -17)),
    "no code": ("+proj=laea +lat_0=61 +lon_0=4 +datum=WGS84", Affine(5, 0, 900, 0, -5, 300)),
    "mercator": ("EPSG:3857", Affine(10, 0, 5e5, 0, -10, 8.4e6)),
    "feet": ("EPSG:2263", Affine(10, 0, 1e6, 0, -10, 2e5)),
}


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("driver", ["GTiff", "JP2OpenJPEG"])
def test_a_map_is_located_and_its_spacing_is_on_the_ground(tmp_path, name, driver):
    crs, transform = MAPS[name]
    options = {"reversible": True, "quality": 100} if driver != "GTiff" else {}
    deep = GREY.astype("u2") * 99
    path = tmp_path / ("a.tif" if driver == "GTiff" else "a.jp2")
    [chip] = read(write_raster(path, deep, driver=driver, crs=crs, transform=transform, **options))
    back = Transformer.from_crs(crs, 4326, always_xy=True).transform
    here, beside = back(*transform * (70.5, 9.5)), back(*transform * (71.5, 9.5))
    assert chip.geocoded
    assert off_m(chip, 9, 70, *here) < 0.01
    np.testing.assert_array_equal(chip.image, deep)
    if crs != "EPSG:4326":
        assert chip.pixel_spacing == pytest.approx(EARTH.inv(*here, *beside)[2], rel=0.002)


@pytest.mark.parametrize(
    ("west", "north", "rows", "columns"),
    [(11, 57, 9, 9), (179.93, -17, 9, 9), (11, 57, 40, 3), (11, 57, 3, 21), (30, 89.99, 60, 60)],
)
def test_control_points_locate_the_pixels_between_them(tmp_path, west, north, rows, columns):
    truth = swath(west, north)
    points = [
        GroundControlPoint(row, column, *truth(row - 0.5, column - 0.5))
        for row in np.linspace(0, 512, rows)
        for column in np.linspace(0, 512, columns)
    ]
    if north > 89:  # a track that runs straight past the pole
        back = Transformer.from_crs(3413, 4326, always_xy=True).transform

        def truth(row, column):
            return back(40 * column - 9000, 40 * row - 9000)

        for point in points:
            point.x, point.y = truth(point.row - 0.5, point.col - 0.5)
    path = write_raster(tmp_path / "a.tif", np.ones((512, 512), "u2"), gcps=points, crs="EPSG:4326")
    [chip] = read(path)
    assert not chip.geocoded
    for pixel in ((120, 140), (260, 380), (505, 7)):
        assert off_m(chip, *pixel, *truth(*pixel)) < 2


def test_rational_polynomials_locate_an_image(tmp_path):
    def terms(index, value):
        return [value if n == index else 0 for n in range(20)]

    rpcs = RPC(
        *(0, 100, 57, 0.01),
        *(terms(0, 1), terms(2, -1), 32, 32),
        *(11, 0.02),
        *(terms(0, 1), terms(1, 1), 40, 40),
    )
    [chip] = read(write_raster(tmp_path / "a.tif", VV, rpcs=rpcs))
    assert off_m(chip, 16, 60, 11.01, 57.005) < 0.1


def geokeys(*keys, ties=(0, 0, 0, 5e5, 6e6, 0)):
    table = [1, 1, 0, len(keys), *(n for key, value in keys for n in (key, 0, 1, value))]
    tags = [(34735, "H", len(table), table), (33922, "d", len(ties), ties)]
    return tags + [(33550, "d", 3, (2, 2, 0))] * (len(ties) == 6)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ([], "no georeferencing"),
        (geokeys((1024, 1), (3072, 29999)), "projection"),
        (geokeys((1024, 2), (2048, 4999)), "projection"),
        (geokeys((1024, 2), (2048, 4326)), "outside its projection"),
        (geokeys((1025, 1)), "projection"),
        (
            geokeys(
                (1024, 2), (2048, 4326), ties=[v for n in range(5) for v in (n, n, 0, n, n, 0)]
            ),
            "on one line",
        ),
    ],
)
def test_a_raster_that_cannot_be_located_is_read_and_says_why(tmp_path, capfd, tags, reason):
    tifffile.imwrite(tmp_path / "a.tif", VV, extratags=tags)
    [chip] = read(tmp_path / "a.tif")
    assert chip.geometry is None
    assert reason in chip.unlocated
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("name", "world"), [("a.tif", "a.tfw"), ("a.png", "a.pgw")])
def test_a_world_file_and_its_projection_locate_a_picture(tmp_path, name, world):
    Image.fromarray(GREY).save(tmp_path / name)
    (tmp_path / world).write_text("10\n0\n0\n-10\n500005\n5\n")
    assert "which projection" in read(tmp_path / name)[0].unlocated
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt(version="WKT1_ESRI"))
    assert off_m(read(tmp_path / name)[0], 0.5, -0.5, 3, 0) < 0.01
    assert image_files([tmp_path]) == [tmp_path / name]
    assert set(files_behind(tmp_path / name)) == set(tmp_path.iterdir())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_turns_pixels_as_pillow_does_and_each_keeps_its_place(tmp_path, orientation):
    numbered = np.arange(1, 37 * 50 + 1, dtype="u2").reshape(37, 50)
    tags = geokeys((1024, 1), (3072, 32632))
    tifffile.imwrite(tmp_path / "plain.tif", numbered, extratags=tags)
    tifffile.imwrite(tmp_path / "a.tif", numbered, extratags=[*tags, (274, "H", 1, orientation)])
    picture = Image.fromarray(numbered)
    picture.getexif()[274] = orientation
    picture.save(tmp_path / "a.png", exif=picture.getexif())
    seen = np.asarray(ImageOps.exif_transpose(picture))
    for name in ("a.png", "a.tif"):
        [part] = read(tmp_path / name, window=(3, 5, 20, 11))
        np.testing.assert_array_equal(part.image, seen[3:23, 5:16])
    [plain], stored = read(tmp_path / "plain.tif"), divmod(int(part.image[2, 7]) - 1, 50)
    assert part.geometry.locate(part, 2, 7) == plain.geometry.locate(plain, *stored)


@pytest.mark.parametrize("window", [(64, 0, 5, 5), (0, 0, 0, 5), (-1, 0, 5, 5), (1, 2, 3)])
def test_a_window_that_holds_nothing_is_refused(tmp_path, window):
    with pytest.raises(InputError, match="window"):
        read(write_raster(tmp_path / "a.tif", VV), window=window)


@pytest.mark.parametrize("kind", ["u1", "f4"])
def test_one_compressed_strip_is_opened_for_decoding_once(tmp_path, monkeypatch, kind):
    image = np.tile(GREY, (40, 8)).astype(kind)
    tifffile.imwrite(tmp_path / "a.tif", image, compression="zlib", rowsperstrip=len(image))
    [chip], opened, original = open_chips(tmp_path / "a.tif"), [], rasterio.open
    monkeypatch.setattr(
        gdal.rasterio, "open", lambda *a, **k: opened.append(a) or original(*a, **k)
    )
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda top: chip.image[top : top + 64, :], range(0, len(image), 64)))
    np.testing.assert_array_equal(np.concatenate(parts), image)
    assert len(opened) <= 1


@pytest.mark.parametrize("layout", [{}, {"byteorder": ">", "rowsperstrip": 7}, {"tile": (64, 64)}])
def test_each_page_of_a_large_stack_is_read(tmp_path, layout):
    """GDAL must not take a later page for its own metadata, of which it reads at most 10 MB."""
    stack = np.array([np.tile(speckle(seed=page), (10, 10)) for page in range(3)])
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", **layout)
    np.testing.assert_array_equal([chip.image for chip in read(tmp_path / "a.tif")], stack)


def test_a_compression_that_gdal_lacks_is_named_with_its_cure(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(34933)
    with pytest.raises(InputError, match=r"compression.*save it with LZW"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "name", ["a!b {c}?#.tif", os.fsdecode(b"caf\xe9.tif"), "é" * 125 + "a.tif"]
)
def test_any_name_will_do(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_raster(tmp_path / "plain.tif", VV).rename(name)
    np.testing.assert_array_equal(read(name)[0].image, VV)


@pytest.fixture
def server():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *words):
            requests.append(self.path)  # every method is unknown here, and so is logged

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield f"/vsicurl/http://127.0.0.1:{listening.server_port}/a.tif", requests
        listening.shutdown()


def test_no_file_makes_gdal_open_another_or_a_url(tmp_path, server):
    url, requests = server

    def virtual(source):
        return (
            '<VRTDataset rasterXSize="80" rasterYSize="64">'
            '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
            '<VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
            f"<SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
        )

    for source in (url, write_raster(tmp_path / "elsewhere.tif", GREY)):
        (tmp_path / "a.tif").write_text(virtual(source))
        with pytest.raises(InputError, match="not a picture"):
            read(tmp_path / "a.tif")
    path = write_raster(tmp_path / "b.tif", VV)
    (tmp_path / "b.tif.ovr").write_text(virtual(url))
    (tmp_path / "b.tif.aux.xml").write_text(
        f'<PAMDataset><SRS>{url[9:]}</SRS><Metadata domain="OVERVIEWS">'
        f'<MDI key="OVERVIEW_FILE">{url}</MDI></Metadata></PAMDataset>'
    )
    np.testing.assert_array_equal(read(path)[0].image, VV)
    (tmp_path / "b.tif.msk").write_text(virtual(url))
    with pytest.raises(InputError):
        read(path)
    item = (
        f'<GDALMetadata><Item name="OVERVIEW_FILE" domain="OVERVIEWS">{url}</Item></GDALMetadata>'
    )
    tifffile.imwrite(tmp_path / "c.tif", VV, extratags=[(42112, "s", 0, item)])
    with pytest.raises(InputError, match="names another file"):
        read(tmp_path / "c.tif")
    assert not requests
