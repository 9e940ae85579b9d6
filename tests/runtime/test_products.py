"""Products with their own metadata: SAFE, SNAP, ICEYE, NISAR and SICD."""

import os
import shutil

import h5py
import numpy as np
import pytest
import rasterio
from pyproj import Transformer
from raster_files import off_m, sea, speckle, swath, write_envi, write_raster, write_safe

from echosight import InputError, read
from echosight_runtime.files.readers.files import open_chips
from echosight_runtime.files.readers.folders import image_files, labelled_files

IMAGE, POWER, TRUTH = speckle((90, 80)), sea(), swath()
APRIL_2021 = 1617235200


@pytest.mark.parametrize("form", ["folder", "manifest", "measurement", "zip"])
@pytest.mark.parametrize("image", [IMAGE, np.abs(IMAGE).astype("u2")], ids=["SLC", "GRD"])
def test_a_safe_product_gives_direction_spacing_time_and_position(tmp_path, form, image):
    folder = write_safe(tmp_path / "S1A.SAFE", {"vh": image[::-1], "vv": image}, TRUTH)
    path = {
        "folder": folder,
        "manifest": image_files([tmp_path])[0],
        "measurement": max(folder.glob("measurement/*")),
        "zip": shutil.make_archive(tmp_path / "S1A", "zip", tmp_path, "S1A.SAFE"),
    }[form]
    if form != "measurement":
        with pytest.raises(InputError, match=r"--band: 1 \(IW1 VH\), 2 \(IW1 VV\)"):
            read(path)
    [chip] = read(path, band=None if form == "measurement" else 2, window=(10, 20, 30, 999))
    np.testing.assert_array_equal(chip.image, image[10:40, 20:])
    assert (chip.range_direction, chip.spacing_m, chip.time) == (
        "right",
        (2.3, 13.9),
        APRIL_2021 + 1,
    )
    assert chip.origin == (10, 20)
    assert off_m(chip, 5, 7, *TRUTH(15, 27)) < 2


def test_overlapping_bursts_are_located_by_their_times(tmp_path):
    [chip] = read(write_safe(tmp_path / "a.SAFE", {"vv": IMAGE}, TRUTH, bursts=(0, 26, 53)))
    for row, time in ((29, 29), (30, 26), (75, 68)):
        assert off_m(chip, row, 33, *TRUTH(time, 33)) < 2


def test_a_real_safe_product_agrees_with_gdal(data):
    folder = next(data.glob("formats/*.SAFE"))
    [chip] = open_chips(folder)
    with rasterio.open(folder / "manifest.safe") as dataset:
        assert chip.shape == dataset.shape
        assert max(off_m(chip, p.row, p.col, p.x, p.y) for p in dataset.gcps[0][::40]) < 0.01
    assert chip.image[30000:30002, 9:12].tolist() == [[0j] * 3] * 2


def write_dim(path, bands, more=""):
    described = "".join(
        f"<Spectral_Band_Info><BAND_NAME>{name}</BAND_NAME><NO_DATA_VALUE>0.0</NO_DATA_VALUE>"
        "<NO_DATA_VALUE_USED>true</NO_DATA_VALUE_USED></Spectral_Band_Info>"
        for name in bands
    )
    times = "".join(
        f"<{tag}>01-APR-2021 00:00:0{n}.5</{tag}>"
        for n, tag in enumerate(f"PRODUCT_SCENE_RASTER_{end}_TIME" for end in ("START", "STOP"))
    )
    path.write_text(
        f"<Dimap_Document><Production>{times}</Production>{described}{more}</Dimap_Document>"
    )
    return path


