"""Tells systemd how the service stands, as sd_notify(3) describes. Without systemd it does nothing."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.settimeout(1)
            link.sendto("\n".join(assignments).encode(), f"\0{address[1:]}" if address[0] == "@" else address)
