"""The logic of a panel with three lamps and a button. It touches no hardware, and runs on CPython too."""

import binascii
import os

VERSION = 1
MAX_LINE_BYTES = 512
BEAT_MS = 250
HEARTBEAT_MS = 1000
SILENCE_MS = 3000
DEBOUNCE_MS = 30
LONG_PRESS_MS = 1500
RETRY_MS = 500
TRIES = 6
REFUSAL_MS = 1000

PATTERNS = {
    "ready": ("yellow", "#......."),
    "working": ("yellow", "#.#.#.#."),
    "good": ("green", "########"),
    "retake": ("yellow", "######.."),
    "offline": ("red", "#.#....."),
    "fault": ("red", "##..##.."),
}


def encode(text: str) -> bytes:
    body = text.encode()
    return b"$" + body + f"*{binascii.crc32(body):08X}\n".encode()


def decode(line: bytes) -> "list[str]":
    """The words of an intact line, or none."""
    line = line[line.find(b"$") :].rstrip()
    try:
        text = line[1:-9].decode()
    except UnicodeError:
        return []
    return text.split(" ") if encode(text) == line + b"\n" else []


class Panel:
    """Call `step` every few milliseconds, send what it returns, and light `lamps`."""

    def __init__(self) -> None:
        self.state = "fault"  # until a host speaks
        self._now = self._state_since = self._heard_at = self._refused_until = self._next_heartbeat = 0
        self._token = ""
        self._partial = b""
        self._contact = self._pressed = self._press_spent = False
        self._contact_since = 0
        self._command, self._number, self._tries, self._next_try = b"", "", 0, 0

    @property
    def lamps(self) -> "tuple[str, ...]":
        if self._now < self._refused_until:
            return ("red", "yellow")
        colour, rhythm = PATTERNS[self.state]
        return (colour,) if rhythm[(self._now - self._state_since) // BEAT_MS % len(rhythm)] == "#" else ()

    def step(self, elapsed_ms: int, received: bytes, contact: bool) -> bytes:
        self._now += elapsed_ms
        lines = (self._partial + received).split(b"\n")
        self._partial = lines.pop()[:MAX_LINE_BYTES]
        for line in lines:
            self._obey(decode(line))
        if self._now - self._heard_at > SILENCE_MS:
            self._token = ""
            self._enter("fault")
        self._read_button(contact)
        return self._heartbeat() + self._attempt()

    def request(self, verb: str, argument: str = "") -> None:
        """Sends SCREEN, START or END until it is answered. A barcode reader would call `request("START", code)`."""
        if self._command or not self._token:
            self._refused_until = self._now + REFUSAL_MS
            return
        # Random, since a counter would start again after a reset, and its commands be taken for repeats.
        self._number = binascii.hexlify(os.urandom(6)).decode()
        self._command = encode(f"{verb} {self._token} {self._number} {argument}".rstrip())
        self._tries, self._next_try = 0, self._now

    def _obey(self, words: "list[str]") -> None:
        if len(words) >= 3 and words[0] == "STATE":
            self._token, self._heard_at = words[2], self._now
            self._enter(words[1] if words[1] in PATTERNS else "fault")
        elif len(words) >= 2 and words[0] in ("OK", "NO") and self._command and words[1] == self._number:
            self._finish(words[0] == "OK")

    def _enter(self, state: str) -> None:
        if state != self.state:
            self.state, self._state_since = state, self._now

    def _finish(self, accepted: bool) -> None:
        self._command = b""
        self._refused_until = 0 if accepted else self._now + REFUSAL_MS

    def _read_button(self, contact: bool) -> None:
        if contact != self._contact:
            self._contact, self._contact_since = contact, self._now
        steady = self._now - self._contact_since
        if contact != self._pressed and steady >= DEBOUNCE_MS:
            if self._pressed and not self._press_spent:
                self.request("SCREEN")
            self._pressed, self._press_spent = contact, False
        elif contact and steady >= LONG_PRESS_MS and not self._press_spent:
            self._press_spent = True
            self.request("END")

    def _heartbeat(self) -> bytes:
        if self._now < self._next_heartbeat:
            return b""
        self._next_heartbeat = self._now + HEARTBEAT_MS
        return encode(f"ALIVE {VERSION}")

    def _attempt(self) -> bytes:
        if not self._command or self._now < self._next_try:
            return b""
        if self._tries == TRIES:
            self._finish(False)
        self._tries, self._next_try = self._tries + 1, self._now + RETRY_MS
        return self._command
