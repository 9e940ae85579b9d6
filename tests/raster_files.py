"""Rasters and products built for tests, whose right values follow from how they were built."""

import numpy as np
import rasterio
from pyproj import Geod
from rasterio.transform import Affine

EARTH = Geod(ellps="WGS84")
UTM = {"crs": "EPSG:32632", "transform": Affine(10, 0, 500000, 0, -10, 6200000)}


def speckle(shape=(64, 80), seed=0):
    parts = np.random.default_rng(seed).normal(0, 100, (*shape, 2)).round()
    return parts.astype("f4").view("c8")[..., 0]


def sea(shape=(64, 80), seed=0):
    """Calibrated power, near -17 dB."""
    return np.random.default_rng(seed).gamma(4, 0.005, shape).astype("f4")


def write_raster(path, *bands, driver="GTiff", names=None, **profile):
    rows, columns = bands[0].shape
    profile.setdefault("dtype", bands[0].dtype)
    with rasterio.open(path, "w", driver, columns, rows, len(bands), **profile) as dataset:
        dataset.write(np.array(bands))
        if names:
            dataset.descriptions = names
    return path


def swath(west=11.0, north=57.0, pixel_m=40):
    """(longitude, latitude) of a row and column, with range curved as slant range is."""

    def truth(row, column):
        row, column = np.broadcast_arrays(np.asarray(row, float), np.asarray(column, float))
        ones, across = np.ones(row.shape), column * pixel_m
        start = EARTH.fwd(west * ones, north * ones, 192 * ones, row * pixel_m)[:2]
        return EARTH.fwd(*start, 102 * ones, across + 2e-6 * across**2)[:2]

    return truth


def off_m(chip, row, column, longitude, latitude):
    place = chip.geometry.locate(chip, row, column)
    return EARTH.inv(longitude, latitude, place.longitude, place.latitude)[2]


def write_safe(folder, images, truth, bursts=()):
    """`images` by polarisation. `bursts` are their first lines' times, in lines of 2 ms."""
    for part in ("annotation", "measurement", "preview"):
        (folder / part).mkdir(parents=True)
    (folder / "manifest.safe").write_text("<xfdu:XFDU/>")
    (folder / "preview/quick-look.png").touch()

    def stamp(line):
        return np.datetime64("2021-04-01T00:00:00") + np.timedelta64(int(2000 * line), "us")

    for number, (polarisation, image) in enumerate(images.items(), 1):
        name, (rows, columns) = f"s1a-iw1-slc-{polarisation}-20210401-00{number}", image.shape
        kind = "complex_int16" if image.dtype.kind == "c" else image.dtype
        write_raster(folder / f"measurement/{name}.tiff", image, dtype=kind)
        tall = rows // max(len(bursts), 1)
        lines = [(n * tall, start) for n, start in enumerate(bursts or [0])]
        lines.append((rows - 1, lines[-1][1] + tall - 1))
        points = "".join(
            f"<geolocationGridPoint><azimuthTime>{stamp(time)}</azimuthTime><line>{line}</line>"
            f"<pixel>{pixel}</pixel><longitude>{x}</longitude><latitude>{y}</latitude>"
            "</geolocationGridPoint>"
            for line, time in lines
            for pixel in np.linspace(0, columns - 1, 9).round()
            for x, y in [truth(time, pixel)]
        )
        listed = "".join(f"<burst><azimuthTime>{stamp(t)}</azimuthTime></burst>" for t in bursts)
        (folder / f"annotation/{name}.xml").write_text(
            "<product><imageAnnotation><imageInformation>"
            f"<productFirstLineUtcTime>{stamp(0)}</productFirstLineUtcTime>"
            f"<productLastLineUtcTime>{stamp(1000)}</productLastLineUtcTime>"
            "<rangePixelSpacing>2.3e+00</rangePixelSpacing>"
            "<azimuthPixelSpacing>1.39e+01</azimuthPixelSpacing>"
            "<azimuthTimeInterval>2e-03</azimuthTimeInterval></imageInformation></imageAnnotation>"
            f"<swathTiming><linesPerBurst>{tall}</linesPerBurst><burstList>{listed}</burstList>"
            f"</swathTiming><geolocationGrid>{points}</geolocationGrid></product>"
        )
    return folder


def write_envi(path, image, unit="intensity", map_info=""):
    """As SNAP writes a band: big-endian, with its unit in the description."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image.astype(">f4").tofile(path)
    path.with_suffix(".hdr").write_text(
        f"ENVI\ndescription = {{Sentinel-1 IW Level-1 Product - Unit: {unit}}}\n"
        f"samples = {image.shape[1]}\nlines = {image.shape[0]}\nbands = 1\nheader offset = 0\n"
        "file type = ENVI Standard\ndata type = 4\ninterleave = bsq\nbyte order = 1\n"
        f"band names = {{ {path.stem} }}\n{map_info}\n"
        "data gain values = {1.0}\ndata offset values = {0.0}\n"
    )
    return path
