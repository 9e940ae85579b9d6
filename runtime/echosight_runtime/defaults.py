"""Defaults that the commands show in their help, which must not wait for numpy to load."""

MERGE_M = 5.0
"""Sightings this close are one contact."""
