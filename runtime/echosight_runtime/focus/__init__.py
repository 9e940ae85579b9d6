"""Autofocus. `refocus.py` gives the method in outline, and each of its steps has a module:

carrier, aperture, estimators, shortlist, evidence, judge, gate and correction.
"""
