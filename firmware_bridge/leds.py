"""LEDs of the Linux LED class, such as those on a board's GPIO pins."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from firmware_bridge.states import State, lamp

LED_CLASS = Path("/sys/class/leds")


class Leds:
    """Each LED is a name under /sys/class/leds, or a folder's path. One LED may serve for several colours."""

    problem = None

    def __init__(self, red: str | Path, yellow: str | Path, green: str | Path) -> None:
        self.name = f"LEDs {red}, {yellow}, {green}"
        self._folders = {"red": LED_CLASS / red, "yellow": LED_CLASS / yellow, "green": LED_CLASS / green}
        self._full: dict[Path, str] = {}  # each LED's greatest brightness, once it is ours

    @property
    def guard_arguments(self) -> tuple[str, ...]:
        return ("leds", *map(str, self._folders.values()))

    def show(self, state: State, beat: int) -> None:
        colour = lamp(state, beat)
        lit = self._folders[colour] if colour else None
        for folder in {*self._folders.values()} - {*self._full}:
            (folder / "trigger").write_text("none")
            self._full[folder] = (folder / "max_brightness").read_text()
        # Written on every beat: a 0 also ends the blinking that the guard starts if this process stalls.
        for folder, full in self._full.items():
            (folder / "brightness").write_text(full if folder == lit else "0")

    def fail_safe(self) -> None:
        with ExitStack() as steps:  # run last to first, each even if an earlier one fails
            steps.callback(self._blink_red)
            for folder in self._folders.values():
                steps.callback((folder / "brightness").write_text, "0")

    def close(self) -> None:
        self._full = {}

    def diagnose(self) -> str | None:
        for folder in self._folders.values():
            if not os.access(folder / "max_brightness", os.R_OK):
                present = ", ".join(sorted(each.name for each in folder.parent.glob("*"))) or "none"
                return f"There is no LED {folder}. These are present: {present}."
            if not all(os.access(folder / name, os.W_OK) for name in ("brightness", "trigger")):
                return f"{folder} is read-only to this service. Let it write brightness and trigger with a udev rule."
        return None

    def _blink_red(self) -> None:
        """The kernel blinks it once a second. Without the timer trigger it stays lit, unless it is the green too."""
        red = self._folders["red"]
        with suppress(OSError):
            (red / "trigger").write_text("timer")
            return
        if red != self._folders["green"]:
            (red / "brightness").write_text((red / "max_brightness").read_text())
