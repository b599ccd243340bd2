"""Takes an announcement to a fleet in stages, and halts when devices fail."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from edge_runtime.fleet.watch import Device
from edge_runtime.updates.announcement import Announcement

LOOK = 0.1  # seconds


class Devices(Protocol):
    @property
    def devices(self) -> Mapping[str, Device]: ...

    def announce(self, names: Iterable[str], announcement: Announcement | None) -> None: ...


@dataclass(frozen=True)
class Plan:
    stages: Sequence[str] = ("1", "10%", "100%")  # how many devices have it after each
    soak: float = 600  # seconds for which a stage has to stay well before the next
    timeout: float = 1800  # seconds that a device has to take it
    tolerated: int = 0  # failures


def stages_of(names: Sequence[str], sizes: Sequence[str]) -> list[Sequence[str]]:
    """Raises ValueError."""
    ends = [math.ceil(float(each[:-1]) / 100 * len(names)) if each.endswith("%") else int(each) for each in sizes]
    if min(ends, default=0) < 0:
        raise ValueError("a stage cannot be negative")
    bounds = sorted({0, *(min(end, len(names)) for end in ends)})
    return [names[start:end] for start, end in pairwise(bounds)]


def has_it(device: Device, announcement: Announcement) -> bool:
    update = device.update
    return bool(update and update.sha256 == announcement.sha256 and update.stage in ("probation", "installed"))


def failure_of(device: Device, before: Device, announcement: Announcement) -> str | None:
    update = device.update
    is_ours = update and (
        update.request == announcement.id or (update.sha256 == announcement.sha256 and update != before.update)
    )
    if update and is_ours and update.stage in ("refused", "rolled_back"):
        return f"{update.stage.replace('_', ' ')}. {update.detail}"
    if device.state == "offline":
        return "went offline."
    if device.state == "fault" and before.state != "fault":
        return f"has a new fault. {' '.join(device.faults)}"
    return None


@dataclass
class Rollout:
    fleet: Devices
    announcement: Announcement
    plan: Plan
    say: Callable[[str], None]
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    reached: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def run(self, names: Sequence[str]) -> bool:
        """False if it halted. Run again, it carries on, since a device that has the bundle says so at once."""
        before = self.fleet.devices
        online = [name for name in names if before[name].state != "offline"]
        online.sort(key=lambda name: not has_it(before[name], self.announcement))
        stages = stages_of(online, self.plan.stages)
        for number, stage in enumerate(stages, 1):
            self.say(f"Stage {number} of {len(stages)}: {len(stage)} device(s).")
            self.reached += stage
            self.fleet.announce(stage, self.announcement)
            soak = self.plan.soak if number < len(stages) or len(online) < len(names) else 0
            if not self._watch(before, soak):
                now = self.fleet.devices
                self.fleet.announce(
                    [each for each in self.reached if not has_it(now.get(each, before[each]), self.announcement)], None
                )
                return False
        # Only a bundle that has passed every stage is left for devices that no one is watching.
        if (away := [name for name in names if name not in online]) and online and len(self.reached) == len(online):
            self.fleet.announce(away, self.announcement)
            self.say(f"{len(away)} offline device(s) will take it when they return.")
        elif away:
            self.say(f"{len(away)} offline device(s) are left out, as the rollout has not gone to all the others.")
        return True

    def _watch(self, before: Mapping[str, Device], soak: float) -> bool:
        deadline, well_since = self.clock() + self.plan.timeout, None
        while True:
            now, waiting = self.fleet.devices, False
            for name in (each for each in self.reached if each not in self.failures):
                device = now.get(name, Device(state="offline"))
                is_pending = not has_it(device, self.announcement)
                late = "did not take it in time." if is_pending and self.clock() > deadline else None
                if failure := failure_of(device, before[name], self.announcement) or late:
                    self.failures[name] = failure
                    self.say(f"{name}: {failure}")
                waiting |= is_pending and not failure
            # A stage in which every device failed shows nothing, however many failures are tolerated.
            if len(self.failures) > self.plan.tolerated or len(self.failures) == len(self.reached):
                return False
            well_since = None if waiting else self.clock() if well_since is None else well_since
            if well_since is not None and self.clock() - well_since >= soak:
                return True
            self.sleep(LOOK)
