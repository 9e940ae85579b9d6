"""Simple solids as clouds of surface points.

A surface is (points, 6): a position and a unit normal. Axes are (along, across, up).
"""

import numpy as np
from numpy.typing import ArrayLike

from echosight_runtime.arrays import FloatArray


def block(
    base: ArrayLike, size: ArrayLike, spacing: float, taper: tuple[float, float] = (0, 0)
) -> FloatArray:
    """A box standing on `base`. `taper` is the share of its length and width lost at the top."""
    size = np.asarray(size, float)
    faces = []
    for axis, side in ((0, -0.5), (0, 0.5), (1, -0.5), (1, 0.5), (2, 0.5)):
        first, second = (other for other in range(3) if other != axis)
        steps, across = _steps(size[first], spacing), _steps(size[second], spacing)
        face = np.zeros((len(steps), len(across), 6))
        face[..., first], face[..., second], face[..., axis] = steps[:, None], across, side
        face[..., 3 + axis] = np.sign(side)
        if axis < 2:
            face[..., 5] = taper[axis] * size[axis] / 2 / size[2]
        faces.append(face.reshape(-1, 6))
    surface = np.concatenate(faces)
    surface[:, 2] += 0.5
    surface[:, :2] *= 1 - np.multiply.outer(surface[:, 2], taper)
    surface[:, :3] = surface[:, :3] * size + base
    surface[:, 3:] /= np.linalg.norm(surface[:, 3:], axis=1, keepdims=True)
    return surface


def lathe(origin: ArrayLike, profile: ArrayLike, spacing: float, axis: int = 2) -> FloatArray:
    """The solid swept by turning a profile of (radius, distance along `axis`) about that axis."""
    corners = np.asarray(profile, float)
    travelled = np.r_[0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T))]
    stations = (_steps(travelled[-1], spacing) + 0.5) * travelled[-1]
    radius, along = (np.interp(stations, travelled, column) for column in corners.T)
    tilt = np.arctan2(-np.gradient(radius), np.gradient(along))
    counts = np.maximum(np.ceil(2 * np.pi * radius / spacing).astype(int), 3)
    ring = np.repeat(np.arange(len(counts)), counts)
    angle = 2 * np.pi * np.arange(len(ring)) / counts[ring]
    outward = np.c_[np.cos(angle), np.sin(angle)]
    position = np.c_[outward * radius[ring, None], along[ring]]
    normal = np.c_[outward * np.cos(tilt)[ring, None], np.sin(tilt)[ring]]
    return np.hstack([np.roll(position, axis + 1, 1) + origin, np.roll(normal, axis + 1, 1)])


def cylinder(
    origin: ArrayLike, radius: float, length: float, spacing: float, axis: int = 2
) -> FloatArray:
    return lathe(origin, [(0, 0), (radius, 0), (radius, length), (0, length)], spacing, axis)


def dome(base: ArrayLike, radius: float, height: float, spacing: float) -> FloatArray:
    angle = np.linspace(0, np.pi / 2, 8)
    return lathe(base, np.c_[radius * np.cos(angle), height * np.sin(angle)], spacing)


def torus(base: ArrayLike, radius: float, thickness: float, spacing: float) -> FloatArray:
    angle = np.linspace(-np.pi / 2, 3 * np.pi / 2, 12)
    profile = np.c_[radius + thickness * np.cos(angle), thickness * (1 + np.sin(angle))]
    return lathe(base, profile, spacing)


def turned(surface: FloatArray, angle_rad: float) -> FloatArray:
    """The surface turned about the vertical through the origin."""
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return (surface.reshape(-1, 3) @ rotation).reshape(-1, 6)


def _steps(length: float, spacing: float) -> FloatArray:
    count = max(2, round(length / spacing))
    return (np.arange(count) + 0.5) / count - 0.5
