"""Decides which commands act, and what each is answered. No I/O."""

import logging
import re
import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

log = logging.getLogger(__name__)

MAX_PER_SECOND = 10
MAX_PATIENT_CHARACTERS = 64  # as in DICOM
COMMANDS_PER_TOKEN = 500

_COMMAND = re.compile(r"([A-Z]{1,16}) ([0-9a-f]{8}) ([0-9A-Za-z_-]{1,32})(?: (.*))?")


@dataclass(frozen=True)
class Trigger:
    action: Literal["screen", "start", "end"]
    id: str  # unique to this command
    patient: str | None = field(default=None, repr=False)  # for "start"
    file: str | None = field(default=None, repr=False)  # for "screen", optionally; the handler must check it


@dataclass(frozen=True)
class Reply:
    ok: bool = True
    reason: str = ""  # why not: a short code, such as no_visit


Handler = Callable[[Trigger], Reply]


class Dispatcher:
    """Lets each command act at most once.

    A command quotes the token of the host's heartbeat. Every command under the current token is remembered, and the
    token changes with each start and before the memory is full. So whatever has been forgotten is stale.
    """

    def __init__(self, handler: Handler | None, clock: Callable[[], float]) -> None:
        self._handler, self._clock = handler, clock
        self._acted: deque[float] = deque(maxlen=MAX_PER_SECOND)
        self._answers: dict[str, tuple[str, Reply]] = {}
        self._earlier_answers = self._answers
        self.token = secrets.token_hex(4)

    def answer(self, text: str) -> str | None:
        """The reply to a line's text, or None if it is no command."""
        if not (match := _COMMAND.fullmatch(text)):
            return None
        verb, token, number, argument = match.groups("")
        key = f"{token}-{number}"
        if known := self._answers.get(key) or self._earlier_answers.get(key):
            reply = known[1] if known[0] == text else Reply(False, "id_reused")
        elif token != self.token:
            reply = Reply(False, "stale")
        else:
            reply = self._act(verb, key, argument.strip())
            self._answers[key] = (text, reply)
            if len(self._answers) >= COMMANDS_PER_TOKEN:
                self._earlier_answers, self._answers, self.token = self._answers, {}, secrets.token_hex(4)
        reason = re.sub(r"[^0-9A-Za-z]+", "_", reply.reason).strip("_")[:64]
        return f"OK {number}" if reply.ok else f"NO {number} {reason or 'refused'}"

    def _act(self, verb: str, key: str, argument: str) -> Reply:
        if self._handler is None or verb not in ("SCREEN", "START", "END"):
            return Reply(False, "unsupported")
        if not argument.isprintable():  # bytes that are not UTF-8 included
            return Reply(False, "invalid")
        if verb == "SCREEN":
            trigger = Trigger("screen", key, file=argument or None)
        elif verb == "START" and 0 < len(argument) <= MAX_PATIENT_CHARACTERS:
            trigger = Trigger("start", key, patient=argument)
        elif verb == "END" and not argument:
            trigger = Trigger("end", key)
        else:
            return Reply(False, "invalid")
        now = self._clock()
        if len(self._acted) == MAX_PER_SECOND and now - self._acted[0] < 1:
            return Reply(False, "too_fast")
        self._acted.append(now)
        try:
            return self._handler(trigger)
        except Exception as error:
            log.error("a serial trigger failed with %s", type(error).__name__)  # its message may name the patient
            return Reply(False, "failed")
