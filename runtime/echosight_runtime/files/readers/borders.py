"""The margins and frames that exporting puts round a picture."""

from itertools import combinations, product

import numpy as np

from echosight_runtime.arrays import Array, BoolArray
from echosight_runtime.files.readers.stored import Stored

MAX_FIGURE_PIXELS = 2**24
BRIGHT_SHARE = 160 / 255
"""A picture whose median level is above this share of white is a bright one."""
_RINGING = 32  # how far lossy compression moves a flat colour beside a sharp edge
_MAX_LAYERS = 3
_MIN_SIDE_PX = 8

Bounds = tuple[slice, slice]


def inside_borders(picture: Stored, lossy: bool) -> Bounds:
    """The rows and columns of a (rows, columns, colours) picture that hold the image itself."""
    whole = slice(0, picture.shape[0]), slice(0, picture.shape[1])
    bounds = _peeled(picture, whole, lossy)
    if axes := _within_labels(picture, lossy):
        bounds = _peeled(picture, axes, lossy)
    return bounds


def may_have_border(picture: Stored) -> bool:
    """Every kind of border gives two corners one colour. If that is black, it is no data anyway."""
    rows, columns, _ = picture.shape
    whole = slice(0, rows), slice(0, columns)
    corners = np.vstack([_line(picture, whole, 0, at)[[0, -1]] for at in (0, rows - 1)])
    return any(one.any() and np.array_equal(one, other) for one, other in combinations(corners, 2))


def white_collar(picture: Stored, inside: Bounds, lossy: bool) -> BoolArray | None:
    """The white round a mosaic or a fan, which fills the corners of what is `inside`."""
    if picture.shape[0] * picture.shape[1] > MAX_FIGURE_PIXELS:
        return None
    white = _white(picture)
    slack = _slack(white, lossy)
    ends = [(slice(s.start, s.start + 4), slice(max(s.stop - 4, 0), s.stop)) for s in inside]
    corners = []
    for tried, corner in enumerate(product(*ends)):
        if _alike(picture.read((*corner, slice(None))), white, slack).all():
            corners.append(corner)
        elif not corners and tried == 2:  # one white corner may be a strong echo
            return None
    if len(corners) < 2:
        return None
    from scipy import ndimage

    pixels = picture.read((slice(0, picture.shape[0]), slice(0, picture.shape[1]), slice(None)))
    parts = ndimage.label(_alike(pixels, white, slack))[0]
    collar = np.isin(parts, [parts[corner][0, 0] for corner in corners])
    if lossy:  # ringing leaves specks in it, and a bright rim
        collar = ndimage.maximum_filter(collar, 5)
    # In inverted grey, or an overexposed picture, the image is nearly as white.
    is_darker = not collar.all() and np.median(pixels[~collar]) < BRIGHT_SHARE * white[0]
    return collar if is_darker else None


def _peeled(picture: Stored, bounds: Bounds, lossy: bool) -> Bounds:
    """Without the flat lines on each side. A margin may have a frame inside it."""
    for _ in range(_MAX_LAYERS):
        rows, columns = (_peeled_axis(picture, bounds, axis, lossy) for axis in (0, 1))
        if (rows, columns) == bounds or not _ends_sharply(picture, bounds, (rows, columns), lossy):
            break
        bounds = rows, columns
    return bounds


def _peeled_axis(picture: Stored, bounds: Bounds, axis: int, lossy: bool) -> slice:
    lines = range(bounds[axis].start, bounds[axis].stop)
    depths = []
    for order in (lines, lines[::-1]):
        outermost = _line(picture, bounds, axis, order[0])
        colour, depth = outermost[len(outermost) // 2], 0
        slack = _slack(colour, lossy)
        # Only white is common enough to be believed where it is not quite flat.
        if _alike(outermost, colour, slack if colour.min() > 255 - slack else 0).mean() > 0.95:
            while depth < len(lines) and _is_flat(
                _alike(_line(picture, bounds, axis, order[depth]), colour, slack), slack
            ):
                depth += 1
        depths.append(depth)
    return slice(lines.start + depths[0], lines.stop - depths[1])


def _ends_sharply(picture: Stored, outer: Bounds, inner: Bounds, lossy: bool) -> bool:
    """A flat background round an object is no border: it goes on beside the object."""
    if min(part.stop - part.start for part in inner) < _MIN_SIDE_PX:
        return False
    for axis in (0, 1):
        for end, step in (("start", 0), ("stop", -1)):
            was, now = (getattr(each[axis], end) + step for each in (outer, inner))
            if was != now:
                border = _line(picture, inner, axis, was)
                colour = border[len(border) // 2]
                first = _line(picture, inner, axis, now)
                if _alike(first, colour, _slack(colour, lossy)).mean() > 0.6 and colour.any():
                    return False
    return True


def _within_labels(picture: Stored, lossy: bool) -> Bounds | None:
    """The image in a figure, whose white margin holds a title, ticks or a colour bar."""
    rows, columns, _ = picture.shape
    whole, white = (slice(0, rows), slice(0, columns)), _white(picture)
    slack = _slack(white, lossy)
    edges = (
        _line(picture, whole, axis, at) for axis in (0, 1) for at in (0, picture.shape[axis] - 1)
    )
    if rows * columns > MAX_FIGURE_PIXELS or any(
        _alike(edge, white, slack).mean() < 0.8 for edge in edges
    ):
        return None
    inked = ~_alike(picture.read((*whole, slice(None))), white, slack)
    down, across = (_longest_run(inked.mean(axis=axis)) for axis in (1, 0))
    image = inked[down, across]
    if min(image.shape) < _MIN_SIDE_PX or image.sum() < 0.7 * inked.sum():
        return None
    rims = image[0], image[-1], image[:, 0], image[:, -1]
    return (down, across) if min(rim.mean() for rim in rims) > 0.8 else None


def _longest_run(shares: Array) -> slice:
    edges = np.flatnonzero(np.diff(np.r_[False, shares > shares.max() / 2, False])).reshape(-1, 2)
    return slice(*max(edges.tolist(), key=lambda run: run[1] - run[0], default=(0, 0)))


def _line(picture: Stored, bounds: Bounds, axis: int, at: int) -> Array:
    """(pixels, colours)"""
    window = (bounds[0], slice(at, at + 1)) if axis else (slice(at, at + 1), bounds[1])
    return picture.read((*window, slice(None))).reshape(-1, picture.shape[2])


def _white(picture: Stored) -> Array:
    return np.array([255 if picture.dtype.itemsize == 1 else 65535])


def _slack(colour: Array, lossy: bool) -> int:
    return _RINGING if lossy and colour.max() > 2 * _RINGING else 0


def _alike(pixels: Array, colour: Array, slack: int) -> BoolArray:
    if not slack:
        return (pixels == colour).all(axis=-1)
    return np.abs(pixels.astype(np.int16) - colour).max(axis=-1) <= slack


def _is_flat(alike: BoolArray, slack: int) -> bool:
    return bool(alike.mean() > 0.9 if slack else alike.all())
