"""A small second process that clears a tower or LEDs when ours dies or freezes, since they hold their last state."""

import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firmware_bridge.leds import Leds
from firmware_bridge.light import Light, clear
from firmware_bridge.protocol import SILENCE_SECONDS
from firmware_bridge.tower import Tower

_KINDS: dict[str, Callable[..., Light]] = {"tower": Tower, "leds": Leds}


class Guard:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def reassure(self, arguments: tuple[str, ...]) -> None:
        """Says that we are alive, and which light to clear once we are not. Raises OSError."""
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import watch; watch()"],
                cwd=Path(__file__).parents[1],  # Python imports from here, so it must not be a camera's folder
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # beyond the reach of a signal to our process group
            )
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)
        with suppress(BlockingIOError):
            os.write(self._process.stdin.fileno(), json.dumps(arguments).encode() + b"\n")

    def stop(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None


def watch() -> None:
    """The guard's own program. The kernel closes the pipe however its parent ends."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    lights: list[Light] = []
    with open(0, "rb", buffering=0) as pipe:
        while True:
            if not select.select([pipe], [], [], SILENCE_SECONDS)[0]:
                clear(lights)
                lights = []
            elif line := pipe.readline():
                kind, *arguments = json.loads(line)
                lights = [_KINDS[kind](*arguments)]
            else:
                clear(lights)
                return
