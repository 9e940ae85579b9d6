import json

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import io
from support import write_phoenix

from echosight import InputError, read
from echosight_runtime.files.readers.files import open_chips
from echosight_runtime.files.readers.folders import image_files

WHOLE = np.random.default_rng(0).integers(-900, 900, (37, 50, 2)).astype("i2")
IMAGE = WHOLE.astype("f4").view("c8")[..., 0]
GREY = np.random.default_rng(1).integers(1, 255, (37, 50)).astype("u1")
DEEP = GREY.astype("u2") * 201
DEEP_PALETTE = np.tile(256 * np.arange(256, dtype="u2")[::-1], (3, 1))


def hdf5(path, values, name="data"):
    with h5py.File(path, "w") as file:
        file[name], file["mask"] = values, GREY


def compound(names, kind):
    return WHOLE.astype(kind).view([(name, kind) for name in names])[..., 0]


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["z"] = compound(("real", "imag"), "f8").T
        file["z"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def complex_int16_tiff(path):
    tifffile.imwrite(path, WHOLE.view("i4")[..., 0], metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["SampleFormat"].overwrite(5)


def tiff_in_planes(path):
    tifffile.imwrite(
        path, np.moveaxis(WHOLE, 2, 0), planarconfig="separate", photometric="minisblack"
    )


def shuffled_palette():
    picture = Image.fromarray(255 - GREY).convert("P")
    picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return picture


COMPLEX_FILES = {
    "a.npy": lambda path: np.save(path, IMAGE),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(IMAGE).astype(">c16")),
    "pairs.npy": lambda path: np.save(path, WHOLE),
    "a.npz": lambda path: np.savez_compressed(path, z=IMAGE, mask=GREY, names=["x"]),
    "float16.h5": lambda path: hdf5(path, compound("ri", "f2")),
    "int16.h5": lambda path: hdf5(path, compound(("real", "imag"), "i2"), "deep/down"),
    "v5.mat": lambda path: io.savemat(path, {"z": IMAGE, "azimuth": 3.0}),
    "v73.mat": matlab_73,
    "a.tif": lambda path: tifffile.imwrite(path, IMAGE, byteorder=">"),
    "tiled.tif": lambda path: tifffile.imwrite(path, IMAGE, tile=(16, 32), compression="zlib"),
    "cint16.tif": complex_int16_tiff,
    "planes.tif": tiff_in_planes,
    "HB03787.015": lambda path: write_phoenix(path, IMAGE),
}
GREY_FILES = {
    "a.png": (lambda path: Image.fromarray(GREY).save(path), GREY),
    "rgb.PNG": (lambda path: Image.fromarray(GREY).convert("RGB").save(path, "PNG"), GREY),
    "rgba.png": (lambda path: Image.fromarray(GREY).convert("RGBA").save(path), GREY),
    "palette.png": (lambda path: shuffled_palette().save(path), GREY),
    "deep.png": (lambda path: Image.fromarray(DEEP).save(path), DEEP),
    "lzw.tif": (lambda path: tifffile.imwrite(path, DEEP, compression="lzw", rowsperstrip=5), DEEP),
    "rgba.tif": (lambda path: Image.fromarray(GREY).convert("RGBA").save(path), GREY),
    "palette.tif": (
        lambda path: tifffile.imwrite(path, 255 - GREY, colormap=DEEP_PALETTE),
        GREY * 256.0,
    ),
    "rgb.npy": (lambda path: np.save(path, np.dstack([GREY] * 3)), GREY),
}


@pytest.mark.parametrize("name", [*COMPLEX_FILES, *GREY_FILES])
def test_every_form_gives_the_same_pixels_whole_and_in_part(tmp_path, name):
    write, expected = GREY_FILES.get(name) or (COMPLEX_FILES[name], IMAGE)
    write(tmp_path / name)
    [chip], [lazy] = read(tmp_path / name), open_chips(tmp_path / name)
    assert lazy.image.dtype == chip.image.dtype
    np.testing.assert_allclose(chip.image, expected, rtol=1e-5, atol=1e-3)
    np.testing.assert_array_equal(lazy.image[7:35, 20:60], chip.image[7:35, 20:])


@pytest.mark.parametrize("name", [*COMPLEX_FILES, "a.png", "lzw.tif"])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, name):
    (COMPLEX_FILES.get(name) or GREY_FILES[name][0])(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=rf"{name}: .*truncated"):
        read(tmp_path / name)


def test_stacks_give_a_chip_each(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([WHOLE, -WHOLE, WHOLE]))
    io.savemat(tmp_path / "a.mat", {"z": np.dstack([IMAGE, -IMAGE, IMAGE])})
    for name in ("a.npy", "a.mat"):
        chips = read(tmp_path / name)
        assert [chip.id[-2:] for chip in chips] == ["#0", "#1", "#2"]
        np.testing.assert_array_equal(chips[1].image, -IMAGE)


