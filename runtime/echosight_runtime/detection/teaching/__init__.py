"""Teaching the detector from a few boxes."""