@pytest.mark.parametrize(
    ("map_info", "crs", "corner"),
    [
        (
            "UTM,41.0,33.0,500400.0,6199680.0,10.0,10.0,32,North,WGS84,units=Meters",
            32632,
            (5e5, 62e5),
        ),
        ("Geographic Lat/Lon,1.0,1.0,10.0,56.0,1.0E-4,1.0E-4,WGS84,units=Degrees", 4326, (10, 56)),
    ],
)
def test_a_terrain_corrected_snap_band_is_located_and_scaled(tmp_path, map_info, crs, corner):
    levels = np.where(POWER > 0.01, 10 * np.log10(POWER), 0)
    path = write_envi(
        tmp_path / "a.data/Sigma0_VV_db.img", levels, "intensity_db", f"map info = {{{map_info}}}"
    )
    step = 10 if crs == 32632 else 1e-4
    place = Transformer.from_crs(crs, 4326, always_xy=True).transform(
        corner[0] + 7.5 * step, corner[1] - 3.5 * step
    )
    assert off_m(read(path)[0], 3, 7, *place) < 0.01
    for given in (path, path.with_suffix(".hdr"), write_dim(tmp_path / "a.dim", [path.stem])):
        [chip] = read(given)
        assert (chip.scale, chip.geocoded) == ("decibels", True)
        np.testing.assert_array_equal(np.nan_to_num(chip.image), levels)
    assert np.isnan(chip.image).sum() == (levels == 0).sum()
    assert image_files([tmp_path]) == [path]
    os.truncate(path, 9999)
    with pytest.raises(InputError, match="truncated"):
        read(path)


def test_snap_i_and_q_are_one_complex_image_located_by_tie_points(tmp_path):
    folder = tmp_path / "a.data"
    write_envi(folder / "i_VV.img", IMAGE.real, "real")
    write_envi(folder / "q_VV.img", IMAGE.imag, "imaginary")
    for name, grid in zip(("longitude", "latitude"), TRUTH(*np.mgrid[:91:15, :81:10]), strict=True):
        write_envi(folder / f"tie_point_grids/{name}.img", grid, "deg")
    stated = {"MISSION": "SENTINEL-1A", "range_spacing": 2.3, "azimuth_spacing": 13.9}
    write_dim(
        tmp_path / "a.dim",
        ["i_VV", "q_VV", "Intensity_VV"],
        "<Tie_Point_Grid_Info><TIE_POINT_GRID_NAME>latitude</TIE_POINT_GRID_NAME>"
        "<OFFSET_X>0.5</OFFSET_X><OFFSET_Y>0.5</OFFSET_Y><STEP_X>10</STEP_X><STEP_Y>15</STEP_Y>"
        '</Tie_Point_Grid_Info><MDElem name="Abstracted_Metadata">'
        + "".join(f'<MDATTR name="{key}">{value}</MDATTR>' for key, value in stated.items())
        + "</MDElem>",
    )
    [path] = image_files([tmp_path])
    for given in (path, folder / "q_VV.img", tmp_path / "a.dim"):
        [chip] = read(given)
        np.testing.assert_array_equal(chip.image, IMAGE)
        assert (chip.range_direction, chip.spacing_m) == ("right", (2.3, 13.9))
        assert (chip.time, chip.unlocated) == (APRIL_2021 + 1, None)
        assert off_m(chip, 50, 33, *TRUTH(50, 33)) < 1


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_envi_bands_are_found_however_interleaved(tmp_path, interleave):
    bands = [sea(seed=seed) for seed in range(3)]
    path = write_raster(tmp_path / "a.dat", *bands, driver="ENVI", interleave=interleave)
    np.testing.assert_array_equal(
        read(path, band=2, window=(3, 4, 9, 8))[0].image, bands[1][3:12, 4:12]
    )


@pytest.mark.parametrize("array", [None, "s_i", "s_q"])
def test_iceye_parts_are_one_complex_image(tmp_path, array):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["s_i"], file["s_q"] = IMAGE.real.astype("i2"), IMAGE.imag.astype("i2")
        file["slant_range_spacing"], file["azimuth_ground_spacing"] = 0.4, 0.2
        file["zerodoppler_start_utc"] = "2021-04-01T00:00:02.25"
        for name, (row, column) in {
            "first_near": (0, 0),
            "first_far": (0, 79),
            "last_near": (89, 0),
            "last_far": (89, 79),
            "center": (44, 39),
        }.items():
            file[f"coord_{name}"] = [column + 1, row + 1, *TRUTH(row, column)[::-1]]
    [chip] = read(tmp_path / "a.h5", array=array)
    np.testing.assert_array_equal(chip.image, IMAGE)
    assert (chip.range_direction, chip.time) == ("right", APRIL_2021 + 2.25)
    assert off_m(chip, 20, 60, *TRUTH(20, 60)) < 5


