"""Colour profiles, drift and lens dirt, for each camera. NumPy and OpenCV only."""
