"""The usual false-colour palettes, and the grey levels behind a picture that uses one."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from echosight_runtime.arrays import Array, FloatArray

LUMINANCE = np.array([0.299, 0.587, 0.114])

# Red, green and blue, each as pairs of a level and its value there, from 0 to 1.
_RAMPS = {
    "jet": (
        (0.35, 0, 0.66, 1, 0.89, 1, 1, 0.5),
        (0.125, 0, 0.375, 1, 0.64, 1, 0.91, 0),
        (0, 0.5, 0.11, 1, 0.34, 1, 0.65, 0),
    ),
    "jet, as in MATLAB and OpenCV": (
        (0.375, 0, 0.625, 1, 0.875, 1, 1, 0.5),
        (0.125, 0, 0.375, 1, 0.625, 1, 0.875, 0),
        (0, 0.5, 0.125, 1, 0.375, 1, 0.625, 0),
    ),
    "blue to red": ((0.5, 0, 0.75, 1), (0, 0, 0.25, 1, 0.75, 1, 1, 0), (0.25, 1, 0.5, 0)),
    "hot": ((0, 0.0416, 0.365079, 1), (0.365079, 0, 0.746032, 1), (0.746032, 0, 1, 1)),
    "hot, as in MATLAB": ((0, 0, 0.375, 1), (0.375, 0, 0.75, 1), (0.75, 0, 1, 1)),
    "hot, as in OpenCV": ((0, 0, 0.4, 1), (0.4, 0, 0.8, 1), (0.8, 0, 1, 1)),
    "afmhot": ((0, 0, 0.5, 1), (0.25, 0, 0.75, 1), (0.5, 0, 1, 1)),
    "gist_heat": ((0, 0, 2 / 3, 1), (0.5, 0, 1, 1), (0.75, 0, 1, 1)),
    "copper": ((0, 0, 0.809524, 1), (0, 0, 1, 0.7812), (0, 0, 1, 0.4975)),
    "bone": (
        (0, 0, 0.746032, 0.652778, 1, 1),
        (0, 0, 0.365079, 0.319444, 0.746032, 0.777778, 1, 1),
        (0, 0, 0.365079, 0.444444, 1, 1),
    ),
}
# The colours of every fifteenth level, between which the rest are interpolated.
_CURVES = {
    "viridis": "440154 481769 472a7a 433d84 3d4e8a 355e8d 2e6d8e 297b8e 23898e "
    "1f978b 21a585 2eb37c 46c06f 65cb5e 89d548 b0dd2f d8e219 fde725",
    "plasma": "0d0887 2f0596 4903a0 6100a7 7801a8 8e0ca4 a21d9a b42e8d c43e7f "
    "d24f71 de6164 e97257 f3854b f99a3e fdaf31 fdc627 f8df25 f0f921",
    "inferno": "000004 0a0722 1e0c45 380962 510e6c 69166e 801f6c 982766 b0315b "
    "c63d4d d94d3d e9612b f47918 fa9407 fcb014 f8cd37 f2ea69 fcffa4",
    "magma": "000004 090720 1a1042 311165 4a1079 621980 792282 912b81 aa337d "
    "c23b75 d9466b ec5860 f7725c fc8e64 feaa74 fec68a fde2a3 fcfdbf",
    "cividis": "00224e 002d68 163770 2e416d 3f4c6c 4e566c 5c616e 696b71 767676 "
    "838179 928c78 a09875 afa471 bfb06b cfbd62 dfca57 f0d846 fee838",
    "turbo": "30123b 3f3e9c 4666dd 458cfd 2fb2f4 1ad4d0 22ebaa 52fa7a 8bff4b "
    "b7f735 dbe236 f5c53a fea130 f9751d e84b0c ce2d04 a91601 7a0403",
    "rainbow": "8000ff 622ffe 445cfb 2686f5 08acee 17cbe4 34e4d9 52f5cb 70febc "
    "8efeac acf59a cbe486 e8cb72 ffac5c ff8646 ff5c2f ff2f18 ff0000",
}
_EXACT_MISFIT = 3.0
"""How far a lossless picture's colours may lie from its palette, on average."""
_LOSSY_MISFIT = 10.0
_OTHER_LOSSY_MISFITS = {
    # Decoding a JPEG clips saturated hues, and so moves them farthest.
    **dict.fromkeys(("jet", "jet, as in MATLAB and OpenCV", "blue to red"), 36.0),
    "rainbow": 24.0,
    "turbo": 18.0,
    # JPEG leaves these too like each other and a sonar's own tints. Luminance keeps their order.
    **{name: _EXACT_MISFIT for name in _RAMPS if "hot" in name},
    **dict.fromkeys(("gist_heat", "copper", "bone"), _EXACT_MISFIT),
}
_COMPARED_COLOURS = 96
_COMPARED_RUNS, _RUN_PX = 24, 32


