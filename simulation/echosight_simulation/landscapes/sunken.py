"""Man-made things on a seabed, as parts about one unit long."""

from itertools import pairwise

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_simulation.ground import log_uniform
from echosight_simulation.landscapes.relief import FLAT, HOLLOW, ROUND, Part

STATIONS = np.array([-0.5, -0.46, -0.38, -0.25, 0, 0.15, 0.28, 0.38, 0.45, 0.5])


def half_breadths(beam: float, rng: Rng) -> FloatArray:
    """Of a hull at `STATIONS`: anything from a barge to a canoe."""
    if rng.random() < 0.12:
        return np.full(len(STATIONS), beam / 2)
    bow = 1 - np.abs(2 * STATIONS) ** rng.uniform(1.8, 5)
    stern = 1 - rng.uniform(0.1, 0.95) * np.abs(2 * STATIONS) ** rng.uniform(2, 7)
    return beam / 2 * np.where(STATIONS > 0, bow, stern)


def hull(
    breadths: FloatArray, heights: FloatArray | float, albedo: float = 1.0, profile: int = FLAT
) -> list[Part]:
    tops = np.broadcast_to(heights, STATIONS.shape)
    return [
        Part(
            STATIONS[i],
            0,
            STATIONS[i + 1],
            0,
            breadths[i],
            breadths[i + 1],
            tops[i],
            albedo,
            profile,
        )
        for i in range(len(STATIONS) - 1)
    ]


def wreck(rng: Rng) -> list[Part]:
    """Upright, open, capsized or collapsed, with what is left of its frames and deckhouses."""
    beam = log_uniform(0.1, 0.4, rng)
    breadths, depth, state = (
        half_breadths(beam, rng),
        beam * log_uniform(0.1, 0.9, rng),
        rng.random(),
    )
    decay = rng.uniform(0, 0.5) if state < 0.75 else 1.0
    sheer = 1 + rng.normal(0, 0.6) * STATIONS + rng.uniform(0, 1.5) * STATIONS**2
    heights = depth * np.clip(sheer + decay * rng.normal(0, 0.35, len(STATIONS)), 0.05, 2)
    if state < 0.1:
        return hull(0.9 * breadths, heights, profile=ROUND) + _litter(beam, depth, 8, rng)
    deck = depth * (rng.uniform(0.75, 1) if rng.random() < 0.5 else rng.uniform(0, 0.7))
    rim, silt = rng.uniform(0.006, 0.022), log_uniform(0.35, 1.1, rng)
    parts = [part for part in hull(breadths, heights) if rng.random() > 0.25 * decay]
    parts += hull(np.maximum(breadths - rim, 0), np.minimum(heights, deck), silt, HOLLOW)[1:-1]
    if rng.random() < 0.6:
        start, stop = (-0.42, 0.42) if rng.random() < 0.5 else np.sort(rng.uniform(-0.45, 0.45, 2))
        for x in np.arange(start, stop, log_uniform(0.02, 0.12, rng)):
            half = float(np.interp(x, STATIONS, breadths))
            if rng.random() > 0.4 * decay:
                parts.append(
                    Part(x, -half, x, half, 0.004, 0.004, deck + 0.008, rng.uniform(0.8, 1.5))
                )
    for _ in range(rng.integers(4)):
        y, (start, stop) = rng.uniform(-0.35, 0.35) * beam, rng.uniform([-0.42, 0], [0, 0.4])
        parts.append(Part(start, y, stop, y, 0.004, 0.004, deck + 0.01, rng.uniform(0.8, 1.6)))
    hatches, half = rng.integers(7) * (rng.random() < 0.6), beam * rng.uniform(0.15, 0.33)
    for x in np.linspace(-0.3, 0.28, hatches):
        end = x + rng.uniform(0.2, 0.42) / max(int(hatches), 3)
        parts.append(Part(x, 0, end, 0, half, half, 0.3 * deck, rng.uniform(0.1, 0.6), HOLLOW))
    for _ in range(rng.integers(4)):
        x, half, y = (
            rng.uniform(-0.38, 0.2),
            beam * rng.uniform(0.1, 0.36),
            rng.normal(0, 0.05 * beam),
        )
        top = deck + beam * rng.uniform(0.05, 0.55)
        parts.append(
            Part(x, y, x + rng.uniform(0.04, 0.22), y, half, half, top, rng.uniform(0.6, 1.3))
        )
    for x in rng.uniform(-0.35, 0.4, rng.integers(4) * (rng.random() < 0.5)):
        radius = rng.uniform(0.004, 0.016)
        parts.append(Part(x, 0, x, 0, radius, radius, deck + rng.uniform(0.05, 0.22), 0.7, ROUND))
    return parts + _litter(
        beam * (1 + 0.4 * decay), deck, int(log_uniform(4, 110, rng) * (0.5 + decay)), rng
    )


