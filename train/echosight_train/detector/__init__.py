"""Training and evaluating the detector."""
