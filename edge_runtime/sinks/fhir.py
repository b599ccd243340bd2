"""Visits to a FHIR R4 server."""

import json
from collections.abc import Iterator, Sequence

from edge_runtime.ledger.outbox import Message
from edge_runtime.settings.upstream import FhirSettings
from edge_runtime.sinks.fhir_transaction import transaction
from edge_runtime.sinks.https import Poster
from edge_runtime.sinks.sink import DeliveryError, Origin, Retryable

_HEADERS = {"Content-Type": "application/fhir+json", "Accept": "application/fhir+json", "Prefer": "return=minimal"}


class FhirSink:
    def __init__(self, settings: FhirSettings, origin: Origin) -> None:
        self._poster, self._origin, self._patient_system = Poster(settings), origin, settings.patient_system

    def deliver(self, messages: Sequence[Message]) -> Iterator[DeliveryError | None]:
        for message in messages:
            answer = self._poster.post(
                transaction(json.loads(message.body), self._origin, self._patient_system), _HEADERS
            )
            if isinstance(answer, bytes) and not _is_receipt(answer):  # as from a proxy's login page
                raise Retryable("The answer is no FHIR transaction-response. Check that fhir.url is the server's base.")
            yield answer if isinstance(answer, DeliveryError) else None


def _is_receipt(answer: bytes) -> bool:
    try:
        receipt = json.loads(answer)
        statuses = [entry["response"]["status"] for entry in receipt["entry"]]
        return receipt["type"] == "transaction-response" and all(status.startswith("2") for status in statuses)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
