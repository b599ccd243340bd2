"""What a sink has to do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from edge_runtime.ledger.outbox import Message


class Origin(NamedTuple):
    site: str
    device: str


class DeliveryError(Exception):
    """Its text goes into the status and the log, so it names no patient and holds no secret."""


class Retryable(DeliveryError):
    """It may work later."""


class Permanent(DeliveryError):
    """The receiver will never take this message. It is set aside, and blocks nothing."""


class Sink(Protocol):
    def deliver(self, messages: Sequence[Message]) -> Iterator[DeliveryError | None]:
        """Yields for each message in turn: None once the receiver has acknowledged it, or its own error.

        Raises Retryable if the receiver cannot be reached at all. Every wait needs a deadline.
        A sink may stop early: the messages that it has not answered for come again.
        """
        ...
