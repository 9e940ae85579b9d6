"""Finding objects in scenes and strips."""
