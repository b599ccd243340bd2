"""The daemon's end of the worker process."""

import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from edge_runtime.daemon.messages import Colour, Loaded, Reading, Screened, WorkerError
from edge_runtime.settings.model import Settings

WORKER = (sys.executable, "-c", "from edge_runtime.daemon.worker import main; main()")
LOADING_SECONDS = 1800  # TensorRT builds its engines on the device


class WorkerLost(Exception):
    """The process `crashed` or `hung`, and is gone."""


class Worker:
    """One bundle on one engine. Only one thread may use it at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.loaded: Loaded | None = None
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def is_alive(self) -> bool:
        process = self._process
        return process is not None and process.poll() is None

    def start(self) -> Loaded:
        """Returns once the models are loaded. Raises WorkerError, also if another thread calls `stop` meanwhile."""
        self.stop()
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [*WORKER, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=Path(__file__).parents[2],  # Python imports from here, so it must not be a camera's folder
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        try:
            answer: Loaded | str = self._exchange(self.settings, LOADING_SECONDS)
        except WorkerLost as error:
            raise WorkerError(f"The engine {error} while it loaded the bundle.") from None
        if isinstance(answer, str):
            self.stop()
            raise WorkerError(answer)
        self.loaded = answer
        return answer

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()

    def read(self, file: bytes | Path, name: str, camera: str, pattern: str | None) -> list[Reading]:
        readings: list[Reading] = self._call("read", file, name, camera, pattern)
        return readings

    def screen(self, index: int, camera: str, patient: str | None) -> Screened:
        """One of the captures that were read last."""
        screened: Screened = self._call("screen", index, camera, patient)
        return screened

    def give_up(self, camera: str, name: str, reading: Reading, detail: str) -> Screened:
        screened: Screened = self._call("give_up", camera, name, reading, detail)
        return screened

    def colours(self) -> dict[str, Colour]:
        """Lets calibration learn from the photograph just screened, now that no one waits for it."""
        colours: dict[str, Colour] = self._call("colours")
        return colours

    def take_over(self) -> dict[str, Colour]:
        """Catches up with what calibration has learnt under the worker before."""
        colours: dict[str, Colour] = self._call("take_over")
        return colours

    def _call(self, method: str, *arguments: object) -> Any:
        return self._exchange((method, arguments), self.settings.timing.screening_seconds)

    def _exchange(self, request: object, seconds: float) -> Any:
        try:
            self._connection.send(request)
            if self._connection.poll(seconds):
                return self._connection.recv()
            fate = "hung"
        except (EOFError, OSError):
            fate = "crashed"
        self.stop()
        raise WorkerLost(fate)