def test_ambiguity_is_a_question_with_its_answer(tmp_path):
    np.savez(tmp_path / "two.npz", hh=IMAGE, vv=-IMAGE)
    with pytest.raises(InputError, match=r"--array: hh \(37, 50\), vv"):
        read(tmp_path / "two.npz")
    np.testing.assert_array_equal(read(tmp_path / "two.npz", array="vv")[0].image, -IMAGE)
    np.save(tmp_path / "bytes.npy", np.tile(np.uint8([130, 64]), (8, 8, 1)))
    with pytest.raises(InputError, match="I/Q or magnitude and phase"):
        read(tmp_path / "bytes.npy")
    assert read(tmp_path / "bytes.npy", pairs="iq")[0].image[0, 0] == 2 - 64j
    assert read(tmp_path / "bytes.npy", pairs="polar")[0].image[0, 0] == pytest.approx(
        130j, abs=1e-3
    )


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((8, 8), None))
    with pytest.raises(InputError, match="not a chip"):
        read(tmp_path / "a.npy")


def test_an_oversized_file_is_refused_from_its_header(tmp_path):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", "c8", (9000, 9000))
    with pytest.raises(InputError, match=r"past the limit.*--detect"):
        read(tmp_path / "huge.npy")


def test_a_sidecar_describes_a_bare_array_and_its_mistakes_are_named(tmp_path):
    np.save(tmp_path / "a.npy", IMAGE)
    stated = {"id": "ping 4", "range_direction": "left", "pixel_spacing": [0.03, 0.02], "time": 5}
    (tmp_path / "a.npy.json").write_text(json.dumps(stated), "utf-8-sig")
    [chip] = read(tmp_path / "a.npy")
    assert (chip.id, chip.range_direction, chip.spacing_m, chip.time) == (
        "ping 4",
        "left",
        (0.03, 0.02),
        5,
    )
    (tmp_path / "a.npy.json").write_text('{"range_directon": "left"}')
    with pytest.raises(InputError, match=r"a\.npy\.json.*range_directon"):
        read(tmp_path / "a.npy")


def test_a_geocoded_raster_is_located_by_its_projection(tmp_path):
    keys = [1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32631]
    tags = [
        (33550, "d", 3, (2, 2, 0)),
        (33922, "d", 6, (0, 0, 0, 499979, 11, 0)),
        (34735, "H", 16, keys),
    ]
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, extratags=tags)
    [chip] = read(tmp_path / "a.tif")
    place = chip.geometry.locate(chip, 5, 10)  # where zone 31's meridian meets the equator
    assert (place.latitude, place.longitude) == pytest.approx((0, 3), abs=1e-8)
    assert (chip.geocoded, chip.spacing_m) == (True, (2, 2))


def test_litter_and_loops_are_skipped(tmp_path):
    for name in (
        "a.JPG",
        ".DS_Store",
        "Thumbs.db",
        "._a.JPG",
        "notes.txt",
        "a.JPG.json",
        "HB1.003",
    ):
        (tmp_path / name).touch()
    (tmp_path / "again").symlink_to(tmp_path)
    assert [path.name for path in image_files([tmp_path, tmp_path / "a.JPG"])] == [
        "HB1.003",
        "a.JPG",
    ]


@pytest.mark.parametrize(
    ("name", "array", "first", "brightest", "direction", "place"),
    [
        ("T72*", None, -0.004118 + 0.086524j, (66, 66), "up", None),
        ("BMP2*", None, 0.015281 + 0.035649j, (59, 61), "up", None),
        ("*.mat", "complex_img", -0.044725 + 0.009899j, (66, 66), "left", None),
        ("*.h5", "frequencyA/HH", -1.148415 + 0.016021j, (96, 100), "right", None),
        ("*110.nitf", None, -8 - 8j, (2, 4), "down", (47.8980832, 12.2279023)),
        ("*100.nitf", None, -16128j, (4, 3), "down", (47.8980832, 12.2279023)),
        ("*120.nitf", None, -16128j, (4, 3), "down", (47.8980832, 12.2279023)),
        ("*50x50.nitf", None, 0.316047 - 0.258448j, (26, 8), "down", (45.2921476, -73.5902308)),
    ],
)
def test_real_files_give_their_known_values(data, name, array, first, brightest, direction, place):
    if place:
        pytest.importorskip("sarkit")
    [chip] = read(next((data / "formats").glob(name)), array=array)
    assert chip.image[0, 0] == pytest.approx(first, abs=2e-6)
    assert np.unravel_index(np.abs(chip.image).argmax(), chip.image.shape) == brightest
    assert chip.range_direction == direction
    found = chip.geometry and chip.geometry.locate(chip, 0, 0)
    assert (found and (found.latitude, found.longitude)) == (
        place and pytest.approx(place, abs=1e-7)
    )


@pytest.mark.filterwarnings("ignore")
def test_sicd_amplitude_and_phase_bytes_go_through_their_table(data, tmp_path):
    sicd = pytest.importorskip("sarkit.sicd")
    from lxml import etree

    with (data / "formats/cropped_sicd_110.nitf").open("rb") as stream:
        metadata = sicd.NitfReader(stream).metadata
    kind = metadata.xmltree.find("{*}ImageData/{*}PixelType")
    kind.text = "AMP8I_PHS8I"
    entries = "".join(f'<Amplitude index="{n}">{n * n}</Amplitude>' for n in range(256))
    kind.addnext(
        etree.fromstring(f'<AmpTable xmlns="urn:SICD:1.1.0" size="256">{entries}</AmpTable>')
    )
    with (tmp_path / "a.nitf").open("wb") as stream, sicd.NitfWriter(stream, metadata) as writer:
        writer.write_image(np.full((5, 5), np.array((3, 64), [("amp", "u1"), ("phase", "u1")])))
    np.testing.assert_allclose(read(tmp_path / "a.nitf")[0].image, 9j, atol=1e-5)
