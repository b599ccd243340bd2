"""What the indicator needs of a light."""

from collections.abc import Iterable
from contextlib import closing
from typing import Protocol

from firmware_bridge.states import State


class Light(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def guard_arguments(self) -> tuple[str, ...]:
        """How another process can reach a light that holds its last state. Empty if it times out by itself."""

    @property
    def problem(self) -> str | None:
        """What is wrong although the light takes what it is sent."""

    def show(self, state: State, beat: int) -> None:
        """Called on every beat and every change. Opens the device if need be. Raises OSError."""

    def fail_safe(self) -> None:
        """Leaves the light showing a fault, in a way that needs no running program. Raises OSError."""

    def close(self) -> None: ...

    def diagnose(self) -> str | None:
        """Why the light cannot be opened, and the cure. Changes nothing."""


def explain(light: Light, error: Exception) -> str:
    return light.diagnose() or f"{light.name} failed: {error}"


def clear(lights: Iterable[Light]) -> dict[str, str]:
    """Turns green off and shows a fault on every light that can be reached. Returns why the others cannot."""
    problems = {}
    for light in lights:
        try:
            with closing(light):
                light.fail_safe()
        except OSError as error:
            problems[light.name] = explain(light, error)
    return problems
