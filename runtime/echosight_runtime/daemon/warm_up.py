"""Running made-up inputs of every kind, so that no real one waits for a compiler or an import."""

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction, Navigation, SideLooking
from echosight_runtime.sonar.pings import Fix, Ping, Sonar
from echosight_runtime.sonar.strips import StripBuilder

_VEHICLE = Navigation(latitude=0, longitude=0, heading_deg=0, altitude_m=5)


def warm_up(models: Models) -> None:
    """This also fits the gallery, so a gallery that cannot be used fails here."""
    spacing = (models.gallery and models.gallery.sensor.spacing_m) or (0.2, 0.2)
    geometry = SideLooking(side="both", navigation=_VEHICLE)

    def submission(image: Array, direction: Direction, detect: bool = False) -> Submission:
        chip = Chip(
            image,
            id="warm-up",
            range_direction=direction,
            scale="amplitude",
            # Unlike the gallery's, so that resampling is warmed as well.
            pixel_spacing=(1.1 * spacing[0], 1.1 * spacing[1]),
            geometry=geometry,
        )
        return Submission.of(chip, detect)

    small, large = _blurred_objects(128, 128), _blurred_objects(256, 384)
    magnitude = np.abs(small)
    chips = [small, magnitude, magnitude.astype(np.uint8), magnitude.astype(np.uint16)]
    models.records(
        [
            *(submission(image, "up") for image in chips),
            submission(small.T, "left"),
            submission(large, "up"),
            submission(large, "up", detect=True),
            submission(np.abs(large).astype(np.uint16), "right", detect=True),
        ]
    )


def warm_up_pings() -> None:
    rng, builder = np.random.default_rng(0), StripBuilder(Sonar())
    for second in range(20):
        fix = Fix(time=second, latitude=1 + 1e-5 * second, longitude=1, heading_deg=0, altitude_m=2)
        builder.add(Ping(second, 10, *rng.integers(1, 999, (2, 64), np.uint16), fix=fix))
    builder.finish()


def _blurred_objects(rows: int, columns: int) -> Array:
    """Speckle with a bright object in every 128 columns, out of focus along them."""
    rng = np.random.default_rng(0)
    scene = rng.standard_normal((rows, columns, 2)) @ [4, 4j]
    for middle in range(64, columns, 128):
        scene[56:72, middle - 8 : middle + 8] *= 4
        scene[rng.integers(56, 72, 8), middle + rng.integers(-8, 8, 8)] += 200
    frequency = np.fft.fftfreq(columns)
    aperture = np.cos(np.pi * frequency) * np.exp(50j * frequency**2)
    return np.fft.ifft(np.fft.fft(scene) * aperture).astype(np.complex64)
