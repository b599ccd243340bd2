"""Puts the daemon together, starts it, and keeps its status current."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial

from edge_runtime.daemon.commands import CommandQueue, Commands
from edge_runtime.daemon.desk import TRIES, Desk
from edge_runtime.daemon.health import ClockWatch, blank_status, device_faults, gather_status
from edge_runtime.daemon.logs import describe
from edge_runtime.daemon.loop import Loop
from edge_runtime.daemon.page import Page
from edge_runtime.daemon.process import Worker
from edge_runtime.daemon.room import Room, event_for, lights_of
from edge_runtime.daemon.status import HEARTBEAT, Status, write_status
from edge_runtime.daemon.systemd import notify
from edge_runtime.ledger.database import is_damage
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.outbox import Subscription
from edge_runtime.ledger.records import StoredRecord
from edge_runtime.ledger.retention import prune_pictures, prune_results
from edge_runtime.ledger.state import StateError
from edge_runtime.screening.visits import tries_left
from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.model import Settings
from edge_runtime.sinks.courier import Courier
from edge_runtime.sinks.mqtt import MqttLink
from edge_runtime.sinks.wiring import open_sinks
from edge_runtime.sources.dicom import DicomReceiver
from edge_runtime.sources.folder import Arrival, FolderSource
from edge_runtime.updates.active import ActiveBundle
from edge_runtime.updates.store import Store
from edge_runtime.updates.updater import Updater
from firmware_bridge import Indicator, State

log = logging.getLogger(__name__)

TICK = 1.0
SHORTEST_TICK = 0.2
PRUNING = 3600.0
DAY = 86400
STOPPING = 5.0  # seconds for the photograph and the delivery in hand


class Daemon:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        stopping: threading.Event,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.settings, self.ledger, self.clock = settings, ledger, clock
        self.status = blank_status(settings, clock())
        self.clock_watch = ClockWatch(clock, time.monotonic)
        self.notices: list[str] = []
        self.rooms: dict[str, Room] = {}
        self.loops: list[Loop] = []
        self.vital_loops: list[Loop] = []
        self.couriers: list[Courier] = []
        self.mqtt: MqttLink | None = None
        self.page: Page | None = None
        self.receiver: DicomReceiver | None = None
        self.desk: Desk | None = None
        self.bundle = ActiveBundle(settings, Store(ledger.state))
        self.updater = Updater(settings, Store(ledger.state), self.bundle)
        self._stopping = stopping
        self._changed = threading.Event()
        self._commands = Commands(ledger, self.rooms, settings.timing, clock)
        self._ticked = time.monotonic()
        self._published: tuple[object, float] = (None, 0.0)
        self._is_damaged = False

    @property
    def is_making_progress(self) -> bool:
        """For a watchdog: the status is being kept, and no photograph has been in hand for longer than it can take."""
        now, busy_since = time.monotonic(), self.desk and self.desk.busy_since
        longest = 3 * TRIES * self.settings.timing.screening_seconds
        return now - self._ticked < HEARTBEAT and now - (busy_since or now) < longest

    def run(self, started: float) -> None:
        with ExitStack() as parts:
            self._add_sinks()
            self._publish(self.status)
            for name, camera in self.settings.cameras.items():
                lights = lights_of(camera, partial(self._commands.on_trigger, name))
                self.rooms[name] = Room(parts.enter_context(Indicator(lights, self.settings.timing.light_seconds)))
            parts.callback(self.bundle.stopped_cleanly)
            worker = self._load(parts, self.bundle.first_worker())
            if not (loaded := worker.loaded):
                return
            desk = self.desk = Desk(self.ledger, worker, self, self.bundle, self.clock)
            parts.callback(desk.close)
            parts.callback(self.updater.stop)
            self._add_sources(parts, desk, started)
            self._listen(parts)
            self._add_loop("Restarting the engine", desk.revive, vital=True)
            self._add_loop("Closing visits", self._close_visits)
            self._add_loop("Updating", partial(self.updater.step, desk.swap), self.updater.wake)
            self._add_loop("Pruning", self._prune)
            self._add_loop("Keeping the status", partial(self._tick, desk), self._changed)
            parts.callback(self._stop_loops)
            for loop in self.loops:
                loop.start()
            log.info("screening with %s on %s %s", loaded.bundle, loaded.engine, loaded.precision)
            notify("READY=1")
            while not self._stopping.wait(TICK):
                if self.is_making_progress:
                    notify("WATCHDOG=1")
        if self._is_damaged:
            raise StateError("The ledger is damaged. Start the daemon again: it keeps that one aside and begins anew.")

    def unfinished(self, arrival: Arrival) -> None:
        self.rooms[arrival.camera].unfinished(arrival)

    def begun(self, arrival: Arrival) -> None:
        self.rooms[arrival.camera].begun(arrival)

    def stored(self, arrival: Arrival, record: StoredRecord, *, is_capture: bool) -> None:
        visit = record["visit"]
        event = event_for(record, tries_left(self.ledger.captures.of_visit(visit), record) if visit else None)
        if is_capture:
            self.rooms[arrival.camera].finished(arrival, event)
        if self.mqtt and (is_capture or record["corrects"]):
            self.mqtt.tell("event", event)
        self._notify()
        words = ", ".join([event["gradability"], *record["reasons"]])
        log.info("camera %s: capture %s: %s", arrival.camera, record["id"], words)
        self.updater.observe(arrival, record)
        if record["field"]:
            with suppress(OSError):  # it stays on probation for a capture longer
                self.bundle.survived_capture()

    def _load(self, parts: ExitStack, worker: Worker) -> Worker:
        """It is not `loaded` if the daemon is told to stop first: building engines can take minutes."""
        loading = parts.enter_context(ThreadPoolExecutor(1)).submit(worker.start)
        parts.callback(worker.stop)
        while not wait([loading], SHORTEST_TICK).done:
            notify("WATCHDOG=1")  # loading has a deadline of its own
            if self._stopping.is_set():
                return worker
        if (error := loading.exception()) and (earlier := self.bundle.instead(str(error))):
            return self._load(parts, earlier)
        loading.result()
        return worker

    def _notify(self) -> None:
        self._changed.set()
        for courier in self.couriers:
            courier.notify()

    def _add_loop(
        self, name: str, step: Callable[[], float], wake: threading.Event | None = None, *, vital: bool = False
    ) -> None:
        self.loops.append(Loop(name, step, wake or threading.Event(), self._on_error))
        if vital:
            self.vital_loops.append(self.loops[-1])

    def _add_sinks(self) -> None:
        sinks = open_sinks(self.settings, self.ledger)
        if self.settings.mqtt:
            queue = CommandQueue(self._commands, self._reply, self.clock)
            will = {**self.status, "state": "offline", "time": None}
            hearers = (queue.receive, self.updater.offers.hear, self._link_changed)
            self.mqtt = MqttLink(self.settings.mqtt, self.settings.topics, will, *hearers)
            self._add_loop("A command", queue.step, queue.wake)
            sinks["mqtt"] = (self.mqtt, Subscription())
        self.ledger.outbox.subscribe({name: wants for name, (_, wants) in sinks.items()})
        for name, (sink, _) in sinks.items():
            self.couriers.append(courier := Courier(name, sink, self.ledger.outbox))
            self._add_loop(f"Delivery to {name}", courier.step, courier.wake)

    def _add_sources(self, parts: ExitStack, desk: Desk, started: float) -> None:
        for name, camera in self.settings.cameras.items():
            room, inbox = self.rooms[name], self.ledger.state.inbox / name
            source = partial(
                FolderSource, files=self.ledger.files(name), timing=self.settings.timing, handle=desk.handle
            )
            if camera.folder:
                room.folder = source(camera.folder, started=started, share=camera.share)
            if camera.dicom_callers or inbox.exists():
                self.ledger.state.make_folder(inbox)
                room.inbox = source(inbox, started=None)
            for each in room.sources:
                parts.callback(each.stop)
                self._add_loop(f"Watching {name}", partial(self._watch, each), vital=True)
                self._add_loop(f"Screening for {name}", each.feed, each.waiting.wake, vital=True)

    def _listen(self, parts: ExitStack) -> None:
        if self.settings.camera_by_caller:
            self.receiver = DicomReceiver(self.settings.dicom, self._receive)
            try:
                self.receiver.start()
            except OSError as error:
                raise SettingsError(f"dicom: port {self.receiver.port} cannot be had: {error.strerror}.") from None
            parts.callback(self.receiver.stop)
        if self.settings.page.enabled:
            try:
                self.page = Page(self.settings.page, lambda: self.status, lambda: self.is_making_progress)
                parts.callback(self.page.stop)
                log.info("the status page is at %s", self.page.address)
            except OSError as error:  # no reason to stop screening
                self.notices.append(f"There is no status page: {error.strerror}. Set another page.port.")
        if self.mqtt:
            self.mqtt.start()
            parts.callback(self.mqtt.stop)

    def _watch(self, source: FolderSource) -> float:
        before = source.is_watching
        pause = source.watch()
        if source.is_watching != before:
            self._changed.set()
        return pause

    def _receive(self, data: bytes, caller: str) -> None:
        inbox = self.rooms[self.settings.camera_by_caller[caller]].inbox
        assert inbox
        name = f"{hashlib.sha256(data).hexdigest()[:32]}.dcm"
        self.ledger.state.write(inbox.folder / name, data)
        inbox.notice(name, closed=True)

    def _reply(self, reply: dict[str, object]) -> None:
        assert self.mqtt
        self.mqtt.tell("reply", reply)
        self._notify()

    def _link_changed(self) -> None:
        self._changed.set()
        for courier in self.couriers:
            if courier.name == "mqtt":
                courier.wake.set()

    def _close_visits(self) -> float:
        visits, deadline = self.ledger.visits, self.settings.timing.visit_minutes * 60
        if jump := self.clock_watch.jump():
            log.warning("the clock has jumped by %.0f s", jump)
            with self.ledger.database.transaction():
                visits.shift(jump)
        if visits.overdue(now := self.clock(), deadline):
            with self.ledger.database.transaction():
                visits.close_overdue(now, deadline)
            self._notify()
        return TICK

    def _prune(self) -> float:
        limits, now = self.settings.retention, self.clock()
        if self.clock_watch.warning:  # a wrong clock would make everything old
            return PRUNING
        if limits.result_days:
            prune_results(self.ledger, now - limits.result_days * DAY)
        # A picture never outlives its result, which alone says whose it is.
        days = min(filter(None, (limits.picture_days, limits.result_days)), default=None)
        if days or limits.picture_gigabytes:
            most = limits.picture_gigabytes and limits.picture_gigabytes * 2**30
            prune_pictures(self.ledger, now, days and now - days * DAY, most)
        return PRUNING

    def _tick(self, desk: Desk) -> float:
        is_stopped, is_offline = bool(device_faults(self, desk)), bool(self.mqtt and self.mqtt.problem)
        for room in self.rooms.values():
            if is_stopped:
                room.indicator.dismiss()
            between_captures = State.OFFLINE if is_offline else State.READY
            room.indicator.set_condition(State.FAULT if is_stopped or room.problem else between_captures)
        try:
            status = gather_status(self, desk)
        except Exception as error:
            self._publish({**self.status, "state": "fault", "faults": [f"The ledger fails with {describe(error)}."]})
            raise
        self._publish(status)
        self._ticked = time.monotonic()
        self._stopping.wait(SHORTEST_TICK)
        return TICK

    def _publish(self, status: Status) -> None:
        for line in {*status["faults"], *status["warnings"]} - {*self.status["faults"], *self.status["warnings"]}:
            log.warning("%s", line)
        self.status, now = status, time.monotonic()
        news = ({**status, "time": None}, self.mqtt and self.mqtt.connections)
        if news != self._published[0] or now - self._published[1] > HEARTBEAT:
            self._published = (news, now)
            if self.mqtt:
                self.mqtt.tell("status", status)
            notify(f"STATUS={' '.join([status['state'], *status['faults']])}")
            with suppress(OSError):  # on a full disk, `status` says that the daemon has stopped reporting
                write_status(self.ledger.state, status)

    def _on_error(self, error: Exception) -> None:
        self._changed.set()
        if is_damage(error):
            self._is_damaged = True
            with suppress(OSError):
                self.ledger.state.suspect.touch()
            self._stopping.set()

    def _stop_loops(self) -> None:
        for loop in self.loops:
            loop.stop()
        deadline = time.monotonic() + STOPPING
        for loop in self.loops:
            loop.join(max(0, deadline - time.monotonic()))
