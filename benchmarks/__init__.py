"""Measurements of speed and memory. Not installed."""
