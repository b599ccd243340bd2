"""Results and visits as JSON over HTTPS, and the rules for answers that FHIR shares."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import httpx

from edge_runtime import __version__
from edge_runtime.ledger.outbox import Message
from edge_runtime.record import DISCLAIMER
from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.upstream import HttpSettings
from edge_runtime.sinks.sink import DeliveryError, Origin, Permanent, Retryable

DEADLINE = 30.0  # seconds for each step of a request, and for the whole of an answer's body
MAX_ANSWER_BYTES = 2**20
_FOR_GOOD = (400, 410, 412, 413, 415, 422)
_OF_THIS_MESSAGE = (409, 500)


class Poster:
    def __init__(self, settings: HttpSettings) -> None:
        """Raises SettingsError."""
        self._settings = settings
        settings.token()
        self._client = httpx.Client(
            verify=settings.tls_context(),
            auth=(settings.username, settings.password() or "") if settings.username else None,
            headers={"User-Agent": f"fundus-edge/{__version__}", "Accept-Encoding": "identity"},
            timeout=DEADLINE,
            trust_env=settings.secure,  # a proxy must not be handed plain text that was meant for loopback
        )

    def post(self, content: Mapping[str, Any], headers: Mapping[str, str]) -> bytes | DeliveryError:
        """The answer's body, or why this message failed. Raises Retryable if any other would fail too."""
        answer, body = self._exchange("POST", json.dumps(content), headers)
        if answer.is_success:
            return body
        # The server's own words stay out of the status, since they may quote a patient's identifier.
        refusal = f"The server answers {answer.status_code} {httpx.codes.get_reason_phrase(answer.status_code)}."
        if answer.status_code in _FOR_GOOD:
            return Permanent(refusal)
        if answer.status_code in _OF_THIS_MESSAGE:
            return Retryable(refusal)
        raise Retryable(refusal)

    def reach(self) -> None:
        """Sends nothing, and takes any answer. Raises Retryable."""
        self._exchange("HEAD", None, {})

    def _exchange(self, method: str, content: str | None, headers: Mapping[str, str]) -> tuple[httpx.Response, bytes]:
        try:
            if token := self._settings.token():  # read each time, as tokens are short-lived
                headers = {**headers, "Authorization": f"Bearer {token}"}
            with self._client.stream(method, self._settings.url, content=content, headers=headers) as answer:
                return answer, _body(answer)
        except (httpx.HTTPError, SettingsError) as error:
            harmless = isinstance(error, httpx.NetworkError | SettingsError)  # the others can quote what was sent
            raise Retryable(f"The server cannot be reached: {error if harmless else type(error).__name__}.") from None


def _body(answer: httpx.Response) -> bytes:
    body, deadline = b"", time.monotonic() + DEADLINE
    for piece in answer.iter_raw():
        body += piece
        if len(body) > MAX_ANSWER_BYTES or time.monotonic() > deadline:
            break
    return body


class HttpsSink:
    def __init__(self, settings: HttpSettings, origin: Origin) -> None:
        self._poster, self._origin = Poster(settings), origin

    def deliver(self, messages: Sequence[Message]) -> Iterator[DeliveryError | None]:
        site, device = self._origin
        for message in messages:
            envelope = {"kind": message.kind, "site": site, "device": device, "notice": DISCLAIMER}
            headers = {"Content-Type": "application/json", "Idempotency-Key": f"{site}:{device}:{message.id}"}
            answer = self._poster.post(envelope | {"record": json.loads(message.body)}, headers)
            yield answer if isinstance(answer, DeliveryError) else None
