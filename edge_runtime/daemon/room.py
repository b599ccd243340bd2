"""One camera, with its folders and its lights."""

import time
from collections.abc import Callable
from typing import Literal, TypedDict

from edge_runtime.ledger.records import StoredRecord
from edge_runtime.record import Eye, gradability
from edge_runtime.screening.reasons import ADVICE
from edge_runtime.settings.model import CameraSettings
from edge_runtime.sources.folder import Arrival, FolderSource
from firmware_bridge import Controller, Indicator, Leds, Light, Reply, State, Tower, Trigger

STALE = 120  # seconds after a capture was noticed, from when its patient may have left the chair
SLOW_FILE = 1.0
HELD = "The file names another patient than the one expected. Check who this is, and assign the capture."
FAILED = "The device could not screen this photograph. Retake; if it happens again, call support."
ENOUGH = "That was the last try for this eye. Go on: the visit is passed to a doctor."


class Event(TypedDict):
    """All that a technician is told. It names no patient and no file, and does not betray the outcome."""

    id: str
    camera: str | None
    time: str
    eye: Eye | None
    gradability: Literal["good", "retake", "fault"]
    reasons: list[str]
    advice: list[str]
    tries_left: int | None  # None without a known patient
    held: bool
    backlog: bool


def event_for(record: StoredRecord, tries_left: int | None) -> Event:
    verdict, held = gradability(record), record["held"] is not None
    advice = [ENOUGH] if verdict == "retake" and tries_left == 0 else [ADVICE[each] for each in record["reasons"]]
    return {
        "id": record["id"],
        "camera": record["camera"],
        "time": record["received"],
        "eye": record["eye"],
        "gradability": verdict,
        "reasons": record["reasons"],
        "advice": [HELD] * held + [FAILED] * (verdict == "fault") + advice,
        "tries_left": tries_left,
        "held": held,
        "backlog": record["backlog"],
    }


def lights_of(camera: CameraSettings, on_trigger: Callable[[Trigger], Reply] | None = None) -> list[Light]:
    lights: list[Light] = []
    if camera.controller:
        lights.append(Controller(camera.controller, on_trigger))
    if camera.tower:
        lights.append(Tower(camera.tower))
    if camera.leds:
        lights.append(Leds(camera.leds.red, camera.leds.yellow, camera.leds.green))
    return lights


class Room:
    def __init__(self, indicator: Indicator) -> None:
        self.indicator = indicator
        self.folder: FolderSource | None = None
        self.inbox: FolderSource | None = None
        self.last: Event | None = None
        self._newest = 0.0
        self._shown: float | None = None  # when the file behind `last` was noticed

    @property
    def sources(self) -> list[FolderSource]:
        return [each for each in (self.folder, self.inbox) if each]

    @property
    def problem(self) -> str | None:
        return next((problem for each in self.sources if (problem := each.problem)), None)

    def unfinished(self, arrival: Arrival) -> None:
        """The last capture's green must not be taken for this one's. A twin that is whole in a moment leaves it."""
        is_overdue = time.monotonic() - arrival.noticed > SLOW_FILE
        if is_overdue and self._is_in_the_chair(arrival) and self.indicator.state is State.GOOD:
            self.indicator.dismiss()

    def begun(self, arrival: Arrival) -> None:
        if self._is_in_the_chair(arrival):
            self._newest = arrival.noticed
            self.indicator.show(State.WORKING)

    def finished(self, arrival: Arrival, event: Event) -> None:
        if arrival.noticed != self._newest:
            return
        # One eye of a table must not show green over the other's retake.
        if self._shown == arrival.noticed and self.last and event["gradability"] == "good" and not event["held"]:
            event = self.last
        self.last, self._shown = event, arrival.noticed
        if event["held"]:
            self.indicator.show(State.FAULT)
        elif event["gradability"] == "retake" and event["tries_left"] == 0:
            self.indicator.dismiss()
        else:
            self.indicator.show(State(event["gradability"]))

    def next_patient(self) -> None:
        """Nothing that was noticed before now may light up for whoever sits down."""
        self._newest = time.monotonic()
        self.indicator.dismiss()

    def _is_in_the_chair(self, arrival: Arrival) -> bool:
        is_newest = arrival.noticed >= max(self._newest, time.monotonic() - STALE)
        return is_newest and not (arrival.backlog or arrival.late)
