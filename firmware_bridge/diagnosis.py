"""Why a serial port will not open. The port is not opened to find out: that resets some boards."""

import grp
import os
from contextlib import suppress
from pathlib import Path

CH340_VENDOR = "1a86"


def diagnose_port(path: Path, root: Path = Path("/")) -> str | None:
    """The cause and its cure, or None. `root` is where /sys, /proc and /dev are."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises if a parent folder is closed to us)
        return _why_missing(path, root)
    if not path.is_char_device():
        return f"{path} is not a serial port. {_choices(root)}"
    if not os.access(path, os.R_OK | os.W_OK):
        gid = path.stat().st_gid
        if gid in (0, os.getegid(), *os.getgroups()):
            return f"{path} is closed to this service. Give it to the dialout group with a udev rule and mode 0660."
        group = next((each.gr_name for each in grp.getgrall() if each.gr_gid == gid), str(gid))
        return (
            f"{path} belongs to the group {group}, and this user is not in it. "
            f"Run `sudo usermod -aG {group} <user>`, then restart the service or log in again."
        )
    return None


def _why_missing(path: Path, root: Path) -> str:
    vendors = root.glob("sys/bus/usb/devices/*/idVendor")
    if not any(_text(each) == CH340_VENDOR and not any(each.parent.glob("*/tty*")) for each in vendors):
        return f"{path} is missing. Plug the device in, or check its cable and the path. {_choices(root)}"
    found = f"{path} is missing, though a CH340 adapter is plugged in"
    if any(_text(name) == "brltty" for name in root.glob("proc/[0-9]*/comm")) or any(
        root.glob("usr/lib/udev/rules.d/*brltty*")
    ):
        return (
            f"{found}: brltty takes it for a braille display. "
            "If nobody here uses one, run `sudo apt remove brltty` and plug the adapter in again."
        )
    return f"{found}: it has no driver. Run `sudo modprobe ch341`."


def _choices(root: Path) -> str:
    ports = ", ".join(str(each) for each in sorted(root.glob("dev/serial/by-id/*")))
    return f"These ports are present: {ports}." if ports else "No USB serial port is present."


def _text(path: Path) -> str | None:
    with suppress(OSError):  # processes and devices come and go
        return path.read_text(errors="replace").strip()
    return None