def _litter(beam: float, deck: float, count: int, rng: Rng) -> list[Part]:
    """Plates, beams and fittings that lie over a wreck."""
    x, y = rng.uniform(-0.42, 0.42, count), rng.uniform(-0.45, 0.45, count) * beam
    y *= 1 - 3 * x**2
    run, swing = rng.normal(0, 0.035, count), rng.normal(0, 0.1 * beam, count)
    radius, top = rng.uniform(0.003, 0.016, count), deck + rng.exponential(0.012, count)
    columns = x, y, x + run, y + swing, radius, radius, top, rng.lognormal(0, 0.45, count)
    return [Part(*row) for row in np.transpose(columns).tolist()]


def aircraft(rng: Rng) -> list[Part]:
    """A fuselage with wings, engines and a tail, some of which may have broken off."""
    radius, span = rng.uniform([0.035, 0.4], [0.07, 0.68])
    root, sweep, chord = rng.uniform([0.05, -0.02, 0.06], [0.22, 0.2, 0.12])
    top, wing = 2 * radius, radius * rng.uniform(0.6, 1.8)
    gap, shine = 0.7 * wing * (rng.random() < 0.6), log_uniform(0.5, 1.3, rng)
    parts = [Part(0.42, 0, 0, 0, 0.8 * radius, radius, top, 1, ROUND)]
    tailed = rng.random() < 0.8
    if tailed:
        parts.append(Part(0, 0, -0.48, 0, radius, 0.3 * radius, 0.8 * top, 1, ROUND))
        parts.append(Part(-0.48, 0, -0.38, 0, 0.006, 0.006, top + rng.uniform(0.03, 0.13)))
    engines = rng.integers(3)
    for side in (-1, 1):
        reach = span * (1 if rng.random() < 0.8 else rng.uniform(0.2, 0.7))
        parts.append(
            Part(root, 0, root - sweep, side * reach, chord, 0.5 * chord, wing, shine, FLAT, gap)
        )
        if tailed:
            parts.append(
                Part(-0.42, 0, -0.45, side * 0.35 * span, 0.05, 0.03, wing, shine, FLAT, gap)
            )
        for y in side * reach * np.array([0.3, 0.55])[:engines]:
            parts.append(
                Part(root, y, root + chord + 0.03, y, 0.025, 0.025, wing + 0.03, 1.3, ROUND)
            )
    return parts + _litter(3 * radius, top, int(rng.integers(14)), rng)


