"""The fleet as the broker shows it: each device's retained status, kept current."""

import threading
import time
from collections.abc import Iterable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import BaseModel, ValidationError

from edge_runtime.bundles.activation import Progress
from edge_runtime.settings.upstream import MqttSettings
from edge_runtime.sinks.mqtt import KEEPALIVE, new_client
from edge_runtime.updates.announcement import Announcement

DEADLINE = 30.0  # seconds for the broker's answer
QUIET = 0.3  # seconds without a retained status, after which all are taken to have come


class FleetError(Exception):
    """The broker cannot be used, and why."""


class _Outbox(BaseModel):
    waiting: int = 0
    set_aside: int = 0


class Device(BaseModel):
    """What the fleet needs of a status. Devices of other releases may say more, or less."""

    state: str
    version: str | None = None
    bundle: str | None = None
    engine: str | None = None
    time: str | None = None
    queue: int = 0
    outbox: dict[str, _Outbox] = {}
    update: Progress | None = None
    faults: list[str] = []
    warnings: list[str] = []


class Fleet:
    def __init__(self, settings: MqttSettings) -> None:
        self._settings = settings
        self._devices: dict[str, Device] = {}
        self._changed = threading.Condition()
        self._answers: dict[int, ReasonCode] = {}  # by packet; 0 is the connection
        self._heard = 0.0
        client = self._client = new_client(settings)
        client.max_inflight_messages = 200
        client.on_connect, client.on_message = self._connected, self._received
        client.on_subscribe = lambda _client, _data, _packet, reasons, _more: self._answered(0, reasons[0])
        client.on_publish = lambda _client, _data, packet, reason, _more: self._answered(packet, reason)

    def __enter__(self) -> "Fleet":
        try:
            self._client.connect(self._settings.host, self._settings.port, KEEPALIVE)
        except OSError as error:
            raise FleetError(f"{self._settings.url} cannot be reached: {error}") from None
        self._client.loop_start()
        self._expect(0, "this connection")
        self._heard = time.monotonic()
        while (left := self._heard + QUIET - time.monotonic()) > 0:
            time.sleep(left)
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    @property
    def devices(self) -> dict[str, Device]:
        """By `site/device`."""
        with self._changed:
            return dict(sorted(self._devices.items()))

    def announce(self, names: Iterable[str], announcement: Announcement | None) -> None:
        """Returns once the broker holds it for each. None withdraws what was announced."""
        payload = announcement.model_dump_json() if announcement else ""
        packets = {
            name: self._client.publish(f"fundus/{name}/update", payload, qos=1, retain=True).mid for name in names
        }
        for name, packet in packets.items():
            self._expect(packet, f"the announcement to {name}")

    def _expect(self, packet: int, subject: str) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: packet in self._answers, DEADLINE):
                raise FleetError(f"the broker does not answer {subject}")
            if (reason := self._answers.pop(packet)).is_failure:
                raise FleetError(f"the broker refuses {subject}: {reason}")

    def _answered(self, packet: int, reason: ReasonCode) -> None:
        with self._changed:
            self._answers[packet] = reason
            self._changed.notify_all()

    def _connected(self, client: Client, _data: Any, _flags: object, reason: ReasonCode, _more: object) -> None:
        if reason.is_failure:
            self._answered(0, reason)
        else:
            client.subscribe("fundus/+/+/status")

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        name = message.topic.removeprefix("fundus/").removesuffix("/status")
        try:
            device = Device.model_validate_json(message.payload)
        except ValidationError:
            device = Device(state="fault", faults=["Its status cannot be read."])
        with self._changed:
            self._heard = time.monotonic() if message.retain else self._heard
            if message.payload:
                self._devices[name] = device
            else:
                self._devices.pop(name, None)
