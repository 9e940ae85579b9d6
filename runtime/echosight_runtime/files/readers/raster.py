"""What a raster's bands mean: colours, opacity, no data, gain and offset."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array, BoolArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.files.readers.axes import images
from echosight_runtime.files.readers.borders import MAX_FIGURE_PIXELS
from echosight_runtime.files.readers.palettes import LUMINANCE
from echosight_runtime.files.readers.rendering import Rendering
from echosight_runtime.files.readers.stored import Choice, Echoes, Index, Stored, band_index


@dataclass(frozen=True)
class Raster:
    samples: Stored
    """(rows, columns, bands)"""
    names: tuple[str | None, ...]
    nodata: float | None = None
    gains: tuple[float, ...] = (1.0,)
    offsets: tuple[float, ...] = (0.0,)
    is_colour: bool = False
    has_alpha: bool = False
    """Whether the last band is an opacity."""
    is_lossy: bool = False
    mask: Stored | None = None
    """(rows, columns, 1): zero where there is no data."""
    palette: Array | None = None
    """(entries, 3), in 16 bits."""
    white: int | None = None
    """The value of black, where zero is white."""

    @classmethod
    def of(cls, dataset: Any, samples: Stored) -> "Raster":
        roles = [each.name for each in dataset.colorinterp]
        # Writers call any three or four bands colours, so only unnamed integers are believed.
        has_alpha = roles[-1] == "alpha" and len(roles) in (2, 4 * (samples.dtype.kind == "u"))
        is_colour = (
            roles[: len(roles) - has_alpha] == ["red", "green", "blue"]
            and samples.dtype.kind == "u"
            and {(name or "")[:1].lower() for name in dataset.descriptions} <= {"", *"rgba"}
        )
        return cls(
            samples,
            dataset.descriptions[: len(roles) - has_alpha],
            dataset.nodata,
            dataset.scales[: len(roles) - has_alpha],
            dataset.offsets[: len(roles) - has_alpha],
            is_colour,
            has_alpha,
            dataset.driver != "GTiff" or dataset.profile.get("compress") in ("jpeg", "webp"),
        )

    def chip(self, choice: Choice, **facts: Any) -> Chip:
        if choice.band and len(self.names) > 1 and not (choice.pairs or self.has_alpha):
            only = self._only(band_index(self.names, choice.band))
            return only.chip(replace(choice, band=None), **facts)
        dtype = self.samples.dtype
        as_picture = self.palette is not None or self.white is not None
        as_picture |= self.is_colour and not choice.band
        as_picture |= dtype.kind == "u" and len(self.names) == 1 and not self._is_scaled
        if as_picture and (choice.band or 1) == 1:
            return self._picture(choice, facts)
        if self._is_scaled or self._has_gaps:
            dtype = np.result_type(dtype.newbyteorder("="), np.float32)
        if choice.pairs and self.samples.dtype.kind in "iu" and len(self.names) > 1:
            # Whole-numbered pairs are read by their type's range, so gaps are marked afterwards.
            [pairs] = images(self._bands(self.samples.dtype, self._raw), choice, self.names)
            return Chip(self._with_gaps(pairs), **facts)
        [image] = images(self._bands(dtype, partial(self._values, dtype)), choice, self.names)
        return Chip(image, **facts)

    def _only(self, band: int) -> "Raster":
        """So that the other bands are never read."""
        one = slice(band, band + 1)
        shape = (*self.samples.shape[:2], 1)
        samples = Stored(shape, self.samples.dtype, lambda at: self.samples.read((*at[:2], one)))
        return replace(
            self,
            samples=samples,
            names=self.names[one],
            gains=self.gains[one],
            offsets=self.offsets[one],
            is_colour=False,
        )

    @property
    def _is_scaled(self) -> bool:
        return set(self.gains) != {1} or set(self.offsets) != {0}

    @property
    def _has_gaps(self) -> bool:
        # Zero is already no echo in a complex image.
        declared = self.nodata is not None and (self.nodata or self.samples.dtype.kind != "c")
        return bool(declared or self.has_alpha or self.mask)

    def _bands(self, dtype: np.dtype[Any], read: Any) -> Stored:
        return Stored((*self.samples.shape[:2], len(self.names)), dtype, read)

    def _raw(self, index: Index) -> Array:
        return self.samples.read((*index[:2], slice(None)))[..., : len(self.names)]

    def _values(self, dtype: np.dtype[Any], index: Index) -> Array:
        raw = self.samples.read((*index[:2], slice(None)))
        values = raw[..., : len(self.names)].astype(dtype, copy=self._has_gaps)
        if self._is_scaled:
            values = (values * self.gains + self.offsets).astype(dtype)
        if self._has_gaps:
            values[self._gaps(raw, index)] = np.nan
            # A whole-numbered I or Q is often zero by itself.
            if self.nodata or (self.nodata == 0 and raw.dtype.kind in "fu"):
                values[_equal(raw[..., : len(self.names)], self.nodata)] = np.nan
        return values

    def _gaps(self, raw: Array, index: Index) -> BoolArray:
        """The pixels where no band has data."""
        gaps = np.zeros(raw.shape[:2], bool)
        if self.nodata is not None:
            gaps |= _equal(raw[..., : len(self.names)], self.nodata).all(axis=-1)
        if self.has_alpha:
            gaps |= raw[..., -1] == 0
        if self.mask:
            gaps |= self.mask.read((*index[:2], slice(None)))[..., 0] == 0
        return gaps

    def _with_gaps(self, image: Array) -> Array:
        def fetch(rows: slice, columns: slice) -> Array:
            raw = self.samples.read((rows, columns, slice(None)))
            return np.where(self._gaps(raw, (rows, columns)), np.nan, image[rows, columns])

        return LazyImage(image.shape, image.dtype, fetch).as_array() if self._has_gaps else image

    def _picture(self, choice: Choice, facts: dict[str, Any]) -> Chip:
        """Grey levels, from whatever colours stand for them."""
        rows, columns = self.samples.shape[:2]
        rendering = self._rendering(choice.echoes)
        exact = not (self._has_gaps or self._is_tinted or self.white)
        dtype = self.samples.dtype.newbyteorder("=") if exact else np.dtype(np.float32)
        luminance = None if self.palette is None else self.palette @ LUMINANCE

        def fetch(down: slice, across: slice) -> Array:
            raw = self.samples.read((down, across, slice(None)))
            colours = self._colours(raw[..., : len(self.names)])
            if luminance is not None and rendering.is_plain:
                levels = luminance[raw[..., 0]]  # at the palette's full depth
            else:
                levels = rendering.levels(colours, down, across)
            levels = levels.astype(dtype, copy=False)
            if self._has_gaps:
                levels[self._gaps(raw, (down, across))] = np.nan
            return levels

        image = LazyImage((rows, columns), dtype, fetch).as_array()
        return Chip(image, seems_inverted=rendering.seems_inverted, **facts)

    def _rendering(self, echoes: Echoes | None) -> Rendering:
        (rows, columns, _), dtype = self.samples.shape, self.samples.dtype
        shown = Stored((rows, columns, 3 if self._is_tinted else 1), dtype, self._shown)
        if dtype.itemsize == 2 and self.palette is None:
            return Rendering.of_deep(shown, echoes)
        if dtype != np.uint8:
            return Rendering(inverted=echoes == "dark")
        # A larger raster is no exported figure, and is never read whole.
        small = rows * columns <= MAX_FIGURE_PIXELS
        return Rendering.of(shown.in_memory() if small else shown, echoes, self.is_lossy, small)

    @property
    def _is_tinted(self) -> bool:
        return self.is_colour or self.palette is not None

    def _shown(self, index: Index) -> Array:
        """Black where there is no data."""
        raw = self.samples.read((*index[:2], slice(None)))
        colours = self._colours(raw[..., : len(self.names)])
        return colours * ~self._gaps(raw, index)[..., None] if self._has_gaps else colours

    def _colours(self, raw: Array) -> Array:
        if self.palette is not None:
            return (self.palette >> 8).astype(np.uint8)[raw[..., 0]]
        return raw if self.white is None else self.white - raw


def _equal(values: Array, nodata: float) -> BoolArray:
    if values.dtype.kind in "iu":
        return values == nodata
    with np.errstate(over="ignore"):
        stored = values.real.dtype.type(nodata)  # a float is compared in its own precision
    if values.dtype.kind == "c":
        return (values == stored) | (values == complex(stored, stored))
    return values == stored
