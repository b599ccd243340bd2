"""The recipe of the reference bundle. Not installed."""
