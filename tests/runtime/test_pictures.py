"""Exported pictures give the pixels of the plain grey one."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from raster_files import speckle

from echosight import read
from echosight_runtime.data.pixels import clean_pixels, data_bounds

_ECHOES = np.abs(speckle((96, 112))) / 4
_ECHOES[40:52, 50:70] *= 4
GREY = _ECHOES.clip(1, 255).astype("u1")


def coloured(name, grey=GREY):
    return Image.fromarray(colormaps[name](grey, bytes=True)[..., :3])


def saved(picture, path, **choice):
    picture.save(path)
    return read(path, **choice)[0].image


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("colour", ["white", "gray", "navy"])
@pytest.mark.parametrize("widths", [(9, 9, 9, 9), (1, 0, 0, 30)])
def test_a_border_is_no_data_and_pixels_keep_their_places(tmp_path, name, colour, widths):
    framed = ImageOps.expand(Image.fromarray(GREY).convert("RGB"), widths, colour)
    expected = np.pad(GREY, (widths[1::2], widths[::2]))
    np.testing.assert_allclose(saved(framed, tmp_path / name), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("widths", [((9, 9), (9, 9)), ((0, 0), (0, 30))])
def test_a_border_in_16_bits_is_no_data(tmp_path, name, white, widths):
    deep = GREY * np.uint16(13)
    framed = Image.fromarray(np.pad(deep, widths, constant_values=white))
    np.testing.assert_array_equal(saved(framed, tmp_path / name), np.pad(deep, widths))


def test_the_white_round_a_mosaic_in_16_bits_is_no_data(tmp_path):
    rows, columns = np.mgrid[:96, :112]
    mosaic = np.where(abs(rows - 48) + abs(columns - 56) < 70, GREY * np.uint16(13), 0)
    filled = Image.fromarray(np.where(mosaic, mosaic, np.uint16(65535)))
    np.testing.assert_array_equal(saved(filled, tmp_path / "a.tif"), mosaic)


def test_a_border_is_found_through_jpeg_ringing(tmp_path):
    image = saved(ImageOps.expand(Image.fromarray(GREY), 11, "white"), tmp_path / "a.jpg")
    assert data_bounds(image) == (slice(11, 107), slice(11, 123))


def test_a_figure_loses_its_axes_and_colour_bar(tmp_path):
    figure = Figure()
    axes = figure.add_subplot(title="Line 7")
    figure.colorbar(axes.imshow(GREY, "jet", vmin=0, vmax=255, interpolation="nearest"))
    figure.savefig(tmp_path / "a.png")
    image = read(tmp_path / "a.png")[0].image
    inside = image[data_bounds(image)]
    assert inside.shape == pytest.approx(axes.bbox.size[::-1], abs=4)
    assert inside.mean() == pytest.approx(GREY.mean(), rel=0.03)


@pytest.mark.parametrize("palette", ["gray", "jet"])
def test_the_white_round_a_turned_mosaic_is_no_data(tmp_path, palette):
    turned = coloured(palette).rotate(30, expand=True, fillcolor="white")
    expected = np.asarray(Image.fromarray(GREY).rotate(30, expand=True))
    assert np.abs(saved(turned, tmp_path / "a.png").astype(float) - expected).mean() < 0.7


def test_a_flat_background_is_no_border(tmp_path):
    rows, columns = np.mgrid[:96, :112]
    disc = np.where(np.hypot(rows - 48, columns - 56) < 30, GREY, np.uint8(90))
    np.testing.assert_array_equal(saved(Image.fromarray(disc), tmp_path / "a.png"), disc)


PALETTES = "jet turbo rainbow hot afmhot copper bone viridis inferno magma plasma cividis"


@pytest.mark.parametrize("palette", PALETTES.split())
def test_a_usual_palette_gives_its_grey_levels(tmp_path, palette):
    picture = coloured(palette)
    for name, form in (("a.png", picture), ("a.tif", ImageOps.expand(picture, 5, "white"))):
        image = saved(form, tmp_path / name).astype(float)
        error = np.abs((image[5:-5, 5:-5] if form is not picture else image) - GREY)
        assert error.mean() < 1
        assert error.max() <= 6


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif"])
def test_an_indexed_picture_gives_its_grey_levels(tmp_path, name):
    picture = Image.fromarray(GREY).convert("P")
    picture.putpalette(colormaps["jet"](np.arange(256), bytes=True)[:, :3].tobytes())
    assert np.abs(saved(picture, tmp_path / name).astype(float) - GREY).mean() < 0.7


@pytest.mark.parametrize("palette", ["jet", "turbo", "rainbow", "viridis", "inferno"])
@pytest.mark.parametrize("gain", [1, 2])
def test_a_palette_is_known_through_jpeg(tmp_path, palette, gain):
    grey = (gain * _ECHOES).clip(1, 255).astype("u1")
    image = saved(coloured(palette, grey), tmp_path / "a.jpg")
    assert np.corrcoef(image.ravel(), grey.ravel())[0, 1] > 0.75
    assert np.median(image) == pytest.approx(np.median(grey), rel=0.25)


def test_other_colours_are_read_by_their_luminance(tmp_path):
    picture = ImageOps.colorize(Image.fromarray(GREY), "black", "white", "olive")
    np.testing.assert_array_equal(saved(picture, tmp_path / "a.png"), picture.convert("L"))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_dark_echoes_give_the_plain_picture(tmp_path, name):
    framed = ImageOps.expand(Image.fromarray(255 - GREY), 7, "white")
    np.testing.assert_array_equal(saved(framed, tmp_path / name, echoes="dark"), np.pad(GREY, 7))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_inverted_grey_is_a_question_unless_it_is_decibels_or_answered(tmp_path, pipeline, name):
    Image.fromarray(255 - GREY).save(tmp_path / name)
    [chip] = read(tmp_path / name)
    assert "--echoes dark" in pipeline.focus([chip])[0].error
    assert pipeline.focus([chip], scale="decibels")[0].error is None
    assert pipeline.focus(read(tmp_path / name, echoes="bright"))[0].error is None


@pytest.mark.parametrize("gain", [1, 0.6, 0.3])
def test_inverted_grey_is_noticed_however_dim(tmp_path, gain):
    patchy = (_ECHOES * np.linspace(0.5, 1.5, 96)[:, None]).clip(1, 254)
    for levels, inverted in ((patchy, False), (255 - patchy, True)):
        Image.fromarray((gain * levels).astype("u1")).save(tmp_path / "a.png")
        assert read(tmp_path / "a.png")[0].seems_inverted == inverted


def test_bright_seabed_beside_a_dark_water_column_is_not_inverted(tmp_path, rng):
    looks = rng.gamma(100, 0.01, (96, 400))
    levels = np.where(abs(np.arange(400) - 200) < 32, 12, 180) * looks
    Image.fromarray(levels.clip(1, 255).astype("u1")).save(tmp_path / "a.png")
    assert not read(tmp_path / "a.png")[0].seems_inverted


def test_a_border_round_decibels_is_no_echo(tmp_path):
    ImageOps.expand(Image.fromarray(GREY), 9, "white").save(tmp_path / "a.png")
    [framed] = read(tmp_path / "a.png")
    values = [
        clean_pixels(replace(framed, image=image, scale="decibels"), "up").values
        for image in (framed.image, GREY)
    ]
    np.testing.assert_array_equal(values[0], np.pad(values[1], 9))
