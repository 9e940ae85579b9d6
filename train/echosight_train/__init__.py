"""Data engines, networks, training and evaluation."""
