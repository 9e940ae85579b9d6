"""The one way from a stream of pings to the ground, for recordings and for the daemon.

Pings are taken in blocks of a few seconds. What becomes of a block depends only on a fixed number
of its neighbours, so memory is bounded, and a stream can be taken up again in the middle.
"""

import math
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.swath import Pose
from echosight_runtime.sonar.bottom import bottom_evidence, track_bottom
from echosight_runtime.sonar.echoes import Echoes, joined, logarithm
from echosight_runtime.sonar.gain import Gain, Profiles
from echosight_runtime.sonar.navigation import Fixes, navigate
from echosight_runtime.sonar.pings import Ping, Sonar
from echosight_runtime.sonar.stretch import PIXELS_A_CELL, Stretch, advances_m, uncorrected_m

BLOCK_S, MIN_PINGS, MAX_PINGS = 8.0, 16, 512
BEHIND, AHEAD = 7, 3
"""The blocks from which a block's gain and navigation are worked out."""
BOTTOM_PINGS = 32
"""How far into the neighbouring blocks the bottom is followed."""
LONGEST_PAUSE_S, LARGEST_STEP_BACK_S = 5.0, 1.0
PIXEL_SIZES_M = (0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0)
USUAL_HALF_COLUMNS, MAX_HALF_COLUMNS = 768, 2048
LARGEST_RESCALING = 2.5
"""A change of range that calls for pixels so much larger or smaller begins a new line."""
SAME_RANGE = 1.1
SOUND_M_S = 1500.0


