"""Autofocus for whole scenes: long blurs, vibration, and errors that change from place to place."""
