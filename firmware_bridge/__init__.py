"""The serial protocol and the status lights. Knows nothing of screening."""
