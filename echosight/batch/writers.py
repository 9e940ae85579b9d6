"""Writing refocused images in the format that they came in, with its metadata."""

import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.results import Focused
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.files.readers import npy, npz
from echosight_runtime.files.readers.files import file_format, sidecar_path
from echosight_runtime.files.readers.stored import Choice, Stored, choose

# The tags that say how pixels are laid out, which the new pixels decide for themselves.
_TIFF_LAYOUT = {254, *range(256, 260), 262, 273, *range(277, 285), 296, 317, 320, *range(322, 326)}
_TIFF_LAYOUT |= {330, *range(338, 342), 347, 34665, 34853}


def output_suffix(source: Path) -> str:
    return source.suffix if file_format(source) in _WRITERS else ".npy"


def write_like(
    source: Path, target: Path, chip: Chip, focused: Sequence[Focused], choice: Choice
) -> None:
    """`chip` is any one from `source`. Integers become floats, which a peak cannot overflow."""
    writer = _WRITERS.get(file_format(source))
    with whole_file(target) as draft:
        if writer is None:
            images = [each.image for each in focused]
            np.save(draft, images[0] if len(images) == 1 else np.stack(images))
        elif any(each.rounds for each in focused):
            writer(source, draft, focused, choice)
        else:
            shutil.copyfile(source, draft)
    if sidecar := _sidecar(source, chip, bare=writer is None):
        with whole_file(sidecar_path(target)) as draft:
            draft.write_bytes(sidecar)
    else:
        sidecar_path(target).unlink(missing_ok=True)  # another input's, from an earlier run


def _sidecar(source: Path, chip: Chip, bare: bool) -> bytes | None:
    if not bare:
        return sidecar_path(source).read_bytes() if sidecar_path(source).is_file() else None
    stated = msgspec.structs.replace(Metadata.of(chip), id=None)
    return msgspec.json.encode(stated) if stated.facts() else None


def _shaped_like(stored: Stored, focused: Sequence[Focused], choice: Choice) -> Array:
    stack = np.stack([each.image for each in focused])
    if stack.size == np.prod(stored.shape):
        return stack.reshape(stored.shape)
    parts = (
        (np.abs(stack), np.angle(stack)) if choice.pairs == "polar" else (stack.real, stack.imag)
    )
    return np.stack(parts, axis=-1).reshape(stored.shape)


def _write_npy(source: Path, draft: Path, focused: Sequence[Focused], choice: Choice) -> None:
    with draft.open("wb") as stream:
        np.save(stream, _shaped_like(npy.stored_array(source), focused, choice))


def _write_npz(source: Path, draft: Path, focused: Sequence[Focused], choice: Choice) -> None:
    import zipfile

    arrays = npz.stored_arrays(source)
    name = choose(arrays, choice.array)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(draft, "w") as new:
        for member in old.infolist():
            with new.open(member.filename, "w", force_zip64=True) as stream:
                if member.filename == f"{name}.npy":
                    np.save(stream, _shaped_like(arrays[name], focused, choice))
                else:
                    with old.open(member) as kept:
                        shutil.copyfileobj(kept, stream)


def _write_tiff(source: Path, draft: Path, focused: Sequence[Focused], choice: Choice) -> None:
    import tifffile

    with (
        tifffile.TiffFile(source) as old,
        tifffile.TiffWriter(draft, bigtiff=old.is_bigtiff, byteorder=old.byteorder) as new,
    ):
        pages = [
            page
            for page in (f.aspage() for f in old.pages)
            if not (page.is_reduced or page.is_mask)
        ]
        for page, each in zip(pages, focused, strict=True):
            # tifffile's own description gives the old shape, and would now be wrong.
            skipped = _TIFF_LAYOUT | {270, 305}
            new.write(
                each.image,
                photometric="minisblack",
                description=None if page.is_shaped else page.description.encode() or None,
                software=page.software or False,
                resolution=page.resolution,
                resolutionunit=page.resolutionunit,
                metadata=None,
                extratags=[tag.astuple() for tag in page.tags if tag.code not in skipped],
            )


def _write_sicd(source: Path, draft: Path, focused: Sequence[Focused], choice: Choice) -> None:
    from sarkit import sicd

    from echosight_runtime.files.readers.sicd import open_sicd

    with open_sicd(source) as reader:
        metadata = reader.metadata
    image_data = metadata.xmltree.find("{*}ImageData")
    image_data.find("{*}PixelType").text = "RE32F_IM32F"
    for table in image_data.findall("{*}AmpTable"):
        image_data.remove(table)
    for applied in metadata.xmltree.findall("{*}ImageFormation/{*}AzAutofocus"):
        applied.text = (
            "SV" if focused[0].phase[..., 0].size > 1 or applied.text == "SV" else "GLOBAL"
        )
    with warnings.catch_warnings(), draft.open("wb") as stream:
        warnings.simplefilter("ignore")  # whatever the schema dislikes was in the input too
        with sicd.NitfWriter(stream, metadata) as writer:
            writer.write_image(np.ascontiguousarray(focused[0].image, np.complex64))


_WRITERS: dict[str, Callable[[Path, Path, Sequence[Focused], Choice], None]] = {
    "npy": _write_npy,
    "npz": _write_npz,
    "tiff": _write_tiff,
    "sicd": _write_sicd,
}
