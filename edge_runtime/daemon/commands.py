"""Triggers, by MQTT or from a serial line. Each gets a reply, and acts at most once."""

import queue
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge_runtime.daemon.room import Room
from edge_runtime.ledger.ledger import Ledger, Refused, checked_patient
from edge_runtime.record import gradability
from edge_runtime.settings.model import Timing
from edge_runtime.sources.scanner import is_wanted
from firmware_bridge import Reply, Trigger

MAX_BYTES = 8192
MAX_WAITING = 100
CATCH_UP = 5.0  # seconds that a command waits for the captures made before it

Text = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00]*$")]
Answer = dict[str, Any]


class _Addressed(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: Annotated[str, Field(min_length=1, max_length=128)]


class Command(_Addressed):
    model_config = ConfigDict(extra="forbid")

    action: Literal["screen", "start", "end", "assign"]
    camera: Text | None = None
    patient: Text | None = None
    file: Text | None = None
    capture: Text | None = None


class Commands:
    def __init__(self, ledger: Ledger, rooms: Mapping[str, Room], timing: Timing, clock: Callable[[], float]) -> None:
        self._ledger, self._rooms, self._timing, self._clock = ledger, rooms, timing, clock

    def run(self, command: Command, now: float) -> Answer:
        """`now` is when the command came."""
        if earlier := self._ledger.reply_to(command.id):
            return {**earlier, "repeated": True}
        try:
            self._prepare(command, now)
            with self._ledger.database.transaction():
                reply = {"id": command.id, "ok": True, **self._act(command, now)}
                self._ledger.note_reply(command.id, reply)
        except Refused as refusal:
            reply = {"id": command.id, "ok": False, "reason": refusal.reason, "detail": refusal.detail}
            with self._ledger.database.transaction():  # what is refused now must not act when it is redelivered
                self._ledger.note_reply(command.id, reply)
        return reply

    def on_trigger(self, camera: str, trigger: Trigger) -> Reply:
        try:
            command = Command(
                id=f"serial/{trigger.id}",
                action=trigger.action,
                camera=camera,
                patient=trigger.patient,
                file=trigger.file,
            )
        except ValidationError:
            return Reply(False, "invalid")
        reply = self.run(command, self._clock())
        return Reply(reply["ok"], reply.get("reason", ""))

    def _prepare(self, command: Command, now: float) -> None:
        """The part that waits, and so stays outside the transaction."""
        if command.action not in ("screen", "end"):
            return
        camera = self._camera(command)
        room = self._rooms[camera]
        if command.action == "end":
            with self._ledger.database.transaction():
                self._ledger.visits.end_triggers(camera, now)
        if command.action == "screen" and command.file and room.folder:
            room.folder.catch_up(CATCH_UP, self._name(command))
        else:
            for source in room.sources:
                source.catch_up(CATCH_UP)

    def _act(self, command: Command, now: float) -> Answer:
        ledger = self._ledger
        if command.action == "assign":
            return {"capture": ledger.assign(command.capture or "", command.patient or "", now)["id"]}
        camera = self._camera(command)
        if command.action == "start":
            patient = checked_patient(command.patient or "")
            visit = ledger.visits.start(camera, patient, now, self._timing.trigger_minutes * 60)
            self._rooms[camera].next_patient()
            return {"visit": visit.id}
        if command.action == "end":
            if not (ended := ledger.visits.end(camera, self._clock())):
                raise Refused("no_visit", "No visit is open at this camera.")
            return {"visit": ended[0].id}
        if not command.file:
            return {"waiting": sum(each.waiting.depth for each in self._rooms[camera].sources)}
        known = ledger.files(camera).get(self._name(command))
        entry = ledger.captures.get(known.capture) if known and known.capture else None
        return {"capture": entry and entry.record["id"], "gradability": entry and gradability(entry.record)}

    def _camera(self, command: Command) -> str:
        if command.camera is None and len(self._rooms) == 1:
            return next(iter(self._rooms))
        if command.camera is None or command.camera not in self._rooms:
            raise Refused("unknown_camera", f"Give one of these as `camera`: {', '.join(self._rooms)}.")
        return command.camera

    def _name(self, command: Command) -> str:
        """The file's path below the camera's folder. Links and `..` cannot lead out of it."""
        source = self._rooms[self._camera(command)].folder
        try:
            if source and not source.scanner.problem:  # a dead share would never answer
                folder = source.folder.resolve()
                path = (folder / Path((command.file or "").replace("\\", "/"))).resolve()
                if path.is_relative_to(folder) and path.is_file() and is_wanted(str(path.relative_to(folder))):
                    return str(path.relative_to(folder))
        except (OSError, RuntimeError):  # a name too long, or a loop of links
            pass
        raise Refused("no_such_file", "There is no such capture in the camera's folder.")


class CommandQueue:
    """Takes MQTT's commands off the network's thread."""

    def __init__(self, commands: Commands, reply: Callable[[Answer], None], clock: Callable[[], float]) -> None:
        self._commands, self._reply, self._clock = commands, reply, clock
        self._waiting: queue.Queue[tuple[Command, float]] = queue.Queue(MAX_WAITING)
        self.wake = threading.Event()

    def receive(self, payload: bytes) -> None:
        if not payload:  # someone clears a retained message
            return
        if len(payload) > MAX_BYTES:
            self._refuse(None, "too_large", f"A command has at most {MAX_BYTES} bytes.")
            return
        command_id = None
        try:
            command_id = _Addressed.model_validate_json(payload).id
            self._waiting.put_nowait((Command.model_validate_json(payload), self._clock()))
            self.wake.set()
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc'])) or 'command'}: {each['msg']}" for each in error.errors()[:3])
            self._refuse(command_id, "invalid", "; ".join(problems))
        except queue.Full:
            self._refuse(command_id, "busy", f"{MAX_WAITING} commands are waiting. Send it again later.")

    def step(self) -> float:
        if self._waiting.empty():
            return 60
        command, received = self._waiting.get()
        try:
            self._reply(self._commands.run(command, received))
        except Exception:
            self._refuse(command.id, "failed", "The device could not carry it out. See its status.")
            raise
        return 0

    def _refuse(self, command_id: str | None, reason: str, detail: str) -> None:
        self._reply({"id": command_id, "ok": False, "reason": reason, "detail": detail})
