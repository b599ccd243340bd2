"""The connection to the broker: a sink for results and visits, and the way of status, events and commands.

It speaks MQTT 5, since under 3.1.1 a broker acknowledges even the messages that its ACL throws away.
"""

import json
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edge_runtime.ledger.outbox import Message
from edge_runtime.settings.upstream import MqttSettings
from edge_runtime.sinks.sink import DeliveryError, Permanent, Retryable

log = logging.getLogger(__name__)

KEEPALIVE = 15  # seconds; the broker sends the last will after one and a half of these
ACKNOWLEDGEMENT = 20.0
MAX_PACKET_BYTES = 2**16  # the broker drops a larger one instead of sending it to us
_FOR_GOOD = ("Topic name invalid", "Payload format invalid")


def new_client(settings: MqttSettings, client_id: str = "") -> Client:
    """A client with the site's credentials and verified TLS, not yet connected."""
    client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5)
    if settings.secure:
        client.tls_set_context(settings.tls_context())
    if settings.username:
        client.username_pw_set(settings.username, settings.password())
    return client


class MqttLink:
    def __init__(
        self,
        settings: MqttSettings,
        prefix: str,
        will: Mapping[str, Any],
        on_command: Callable[[bytes], None],
        on_update: Callable[[bytes], None],
        on_change: Callable[[], None],
    ) -> None:
        """`prefix` is `fundus/<site>/<device>`. The callbacks run on the network's thread, so they must not wait."""
        self._settings, self._prefix = settings, prefix
        self._on_command, self._on_update, self._on_change = on_command, on_update, on_change
        self.problem: str | None = "Not connected yet."
        self.connections = 0
        self._answered = threading.Condition()
        self._refusals: dict[int, str | None] = {}  # the broker's answer by packet id; None for an acknowledgement
        self._in_flight: dict[int, int] = {}  # the packet id, by the message's place in the outbox

        client = self._client = new_client(settings, prefix.replace("/", ":"))
        client.suppress_exceptions = True  # else one in a callback would end reconnection
        client.will_set(f"{prefix}/status", json.dumps(will), qos=1, retain=True)
        client.reconnect_delay_set(1, 15)
        client.on_socket_open = self._opened
        client.on_connect, client.on_connect_fail, client.on_disconnect = self._connected, self._failed, self._lost
        client.on_publish, client.on_message = self._published, self._received

    def start(self) -> None:
        limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        limits.MaximumPacketSize = MAX_PACKET_BYTES
        # With a clean start the broker keeps no commands for us: a trigger from an hour ago must not act now.
        self._client.connect_async(
            self._settings.host, self._settings.port, KEEPALIVE, clean_start=True, properties=limits
        )
        self._client.loop_start()

    def stop(self) -> None:
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
        self._client.loop_stop()

    def tell(self, topic: str, content: Mapping[str, Any]) -> None:
        """Best effort, and ahead of any results that wait: stale news is not worth queueing."""
        if self.problem is None:
            self._client.publish(f"{self._prefix}/{topic}", json.dumps(content), retain=topic == "status")

    def deliver(self, messages: Sequence[Message]) -> Iterator[DeliveryError | None]:
        if self.problem:
            raise Retryable(self.problem)
        with self._answered:
            # paho reports status and events as answered too, and packet ids come round again.
            self._refusals = {each: self._refusals[each] for each in self._in_flight.values() if each in self._refusals}
        for message in messages:
            if message.seq not in self._in_flight:  # paho itself repeats those after reconnecting
                self._publish(message)
        for message in messages:
            if refusal := self._answer(message):
                kind = Permanent if refusal in _FOR_GOOD else Retryable
                yield kind(f"The broker refused a {message.kind}: {refusal}. Check its ACL for {self._prefix}/#.")
            else:
                yield None

    def _publish(self, message: Message) -> None:
        sent = self._client.publish(f"{self._prefix}/{message.kind}", message.body, qos=1)
        if sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            raise Retryable("The broker has left too many messages unanswered.")
        self._in_flight[message.seq] = sent.mid

    def _answer(self, message: Message) -> str | None:
        packet = self._in_flight[message.seq]
        with self._answered:
            self._answered.wait_for(lambda: packet in self._refusals or self.problem, ACKNOWLEDGEMENT)
            if packet not in self._refusals:
                raise Retryable(self.problem or "The broker does not acknowledge.")
            del self._in_flight[message.seq]
            return self._refusals.pop(packet)

    def _published(self, _client: Client, _data: object, packet: int, reason: ReasonCode, _more: object) -> None:
        with self._answered:
            self._refusals[packet] = str(reason) if reason.is_failure else None
            self._answered.notify_all()

    def _received(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        if message.topic.endswith("/update"):
            self._on_update(bytes(message.payload))
        elif not message.retain:
            self._on_command(bytes(message.payload))

    def _opened(self, _client: Client, _data: object, connection: Any) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _connected(self, client: Client, _data: object, _flags: object, reason: ReasonCode, _more: object) -> None:
        if reason.is_failure:
            self._set_problem(f"The broker refused the connection: {reason}.")
            return
        options = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        client.subscribe(f"{self._prefix}/command", options=options)
        client.subscribe(f"{self._prefix}/update", qos=1)  # retained, so that it reaches a device that was offline
        self.connections += 1
        self._set_problem(None)

    def _failed(self, _client: Client, _data: object) -> None:
        # paho calls this while it handles the error, and offers no other way to it.
        self._set_problem(f"The broker cannot be reached: {sys.exc_info()[1]}.")

    def _lost(self, _client: Client, _data: object, _flags: object, reason: ReasonCode, _more: object) -> None:
        self._set_problem(self.problem or f"The connection to the broker has ended: {reason}.")

    def _set_problem(self, problem: str | None) -> None:
        if problem != self.problem:
            log.info("MQTT: %s", problem or "connected")
        with self._answered:
            self.problem = problem
            self._answered.notify_all()
        self._on_change()
