"""A large scene without its phase errors, corrected a piece at a time as it is read."""

from itertools import product
from threading import Semaphore

import numpy as np

from echosight_runtime.arrays import Array, ComplexArray
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.data.pixels import Pixels, as_given, scaled
from echosight_runtime.focus.scene.sections import BAND_LINES, FADE_PX, within
from echosight_runtime.focus.scene.survey import Survey
from echosight_runtime.streaming import map_ahead, shared_cache

KEPT_PIECES = 80  # of 3 MB each: enough for a reader that goes across a satellite's swath
KEPT_TAILS = 256
BLOCK_PIECES = 16


class CorrectedScene:
    """A piece is one band of one section. Its pixels never depend on what else is read."""

    def __init__(self, survey: Survey, threads: int) -> None:
        self._sections, self._found, self._threads = survey.sections, survey.found, threads
        self._dtype = survey.sections.scene.image.dtype.newbyteorder("=")
        across = max(len(survey.sections), survey.sections.bands)
        self._kept_piece = shared_cache(min(2 * across, KEPT_PIECES), self._piece)
        self._kept_window = shared_cache(2 * threads, self._window)
        self._turns = Semaphore(threads)
        """However many read at once, only so many pieces are being made."""
        self._kept_tail = shared_cache(KEPT_TAILS, self._tail)

    def as_image(self) -> Array:
        sections = self._sections
        # A block lies along the rows of the file where it can, since those are quickest to write.
        bands, length = (1, BLOCK_PIECES) if sections.azimuth_axis else (BLOCK_PIECES, 1)
        block = sections.as_given(bands * BAND_LINES, length * sections.length)
        return LazyImage(sections.scene.shape, self._dtype, self._fetch, block).as_array()

    def _fetch(self, *wanted: slice) -> Array:
        sections = self._sections
        image = np.empty([max(part.stop - part.start, 0) for part in wanted], self._dtype)
        lines, columns = sections.as_given(*wanted)

        def fill(place: tuple[int, int]) -> None:
            extent = sections.as_given(sections.band(place[1]), sections.columns(place[0]))
            target = image[tuple(map(within, extent, wanted))]
            # A piece that is taken whole is unlikely to be wanted again.
            whole = target.shape == tuple(part.stop - part.start for part in extent)
            with self._turns:
                piece = self._piece(*place) if whole else self._kept_piece(*place)
                target[:] = piece[tuple(map(within, wanted, extent))]

        places = product(_covering(columns, sections.length), _covering(lines, BAND_LINES))
        list(map_ahead(fill, places, self._threads))
        return image

    def _piece(self, section: int, band: int) -> Array:
        sections, lines = self._sections, self._sections.band(band)
        if not any(self._found[max(section - 1, 0) : section + 1]):
            return np.ma.filled(sections.read(lines, sections.columns(section)), np.nan)
        window = self._kept_window(section, band)
        if section + 1 < len(sections):
            self._kept_tail(section, band)  # now, while its window is at hand
        own = within(sections.columns(section), sections.window(section))
        piece = scaled(
            as_given(window.values[:, own], sections.direction), window.gain, self._dtype
        )
        if section:
            head = as_given(piece, sections.direction)[:, :FADE_PX]
            head[:] = cross_faded(self._kept_tail(section - 1, band)[:, : head.shape[1]], head)
        if window.missing is not None:
            piece[window.missing[sections.as_given(slice(None), own)]] = np.nan
        return piece

    def _tail(self, section: int, band: int) -> ComplexArray:
        """The start of the next section, under this one's correction."""
        window, sections = self._kept_window(section, band), self._sections
        start = sections.columns(section).stop - sections.window(section).start
        return scaled(window.values[:, start : start + FADE_PX], window.gain, self._dtype)

    def _window(self, section: int, band: int) -> Pixels:
        lines, found = self._sections.band(band), self._found[section]
        pixels = self._sections.pixels(lines, self._sections.window(section))
        if found is None:
            return pixels
        values, rows = pixels.values, np.arange(lines.start, lines.stop, dtype=float)
        for error in found.errors:
            values = error.removed_from(values, found.carrier.phasors, rows)
        _keep_borders(pixels.values, values)
        return Pixels(values, pixels.direction, pixels.gain, pixels.missing)


def cross_faded(leaving: ComplexArray, coming: ComplexArray) -> ComplexArray:
    """From one version of some lines to another, at steady power however unlike they are."""
    leaving, coming = leaving.astype(complex), coming.astype(complex)
    sizes = np.linalg.norm(leaving, axis=1) * np.linalg.norm(coming, axis=1)
    shared = (leaving * coming.conj()).real.sum(axis=1)
    likeness = np.divide(shared, sizes, out=np.ones_like(sizes), where=sizes > 0).clip(-0.5, 1)
    share = (np.arange(coming.shape[1]) + 0.5) / FADE_PX
    power = 1 - 2 * share * (1 - share) * (1 - likeness[:, None])
    return (leaving + (coming - leaving) * share) / np.sqrt(power)


def _keep_borders(given: ComplexArray, corrected: ComplexArray) -> None:
    """Zeros that fill either end of a line are no data, and stay zeros."""
    for step in (1, -1):
        for line in np.flatnonzero(given[:, ::step][:, 0] == 0):
            corrected[line, ::step][: (given[line, ::step] != 0).argmax()] = 0


def _covering(part: slice, length: int) -> range:
    return range(part.start // length, -(-part.stop // length) if part.stop > part.start else 0)
