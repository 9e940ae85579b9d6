"""Running made-up inputs of every kind, so that no real one waits for a compiler or an import."""

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction, Navigation, SideLooking
from echosight_runtime.sonar.pings import Fix, Ping, Sonar
from echosight_runtime.sonar.strips import StripBuilder

_QUARTER_TURNS: list[Direction] = ["up", "left", "down", "right"]
_VEHICLE = Navigation(latitude=0, longitude=0, heading_deg=0, altitude_m=5)


def try_out(models: Models, direction: Direction = "up") -> None:
    """This fits the gallery, so a gallery that cannot be used fails here."""
    chip, strips = _objects(128, blur=100), [_objects(256, blur) for blur in (100, 0)]
    magnitudes = [np.abs(chip).astype(kind) for kind in (np.float32, np.uint16, np.uint8)]
    _run(models, [chip, chip[:, ::-1], *magnitudes], direction)  # one of the two gets mirrored
    _run(models, [*strips, magnitudes[1]], direction, detect=True)


def warm_up(models: Models) -> None:
    """A kernel is compiled for each layout of its arrays, which follows the direction."""
    for direction in _QUARTER_TURNS:
        try_out(models, direction)
    # Large images are refocused as scenes: by one correction, one for each block, or none.
    patchy = np.hstack([_objects(128, blur) for blur in (40, -40, 40, -40)])
    _run(models, [_objects(512, blur=300), patchy, _objects(512, blur=0)], "up")
    _run(models, [_points_blurred_more_with_range()], "up")


def warm_up_pings() -> None:
    rng, builder = np.random.default_rng(0), StripBuilder(Sonar())
    for second in range(20):
        fix = Fix(time=second, latitude=1 + 1e-5 * second, longitude=1, heading_deg=0, altitude_m=2)
        builder.add(Ping(second, 10, *rng.integers(1, 999, (2, 64), np.uint16), fix=fix))
    builder.finish()


def _run(models: Models, images: list[Array], direction: Direction, detect: bool = False) -> None:
    """The images have their shadows upward, and are turned to `direction`."""
    range_m, azimuth_m = (models.gallery and models.gallery.sensor.spacing_m) or (0.2, 0.2)
    chips = [
        Chip(
            np.rot90(image, _QUARTER_TURNS.index(direction)),
            id="warm-up",
            range_direction=direction,
            scale="amplitude",
            pixel_spacing=(1.1 * range_m, 1.1 * azimuth_m),  # so that they must be resampled
            geometry=SideLooking(side="both", navigation=_VEHICLE),
        )
        for image in images
    ]
    models.records([Submission.of(chip, detect) for chip in chips])


def _objects(columns: int, blur: float) -> Array:
    """Speckle with a bright object in every 128 columns, out of focus along them."""
    rng = np.random.default_rng(0)
    scene = rng.standard_normal((128, columns, 2)) @ [4, 4j]
    for middle in range(64, columns, 128):
        scene[56:72, middle - 8 : middle + 8] *= 4
        scene[rng.integers(56, 72, 8), middle + rng.integers(-8, 8, 8)] += 200
    return _blurred(scene, blur)


def _points_blurred_more_with_range() -> Array:
    rng = np.random.default_rng(0)
    scene = rng.standard_normal((128, 512, 2)) @ [1, 1j] + 60 * (rng.random((128, 512)) < 0.004)
    return _blurred(scene, np.linspace(200, 400, 128)[:, None])


def _blurred(scene: Array, blur: Array | float) -> Array:
    frequency = np.fft.fftfreq(scene.shape[1])
    aperture = np.cos(np.pi * frequency) * np.exp(1j * blur * frequency**2)
    return np.fft.ifft(np.fft.fft(scene) * aperture).astype(np.complex64)
