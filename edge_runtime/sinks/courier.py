"""Carries one sink's outbox to it, at least once, for as long as it takes."""

import logging
import random
import threading

from edge_runtime.ledger.outbox import Message, Outbox
from edge_runtime.sinks.sink import DeliveryError, Permanent, Sink

log = logging.getLogger(__name__)

BATCH = 200
GIVE_WAY_AFTER = 5  # failures in a batch, which suggest a receiver in trouble
IDLE = 1.0  # seconds between looks at an empty outbox, which another process may fill
LONGEST_BACK_OFF = 300.0


class Courier:
    def __init__(self, name: str, sink: Sink, outbox: Outbox) -> None:
        self.name, self._sink, self._outbox = name, sink, outbox
        self.wake = threading.Event()
        self.problem: str | None = None
        self._unreachable = False
        self._failures = 0

    def notify(self) -> None:
        """There is a new message. That is no reason to try a receiver that is down any sooner."""
        if not self._unreachable:
            self.wake.set()

    def step(self) -> float:
        """Delivers one batch, and returns how many seconds to wait before the next."""
        messages = self._outbox.next(self.name, BATCH)
        if not messages:
            self.problem = None
            return IDLE
        delivered: list[Message] = []
        failed: list[tuple[Message, str, bool]] = []
        outage = None
        try:
            for message, error in zip(messages, self._sink.deliver(messages), strict=False):
                if error is None:
                    delivered.append(message)
                else:
                    failed.append((message, str(error), isinstance(error, Permanent)))
                if sum(not for_good for _, _, for_good in failed) >= GIVE_WAY_AFTER:
                    break
        except DeliveryError as error:
            outage = str(error)
        except Exception as error:
            # Our own fault. The message goes behind the others, in case it alone is the cause.
            log.exception("sink %s failed", self.name)
            culprit = messages[len(delivered) + len(failed) :][:1]
            failed += [(each, f"Delivery failed with {type(error).__name__}.", False) for each in culprit]
        if delivered or failed:
            self._outbox.settle(delivered, failed)

        problem = outage or next((error for _, error, _ in failed), None)
        if problem and problem != self.problem:
            log.warning("sink %s: %s", self.name, problem)
        self.problem, self._unreachable = problem, outage is not None
        if not outage and (delivered or any(for_good for _, _, for_good in failed)):
            self._failures = 0
            return 0
        self._failures += 1
        # The jitter keeps a fleet from returning all at once.
        return min(LONGEST_BACK_OFF, 2.0 ** min(self._failures - 1, 16)) * random.uniform(0.5, 1)