def body(rng: Rng) -> list[Part]:
    """Lying on the bottom, with limbs that may float clear of it."""
    top = rng.uniform(0.1, 0.2)
    parts = [
        Part(0, 0, 0.24, 0, 0.09, 0.105, top, 1, ROUND),
        Part(0.43, 0, 0.43, 0, 0.06, 0.06, top, 1, ROUND),
    ]
    for side in (-1, 1):
        for x, y, bearing, length, radius in (
            (0.28, 0.11, rng.uniform(0.4, 3), 0.17, 0.03),
            (-0.03, 0.05, rng.uniform(2.5, 3.2), 0.23, 0.045),
        ):
            bearings = bearing + np.array([0, rng.normal(0, 0.5)])
            xs = x + length * np.r_[0, np.cumsum(np.cos(bearings))]
            ys = side * (y + length * np.r_[0, np.cumsum(np.sin(bearings))])
            gap = rng.uniform(0, 0.15) * (rng.random() < 0.4)
            parts += [
                Part(*start, *end, radius, radius, gap + 2 * radius, 0.9, ROUND, gap)
                for start, end in pairwise(zip(xs, ys, strict=True))
            ]
    return parts


def mine(rng: Rng) -> list[Part]:
    """A cylinder, a truncated cone, a wedge or a moored sphere."""
    kind = rng.random()
    if kind < 0.45:
        radius = rng.uniform(0.08, 0.2)
        end = 0.5 - radius
        return [Part(-end, 0, end, 0, radius, radius, radius * rng.uniform(1.3, 2.2), 1, ROUND)]
    if kind < 0.7:
        top = rng.uniform(0.3, 0.6)
        return [Part(0, 0, 0, 0, r, r, top * (1.3 - r), 1, ROUND) for r in (0.5, 0.4, 0.3)]
    if kind < 0.88:
        width, top = rng.uniform(0.25, 0.45, 2)
        return [Part(-0.5, 0, 0.5, 0, width, width * rng.uniform(0.3, 1), top)]
    gap = rng.uniform(0, 1.2)
    return [Part(0, 0, 0, 0, 0.5, 0.5, gap + 0.9, 1, ROUND, gap)]


def debris(rng: Rng) -> list[Part]:
    """A tyre, a crate or car, a frame, or a heap of beams."""
    kind, (width, top) = rng.random(), rng.uniform([0.15, 0.12], [0.45, 0.45])
    if kind < 0.25:
        turn, radius = np.linspace(0, 2 * np.pi, 11), rng.uniform(0.06, 0.13)
        ring = pairwise(zip(0.4 * np.cos(turn), 0.4 * np.sin(turn), strict=True))
        return [Part(*start, *end, radius, radius, 2.2 * radius, 1, ROUND) for start, end in ring]
    if kind < 0.6:
        inner, profile = 0.8 * width, HOLLOW if rng.random() < 0.5 else FLAT
        lid = top * (0.2 if profile == HOLLOW else rng.uniform(1, 1.6))
        end = rng.uniform(0.15, 0.44)
        return [
            Part(-0.5, 0, 0.5, 0, width, width, top),
            Part(-end, 0, end, 0, inner, inner, lid, rng.uniform(0.4, 1), profile),
        ]
    if kind < 0.8:
        rails = [Part(-0.5, y, 0.5, y, 0.025, 0.025, top / 2) for y in (-width, width)]
        rungs = np.linspace(-0.5, 0.5, rng.integers(2, 7))
        return rails + [Part(x, -width, x, width, 0.025, 0.025, top / 2) for x in rungs]
    ends = rng.uniform(-0.5, 0.5, (rng.integers(3, 7), 2)) * [1, 2 * width]
    shifts = rng.normal(0, 0.08, ends.shape)
    return [
        Part(x, y, dx - x, dy - y, 0.05, 0.05, top * rng.uniform(0.3, 1))
        for (x, y), (dx, dy) in zip(ends, shifts, strict=True)
    ]


def slab(rng: Rng) -> list[Part]:
    """A plain rectangle or oval, with no detail but its outline."""
    width, top = log_uniform(0.05, 0.5, rng), rng.uniform(0.05, 0.3) * (rng.random() < 0.5)
    if rng.random() < 0.3:
        return [Part(width - 0.5, 0, 0.5 - width, 0, width, width, top, 1, ROUND)]
    return [Part(-0.5, 0, 0.5, 0, width, width, top * min(1, 3 * width))]
