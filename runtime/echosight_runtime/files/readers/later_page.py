"""Showing GDAL one page of a TIFF as if it were the only one."""

from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class LaterPage:
    """A TIFF page after the first. GDAL's own way to one walks all the others, at every opening."""

    patches: tuple[tuple[int, bytes], ...]
    """Bytes to lay over the file, in order, so that this seems to be its only page."""

    def description(self, name: str, size: int) -> bytes:
        """Of the patched file, for GDAL's /vsisparse/."""
        regions, at = [], 0
        for offset, patch in (*self.patches, (size, b"")):
            regions.append(
                f"<SubfileRegion><Filename>{escape(name)}</Filename>"
                f"<DestinationOffset>{at}</DestinationOffset><SourceOffset>{at}</SourceOffset>"
                f"<RegionLength>{offset - at}</RegionLength></SubfileRegion>"
            )
            regions += [
                f"<ConstantRegion><DestinationOffset>{place}</DestinationOffset>"
                f"<RegionLength>1</RegionLength><Value>{value}</Value></ConstantRegion>"
                for place, value in enumerate(patch, offset)
            ]
            at = offset + len(patch)
        return f"<VSISparseFile>{''.join(regions)}</VSISparseFile>".encode()
