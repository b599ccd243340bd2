"""From the bytes of a file to a photograph and its identity."""
