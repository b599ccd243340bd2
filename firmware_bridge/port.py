"""A serial port that is found again after it was unplugged."""

import errno
import os
import termios
from contextlib import suppress
from pathlib import Path

import serial

STABLE_NAMES = Path("/dev/serial/by-id")
WRITE_SECONDS = 1.0


class Port:
    def __init__(self, path: str | Path, baud: int, stable_names: Path = STABLE_NAMES) -> None:
        self.path, self._baud, self._stable_names = Path(path).absolute(), baud, stable_names
        self._serial: serial.Serial | None = None

    def open(self, *, exclusive: bool = True) -> serial.Serial:
        """The open port. Raises OSError, also if its path has come to mean another device."""
        if self._serial is None:
            self._adopt_stable_name()
            try:
                self._serial = serial.Serial(
                    str(self.path), self._baud, write_timeout=WRITE_SECONDS, exclusive=exclusive or None
                )
            except termios.error as error:  # pyserial lets this through if the device goes while it is set up
                raise OSError(*error.args) from error
        elif not os.path.samestat(self.path.stat(), os.fstat(self._serial.fileno())):
            raise OSError(errno.ENODEV, "the device was replaced")
        return self._serial

    def close(self) -> None:
        if self._serial is not None:
            with suppress(OSError):
                self._serial.close()
            self._serial = None

    def _adopt_stable_name(self) -> None:
        """ttyUSB0 may return as ttyUSB1, but udev's link to it keeps its name."""
        if not self.path.is_symlink():
            links = sorted(self._stable_names.glob("*"))
            self.path = next((link for link in links if link.resolve() == self.path), self.path)
