"""A file for each command, which defines `command`. Heavy libraries are imported inside the function."""
