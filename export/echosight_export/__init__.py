"""Checkpoints to bundles, and bundles to TensorRT engines."""
