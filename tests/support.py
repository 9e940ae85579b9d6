"""What several test files need."""

import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import fft

from echosight_simulation.ground import speckle
from echosight_simulation.imaging import Sensor, through_aperture

ROOT = Path(__file__).parent.parent
UP = {"range_direction": "up"}


def command(*arguments, cwd=None, status=0, env=None):
    """Run the real command, and check its exit status."""
    call = [sys.executable, "-m", "echosight", *map(str, arguments)]
    done = subprocess.run(call, capture_output=True, text=True, cwd=cwd, env=env, timeout=400)
    assert done.returncode == status, done.stderr + done.stdout
    assert "Traceback" not in done.stderr
    return done


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def eventually(condition, patience_s=60):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def clutter(shape, rng):
    return through_aperture(speckle(shape, rng), Sensor(taper=0.6))


def points(shape, rng, count=14, strength=25):
    """Bright points in speckle, clear of the ends of azimuth."""
    scene = speckle(shape, rng)
    margin = min(20, shape[1] // 3)
    scene[rng.integers(shape[0], size=count), rng.integers(margin, shape[1] - margin, count)] += (
        strength
    )
    return through_aperture(scene, Sensor(taper=0.6))


def defocused(image, quadratic=60.0):
    """Under the phase error quadratic * f**2, less its mean."""
    frequency = fft.fftfreq(image.shape[1])
    return fft.ifft(fft.fft(image) * np.exp(1j * quadratic * (frequency**2 - 0.035))).astype("c8")


def coherence(first, second):
    """With no allowance for a shift."""
    return abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second)


def as_bytes(image):
    amplitude = np.abs(image)
    return np.clip(amplitude / np.median(amplitude) * 20, 0, 255).astype(np.uint8)


def write_classes(folder, fleet, rng, shots=6, names=None):
    """A subfolder of PNGs for each class."""
    for index, (image, label) in enumerate(zip(*fleet.examples(shots, rng), strict=True)):
        path = folder / (names or {}).get(label, label) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(as_bytes(image)).save(path)
    return folder


def write_phoenix(path, image):
    header = (
        "\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 00256\nnative_header_length= 0\n"
        f"NumberOfColumns= {image.shape[1]}\nNumberOfRows= {len(image)}\nRadarPosition= bottom\n"
        "RangePixelSpacing= 0.2\nCrossRangePixelSpacing= 0.2\n[EndofPhoenixHeader]\n"
    )
    polar = np.array([np.abs(image), np.angle(image) % (2 * np.pi)], ">f4")
    path.write_bytes(header.encode().ljust(256) + polar.tobytes())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def documented_commands(page):
    """The arguments of each call of `echosight` in a page's shell examples."""
    typed = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [
        shlex.split(line.removesuffix("&"), comments=True)[1:]
        for line in typed
        if line.startswith("echosight ")
    ]
