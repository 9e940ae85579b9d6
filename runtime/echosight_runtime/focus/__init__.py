"""Autofocus: estimators propose phase corrections, and the judge chooses among them."""
