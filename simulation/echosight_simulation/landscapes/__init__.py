"""Whole scenes with a box round each man-made object, to train and test the detector."""
