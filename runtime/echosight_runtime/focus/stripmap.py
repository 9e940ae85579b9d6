"""Where `chips` finds the autofocus for scenes."""

from echosight_runtime.focus.scene.refocus import is_scene, refocus_scene

__all__ = ["is_scene", "refocus_scene"]
