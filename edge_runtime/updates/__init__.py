"""Pushed bundles: how they reach a device, and how they come to run there."""
