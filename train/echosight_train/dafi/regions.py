"""Real complex chips for training, with whole regions held out for validation."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from echosight_runtime.arrays import ComplexArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.data.pixels import clean_pixels, data_bounds
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import image_files
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.tables import read_table

SMALLEST_PX = 32
RUN = 16  # where no region is given, chips stored together probably lay together


def split_by_region(
    recipe: DafiRecipe, data: Path
) -> tuple[list[ComplexArray], list[ComplexArray]]:
    """Upright images to train on, and others to validate on."""
    training: list[ComplexArray] = []
    validation: list[ComplexArray] = []
    rng = np.random.default_rng(recipe.seed)
    for source in recipe.chips:
        regions = read_regions(data / source, recipe.range_direction)
        held_out = max(1, round(recipe.validation_share * len(regions))) if len(regions) > 1 else 0
        for rank, index in enumerate(rng.permutation(len(regions))):
            (validation if rank < held_out else training).extend(regions[index])
    peak_db = recipe.min_peak_db
    return _with_objects(training, peak_db), _with_objects(validation, peak_db)


def _with_objects(images: list[ComplexArray], min_peak_db: float) -> list[ComplexArray]:
    ratio = 10 ** (min_peak_db / 20)
    kept = [each for each in images if abs(each).max() >= ratio * np.median(abs(each))]
    if images and not kept:
        raise InputError(f"no chip has a peak of {min_peak_db:g} dB; lower min_peak_db")
    return kept


def read_regions(source: Path, direction: Direction | None) -> list[list[ComplexArray]]:
    """From a file, a folder with a subfolder a region, or a CSV with `file` and `region`."""
    if source.suffix.lower() == ".csv":
        rows = read_table(source, ("file", "region"))
        files = [(source.parent / row["file"], row["region"]) for _, row in rows]
    else:
        files = [(path, str(path.parent)) for path in image_files([source])]
    regions: dict[str, list[ComplexArray]] = defaultdict(list)
    for path, region in files:
        regions[region] += [complex_image(chip, direction) for chip in read_chips(path)]
    if len(regions) > 1:
        return list(regions.values())
    if not regions:
        raise InputError(f"{source}: holds no chips")
    [images] = regions.values()
    run = min(RUN, max(1, len(images) // 5))
    return [images[start : start + run] for start in range(0, len(images), run)]


def complex_image(chip: Chip, direction: Direction | None) -> ComplexArray:
    direction = chip.range_direction or direction
    if direction is None:
        raise InputError(f"{chip.id}: does not say where range points; give --range-direction")
    if not chip.is_complex:
        raise InputError(f"{chip.id}: is a magnitude image, and blurring needs complex ones")
    values = clean_pixels(chip, direction).values
    values = values[data_bounds(values)]
    if min(values.shape) < SMALLEST_PX or not values.any():
        raise InputError(f"{chip.id}: is empty, or under {SMALLEST_PX} pixels a side")
    return values