@dataclass(frozen=True, eq=False)
class Palette:
    name: str
    colours: FloatArray
    """(256, 3), from 0 to 255."""

    @cached_property
    def brightens(self) -> bool:
        """Whether a higher level is always brighter."""
        return bool((np.diff(self.colours[::5] @ LUMINANCE) > 0).all())

    def levels(self, colours: Array, lossy: bool) -> Array:
        """From (rows, columns, 3) to grey levels."""
        from scipy.spatial import KDTree

        if lossy and self.brightens:  # compression spares brightness, and smears hue
            ramp = np.maximum.accumulate(self.colours @ LUMINANCE)
            return np.interp(colours @ LUMINANCE, ramp, np.arange(256)).round().astype(np.uint8)
        used, where = np.unique(_packed(colours).ravel(), return_inverse=True)
        weights = _weights(lossy)
        nearest = KDTree(self.colours @ weights).query(_unpacked(used) @ weights)[1]
        return nearest.astype(np.uint8)[where].reshape(colours.shape[:2])


def palette_of(sample: Array, lossy: bool) -> Palette | None:
    """The palette on which these (pixels, 3) colours lie, if they lie on any."""
    used = np.unique(_packed(sample))
    if len(used) < 8 or len(sample) < _RUN_PX:
        return None
    if lossy:
        # JPEG mixes the hues of neighbours, but keeps their mean. So runs are compared.
        runs = sample[: len(sample) // _RUN_PX * _RUN_PX].reshape(-1, _RUN_PX, 3)
        runs = _spread(runs, _COMPARED_RUNS)
    else:
        # Each colour counts once, so that a small bright object counts.
        runs = _unpacked(_spread(used, _COMPARED_COLOURS))[:, None]
    if np.ptp(runs, axis=2).mean() < 4:
        return None
    misfits = _misfits(runs.astype(np.float32), lossy)
    palette = _palettes()[best := int(misfits.argmin())]
    limit = _OTHER_LOSSY_MISFITS.get(palette.name, _LOSSY_MISFIT) if lossy else _EXACT_MISFIT
    return palette if misfits[best] < limit else None


def _misfits(runs: FloatArray, lossy: bool) -> FloatArray:
    """For each palette, how far the mean of a run lies from that of its nearest colours there."""
    tables = np.array([each.colours[:: 4 if lossy else 1] for each in _palettes()], np.float32)
    weights = _weights(lossy).astype(np.float32)
    entries, pixels = tables.reshape(-1, 3) @ weights, runs.reshape(-1, 3) @ weights
    squares = (entries**2).sum(axis=1) - 2 * pixels @ entries.T
    nearest = squares.reshape(*runs.shape[:2], *tables.shape[:2]).argmin(axis=3)
    errors = tables[np.arange(len(tables)), nearest] - runs[:, :, None]
    distances = np.linalg.norm(errors.mean(axis=1), axis=2)
    # The worst tenth may be lettering.
    return np.sort(distances, axis=0)[: len(runs) * 9 // 10].mean(axis=0)


def _spread(items: Array, count: int) -> Array:
    return items[np.linspace(0, len(items) - 1, count).astype(int)]


def _weights(lossy: bool) -> FloatArray:
    """Colours are compared by their red, green, blue and luminance, which compression spares."""
    return np.c_[np.eye(3), (8 if lossy else 2) * LUMINANCE]


@cache
def _palettes() -> list[Palette]:
    levels = np.linspace(0, 1, 256)
    found = []
    for name, ramps in _RAMPS.items():
        colours = 255 * np.transpose([np.interp(levels, each[::2], each[1::2]) for each in ramps])
        # Only their rounding tells the kinds of hot apart, and matplotlib rounds down.
        found.append(Palette(name, colours.round() if "as in" in name else np.floor(colours)))
    for name, text in _CURVES.items():
        knots = np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 3)
        curves = [np.interp(levels, np.linspace(0, 1, len(knots)), each) for each in knots.T]
        found.append(Palette(name, np.transpose(curves)))
    return found


def _packed(colours: Array) -> Array:
    red, green, blue = (colours[..., index].astype(np.uint32) for index in range(3))
    return red << 16 | green << 8 | blue


def _unpacked(packed: Array) -> FloatArray:
    return (packed[:, None] >> np.array([16, 8, 0], np.uint32) & 255).astype(float)
