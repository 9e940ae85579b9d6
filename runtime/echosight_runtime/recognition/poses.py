"""The poses in which a gallery shows its examples to the head."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.recognition.window import Framing

MIRRORED_UP_TO = 30  # in a larger class, mirror images add time and nothing else
VARIED_UP_TO = 128  # examples in all; the head's cost grows as the cube of its views
# Nobody draws a box the same way twice. In a fixed field, size and bearing are evidence.
BOX_ERRORS = [(turn_deg, zoom) for turn_deg in (-12, 12) for zoom in (0.87, 1.15)]
COARSER_PX = 2.0  # a box round a smaller or farther object is blurred by its resizing
TRUE_POSES = 2
"""As it is, and mirrored. The rest are distortions."""


def pose_count(framing: Framing, examples: int = 0) -> int:
    varied = framing.field_px is None and examples <= VARIED_UP_TO
    return TRUE_POSES * (1 + varied * (len(BOX_ERRORS) + 1))


def plan_views(labels: Sequence[str], framing: Framing) -> tuple[IntArray, IntArray]:
    """Each view's pose and example, in order of pose."""
    sizes = Counter(labels)
    wanted = np.ones((pose_count(framing, len(labels)), len(labels)), bool)
    wanted[1:] = [sizes[label] <= MIRRORED_UP_TO for label in labels]
    poses, owners = np.nonzero(wanted)
    return poses, owners


def posed(windows: FloatArray, pose: int, framing: Framing) -> FloatArray:
    """Of (windows, side, side)."""
    error, mirrored = divmod(pose, TRUE_POSES)
    windows = windows[:, :, ::-1] if mirrored else windows
    if framing.any_way_up:
        windows = np.rot90(windows, error, (1, 2))
    if error > len(BOX_ERRORS):
        return _blurred(windows)
    return _distorted(windows, *BOX_ERRORS[error - 1]) if error else windows


def _blurred(windows: FloatArray) -> FloatArray:
    from scipy import ndimage

    return ndimage.gaussian_filter(windows, (0, COARSER_PX, COARSER_PX))


def _distorted(windows: FloatArray, turn_deg: float, zoom: float) -> FloatArray:
    from scipy import ndimage

    angle, centre = np.radians(turn_deg), np.full(2, (windows.shape[1] - 1) / 2)
    matrix = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    distorted = np.empty(windows.shape, np.float32)
    for window, out in zip(windows, distorted, strict=True):
        ndimage.affine_transform(
            window, matrix, centre - matrix @ centre, output=out, order=1, mode="reflect"
        )
    return distorted