@pytest.mark.parametrize(
    "axes", [("xCoordinates", "yCoordinates"), ("x_coordinates", "y_coordinates")]
)
def test_geocoded_complex_hdf5_is_located_and_not_refocused(tmp_path, pipeline, axes):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("science/LSAR/GSLC/grids/frequencyA")
        group["HH"], group["projection"] = IMAGE, np.uint32(32631)
        group[axes[0]], group[axes[1]] = 499950 + 5.0 * np.arange(80), 30 - 10.0 * np.arange(90)
        group["slantRangeSpacing"], group["sceneCenterAlongTrackSpacing"] = 6.0, 5.0
    [chip] = read(tmp_path / "a.h5")
    assert off_m(chip, 3, 10, 3, 0) < 0.01
    assert "geocoded" in pipeline.focus([chip])[0].reason


def test_nisar_is_located_by_its_grid_or_measured_by_its_ground_spacing(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("science/LSAR/RSLC/swaths/frequencyA")
        group["HH"], group["slantRange"] = IMAGE, 9e5 + 25.0 * np.arange(80)
        group["slantRangeSpacing"], group["sceneCenterAlongTrackSpacing"] = 25.0, 40.0
        group["sceneCenterGroundRangeSpacing"] = 40.0
        group.parent["zeroDopplerTime"] = 100 + np.arange(90) / 89
        group.parent["zeroDopplerTime"].attrs["units"] = "seconds since 2021-04-01T00:00:00"
    [chip] = read(tmp_path / "a.h5")
    assert (chip.spacing_m, chip.time) == ((40, 40), APRIL_2021 + 100.5)
    assert "geolocation grid" in chip.unlocated
    heights, rows, columns = np.mgrid[-500:1001:1500, -20:111:10, -20:101:10]
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        grid = file.create_group("science/LSAR/RSLC/metadata/geolocationGrid")
        grid["coordinateX"], grid["coordinateY"] = TRUTH(rows, columns + heights / 400)
        grid["heightAboveEllipsoid"], grid["epsg"] = heights[:, 0, 0], 4326
        grid["zeroDopplerTime"] = 100 + rows[0, :, 0] / 89
        grid["slantRange"] = 9e5 + 25.0 * columns[0, 0]
    assert off_m(read(tmp_path / "a.h5")[0], 47, 13, *TRUTH(47, 13)) < 0.5


def test_hdf5_reads_no_other_file(tmp_path):
    POWER.tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["image"] = POWER
    layout = h5py.VirtualLayout(POWER.shape, "f4")
    layout[:] = h5py.VirtualSource(tmp_path / "other.h5", "image", POWER.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["linked"] = h5py.ExternalLink(tmp_path / "other.h5", "image")
        file.create_dataset("raw", POWER.shape, "f4", external=str(tmp_path / "raw"))
        file.create_virtual_dataset("virtual", layout)
    with pytest.raises(InputError, match="kept in other files"):
        read(tmp_path / "a.h5")


def test_a_sicd_dated_1900_has_no_time(data, tmp_path):
    pytest.importorskip("sarkit")
    content = (data / "formats/sicd_50x50.nitf").read_bytes()
    (tmp_path / "a.nitf").write_bytes(content.replace(b"<CollectStart>2019", b"<CollectStart>1900"))
    [chip] = read(tmp_path / "a.nitf")
    assert chip.time is None
    assert chip.geometry.locate(chip, 0, 0).latitude == pytest.approx(45.2921476)


@pytest.mark.parametrize("name", ["sicd_50x50.nitf", "cropped_sicd_110.nitf"])
def test_a_sicd_is_located_as_sarkit_projects_it(data, name):
    sicd = pytest.importorskip("sarkit.sicd")
    from sarkit import wgs84

    [chip] = read(data / "formats" / name)
    fields = sicd.XmlHelper(xml := chip.geometry.xml)
    first = [fields.load(f"{{*}}ImageData/{{*}}First{axis}") for axis in ("Row", "Col")]
    pixels = np.random.default_rng(0).uniform(0, 2000, (5, 2))
    metres = sicd.rowcol_to_xrowycol(xml, pixels + first)
    points = sicd.image_to_constant_hae_surface(
        xml, metres, fields.load("{*}GeoData/{*}SCP/{*}LLH")[2]
    )[0]
    for pixel, (latitude, longitude, _) in zip(
        pixels, wgs84.cartesian_to_geodetic(points), strict=True
    ):
        assert off_m(chip, *pixel, longitude, latitude) < 0.01


def test_a_sicd_in_several_segments_is_one_image(data, tmp_path, monkeypatch):
    sicd = pytest.importorskip("sarkit.sicd")
    with (data / "formats/sicd_50x50.nitf").open("rb") as stream:
        reader = sicd.NitfReader(stream)
        image = reader.read_image()
    monkeypatch.setattr(sicd._constants, "IS_SIZE_MAX", image[:20].nbytes)
    with (tmp_path / "a.nitf").open("wb") as stream:
        sicd.NitfWriter(stream, reader.metadata).write_image(image)
    with (tmp_path / "a.nitf").open("rb") as stream:
        assert len(sicd.NitfReader(stream).jbp["ImageSegments"]) == 3
    [whole], [part] = (
        read(data / "formats/sicd_50x50.nitf"),
        read(tmp_path / "a.nitf", window=(15, 3, 22, 9)),
    )
    np.testing.assert_array_equal(part.image, whole.image[15:37, 3:12])


@pytest.mark.parametrize(
    ("pattern", "choice", "degrees"),
    [
        ("T72_*", {}, 17.09),
        ("2s1_*.mat", {"array": "complex_img"}, 14.70),
        ("sicd_50x50.nitf", {}, 52.00),
        ("S1A_*.SAFE", {"band": 1}, 90 - 32.03),
    ],
)
def test_a_real_product_gives_its_grazing_angle(data, pattern, choice, degrees):
    if pattern.endswith("nitf"):
        pytest.importorskip("sarkit")
    [chip] = read(next((data / "formats").glob(pattern)), lazily=True, **choice)
    assert chip.grazing_deg == pytest.approx(degrees, abs=0.01)


@pytest.mark.parametrize(("incidence", "grazing"), [(25.0, 65), (0.0, None), (np.nan, None)])
def test_an_incidence_angle_is_from_the_vertical_and_a_placeholder_is_none(
    tmp_path, incidence, grazing
):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["s_i"], file["s_q"], file["incidence_center"] = IMAGE.real, IMAGE.imag, incidence
        file["slant_range_spacing"] = file["azimuth_ground_spacing"] = 1.0
    assert read(tmp_path / "a.h5")[0].grazing_deg == grazing


def test_pipes_loops_and_long_names_stop_nothing(tmp_path):
    folder = tmp_path / "wreck"
    folder.mkdir()
    os.mkfifo(folder / "pipe.npy")
    (folder / "loop.npy").symlink_to("loop.npy")
    np.save(folder / ("n" * 251), IMAGE)
    loop, long = labelled_files(tmp_path)["wreck"]
    assert image_files([tmp_path], leaving_out=loop) == [loop, long]
    np.testing.assert_array_equal(read(long)[0].image, IMAGE)
    for name, cause in (("pipe.npy", "pipe"), ("loop.npy", "symbolic links"), ("n" * 300, "long")):
        with pytest.raises(InputError, match=f": .*{cause}"):
            read(*image_files([folder / name]))


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.jsf", b"\x01\x16"), ("a.sl2", b"\x02\0"), ("B.SON", b"\xc0\xde\xab\x21")],
)
def test_other_sonar_recordings_are_named_with_the_way_in(tmp_path, name, start):
    (tmp_path / name).write_bytes(start + bytes(99))
    with pytest.raises(InputError, match=f"{name[-3:].upper()} recording.*convert it to XTF"):
        read(tmp_path / name)
