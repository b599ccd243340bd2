"""The Adafruit-style USB tower light: one byte a command, and no reply."""

from pathlib import Path

from firmware_bridge.diagnosis import diagnose_port
from firmware_bridge.port import Port
from firmware_bridge.states import State, lamp

BAUD = 9600
ON, OFF, BLINK = 0x10, 0x20, 0x40
OUTPUTS = {"green": 0x4, "yellow": 0x2, "red": 0x1, "buzzer": 0x8}


class Tower:
    problem = None

    def __init__(self, path: str | Path) -> None:
        self.name, self._port = f"tower {path}", Port(path, BAUD)

    @property
    def guard_arguments(self) -> tuple[str, ...]:
        return ("tower", str(self._port.path))

    def show(self, state: State, beat: int) -> None:
        # The whole state goes out on every beat, so a lost byte or a reset tower is put right at once.
        self._port.open().write(_only(lamp(state, beat)))

    def fail_safe(self) -> None:
        # A frozen daemon still holds the port's lock.
        self._port.open(exclusive=False).write(_only(None) + bytes([BLINK | OUTPUTS["red"]]))

    def close(self) -> None:
        self._port.close()

    def diagnose(self) -> str | None:
        return diagnose_port(self._port.path)


def _only(lit: str | None) -> bytes:
    others_off = [OFF | bit for name, bit in OUTPUTS.items() if name != lit]
    return bytes([*others_off, ON | OUTPUTS[lit]] if lit else others_off)