class Restart(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a new builder needs in order to go on from one stretch."""

    ping: int = 0
    """The first ping to add again, counted from the first of the stream."""
    line: int = 0
    context_blocks: int = 0
    """So many blocks come before the stretch, and are only its context."""
    along_px: float = 0.0
    pixel_m: float = 0.0
    """Zero until the line's first ping has set it."""


@dataclass(frozen=True)
class Settled:
    """A stretch that no later ping can change, and what is known of it only for now."""

    stretch: Stretch
    pings: list[Ping]
    poses: list[Pose]
    restart: Restart
    following: Restart | None = None
    """For the last stretch of a line, where the next line begins."""


@dataclass(eq=False)
class _Block:
    first_ping: int
    pings: list[Ping]
    """Emptied once it is settled."""
    echoes: Echoes | None
    fixes: Fixes
    range_m: float
    evidence: FloatArray
    altitude_m: FloatArray = field(init=False)
    levels: FloatArray = field(init=False)
    profiles: Profiles = field(init=False)


class LineBuilder:
    def __init__(self, sonar: Sonar, restart: Restart | None = None) -> None:
        self._sonar = sonar
        self._begin(restart or Restart())

    def _begin(self, restart: Restart) -> None:
        self._line, self._first_open = restart.line, restart.ping
        self._along_px, self._pixel_m = restart.along_px, restart.pixel_m
        self._open: list[Ping] = []
        self._blocks: list[_Block] = []
        self._next = restart.context_blocks

    def add(self, ping: Ping) -> list[Settled]:
        settled = self.finish() if self._open and self._begins_a_line(ping) else []
        self._pixel_m = self._pixel_m or self._pixel_for(ping)
        if self._open and self._begins_a_block(ping):
            self._close_block()
            if len(self._blocks) > 1:
                self._sound(len(self._blocks) - 2)
            if len(self._blocks) - self._next > AHEAD + 1:
                settled.append(self._settle(len(self._blocks) - 1))
        self._open.append(ping)
        return settled

    def finish(self) -> list[Settled]:
        """End the line. A ping that is added afterwards begins another."""
        if not self._open:
            return []
        self._close_block()
        for index in range(max(len(self._blocks) - 2, 0), len(self._blocks)):
            self._sound(index)
        settled = []
        while self._next < len(self._blocks):
            if self._next + 1 == len(self._blocks) and len(self._blocks[-1].pings) < 2:
                break
            settled.append(self._settle(len(self._blocks)))
        following = Restart(self._first_open, self._line + 1)
        self._begin(following)
        return [*settled[:-1], *(replace(last, following=following) for last in settled[-1:])]

    def _pixel_for(self, ping: Ping) -> float:
        """It follows from the sonar's settings alone, so that all of a survey's lines agree."""
        if self._sonar.pixel_m:
            return max(self._sonar.pixel_m, ping.range_m / MAX_HALF_COLUMNS)
        count = max(len(side) for side in (ping.port, ping.starboard) if side is not None)
        finest = max(ping.range_m / USUAL_HALF_COLUMNS, (ping.range_m - ping.start_m) / count)
        return next((size for size in PIXEL_SIZES_M if size >= 0.99 * finest), finest)

    def _begins_a_line(self, ping: Ping) -> bool:
        last = self._open[-1]
        longest_s = max(LONGEST_PAUSE_S, 8 * last.range_m / SOUND_M_S)
        if not -LARGEST_STEP_BACK_S <= ping.time - last.time <= longest_s:
            return True
        if ping.range_m == last.range_m:
            return False
        too_wide = ping.range_m > 1.0001 * MAX_HALF_COLUMNS * self._pixel_m
        return too_wide or _ratio(self._pixel_for(ping), self._pixel_m) > LARGEST_RESCALING

    def _begins_a_block(self, ping: Ping) -> bool:
        first, count = self._open[0], len(self._open)
        due = ping.time - first.time >= BLOCK_S or _ratio(ping.range_m, first.range_m) > SAME_RANGE
        return count >= (MIN_PINGS if due else MAX_PINGS)

    def _close_block(self) -> None:
        pings, self._open = self._open, []
        echoes, fixes = Echoes.of(pings), Fixes.of(pings)
        if mounting := self._sonar.mounting:
            fixes.altitude_m[:] = np.maximum(fixes.altitude_m - mounting.down_m, 0.01)
        evidence = bottom_evidence(echoes, 2 * self._pixel_m, fixes.altitude_m)
        range_m = float(echoes.range_m.max())
        self._blocks.append(_Block(self._first_open, pings, echoes, fixes, range_m, evidence))
        self._first_open += len(pings)

    def _sound(self, index: int) -> None:
        """Find a block's altitudes, and with them its levels on the ground."""
        block, blocks = self._blocks[index], self._blocks
        assert block.echoes
        before = [each.evidence[-BOTTOM_PINGS:] for each in blocks[max(index - 1, 0) : index]]
        after = [each.evidence[:BOTTOM_PINGS] for each in blocks[index + 1 : index + 2]]
        tracked = track_bottom([*before, block.evidence, *after], 2 * self._pixel_m)
        tracked = tracked[sum(map(len, before)) :][: len(block.pings)]
        on_ground = np.array([ping.on_ground for ping in block.pings])
        sources = [np.where(on_ground, np.nan, tracked), block.fixes.altitude_m]
        trusted, other = sources if self._sonar.altitude == "echoes" else sources[::-1]
        block.altitude_m = _filled(np.where(np.isnan(trusted), other, trusted))
        cell_m = PIXELS_A_CELL * self._pixel_m
        slant = uncorrected_m(block.pings, block.altitude_m)
        block.levels = logarithm(block.echoes.resampled(slant, cell_m))
        block.profiles, block.echoes = Profiles.of(block.levels, block.altitude_m), None

    def _settle(self, sounded: int) -> Settled:
        """Of the blocks in hand, the first `sounded` have their altitudes."""
        blocks, index = self._blocks, self._next
        restart = Restart(blocks[0].first_ping, self._line, index, self._along_px, self._pixel_m)
        window = blocks[max(index - BEHIND, 0) : min(index + AHEAD + 1, sounded)]
        settled = _settled(blocks[index], window, restart, self._sonar)
        blocks[index].pings, self._along_px = [], float(settled.stretch.along_px[-1])
        if index > BEHIND:
            del blocks[0]
        else:
            self._next += 1
        return settled


def _settled(block: _Block, window: list[_Block], restart: Restart, sonar: Sonar) -> Settled:
    """The block's pings and the first of the next, placed and levelled by all of the window."""
    pixel_m, following = restart.pixel_m, window[window.index(block) + 1 :][:1]
    pings = block.pings + [each.pings[0] for each in following]
    altitude_m = np.r_[block.altitude_m, [each.altitude_m[0] for each in following]]
    levels = joined([block.levels, *(each.levels[:1] for each in following)], np.nan)

    start = block.first_ping - window[0].first_ping
    track = navigate(Fixes.joined([each.fixes for each in window]), sonar)
    track = track.part(slice(start, start + len(pings)))
    advance_m, bridged = advances_m(track, altitude_m)

    alike = [each.profiles for each in window if _ratio(each.range_m, block.range_m) <= SAME_RANGE]
    gain = Gain.fitted(Profiles.joined(alike), block.range_m, PIXELS_A_CELL * pixel_m)
    stretch = Stretch(
        line=restart.line,
        first_ping=block.first_ping,
        pixel_m=pixel_m,
        half_columns=math.ceil(block.range_m / pixel_m - 1e-3),
        along_px=restart.along_px + np.r_[0, np.cumsum(advance_m)] / pixel_m,
        bridged=bridged,
        altitude_m=altitude_m,
        gain=gain,
        ping_levels=gain.ping_levels(levels, altitude_m),
    )
    range_m = np.minimum([ping.range_m for ping in pings], block.range_m)
    reach_m = np.sqrt(np.maximum(range_m**2 - uncorrected_m(pings, altitude_m) ** 2, 0))
    poses = stretch.poses(track, reach_m[:, None] * np.isfinite(levels).any(axis=2))
    return Settled(stretch, pings, poses, restart)


def _ratio(first: float, second: float) -> float:
    return max(first / second, second / first)


def _filled(altitude_m: FloatArray) -> FloatArray:
    """With no altitude at all, slant range has to stand for ground range."""
    known = np.flatnonzero(np.isfinite(altitude_m))
    if not len(known):
        return np.zeros(len(altitude_m))
    return np.interp(np.arange(len(altitude_m)), known, altitude_m[known])
