"""Receives objects from cameras over DICOM (C-ECHO and C-STORE)."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress, IPvAnyNetwork, StringConstraints, model_validator

from edge_runtime.capture.limits import MAX_FILE_BYTES
from edge_runtime.capture.syntaxes import PHOTOGRAPH_CLASSES, SYNTAXES

if TYPE_CHECKING:
    from pynetdicom.events import Event
    from pynetdicom.transport import ThreadedAssociationServer

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 16
MAX_PDU_BYTES = 2**20
IDLE_SECONDS = 120

_VERIFICATION = "1.2.840.10008.1.1"
_SUCCESS, _OUT_OF_RESOURCES = 0x0000, 0xA700  # after the second, a camera keeps the object and can send it again
_CALLER_NOT_RECOGNISED = (1, 1, 3)  # permanent, from the service user

Title = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\s*[!-\[\]-~][ -\[\]-~]*$", max_length=16)]

Store = Callable[[bytes, str], None]
"""Takes a whole DICOM file and its caller's AE title. Returns once the file is durable; raises if it cannot be.

It is called from one thread for each association, and with every object, since a camera may have no other
destination. Raw Data and reports read as `companion` (see `capture.reader.inspect_capture`) and are not screened.
"""


class ReceiverSettings(BaseModel):
    """Where the receiver listens, and to whom."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: IPvAnyAddress = ip_address("127.0.0.1")
    port: int = Field(default=11112, ge=0, le=65535)  # 0 takes any free one
    ae_title: Title = "FUNDUS_EDGE"
    callers: tuple[Title, ...] = ()  # AE titles; on loopback, none means any
    addresses: tuple[IPvAnyNetwork, ...] = ()  # if any are given, a caller must also come from one of them

    @model_validator(mode="after")
    def _closed_to_strangers(self) -> "ReceiverSettings":
        if not self.host.is_loopback and not self.callers:
            raise ValueError('a receiver on the network needs its cameras\' AE titles, as in callers = ["CR2"]')
        return self

    def admits(self, caller: str, address: str) -> bool:
        named = not self.callers or caller in self.callers
        return named and (not self.addresses or any(ip_address(address) in each for each in self.addresses))


class DicomReceiver:
    """Answers success only after `store` has returned."""

    def __init__(self, settings: ReceiverSettings, store: Store, max_bytes: int = MAX_FILE_BYTES) -> None:
        self._settings, self._store, self._max_bytes = settings, store, max_bytes
        self._server: ThreadedAssociationServer | None = None

    @property
    def port(self) -> int:
        """The port in use, once started."""
        return int(self._server.server_address[1]) if self._server else self._settings.port

    def start(self) -> None:
        """Listens, in threads of its own. Raises OSError if the address cannot be had."""
        from pynetdicom import AE, evt

        for library in ("pydicom", "pynetdicom"):
            logging.getLogger(library).propagate = False  # their messages quote what they were sent
        entity = AE(self._settings.ae_title)
        entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, MAX_PDU_BYTES
        entity.network_timeout = IDLE_SECONDS
        entity.add_supported_context(_VERIFICATION)
        handlers: list[Any] = [(evt.EVT_CONN_OPEN, self._connected), (evt.EVT_REQUESTED, self._requested)]
        address = (str(self._settings.host), self._settings.port)
        self._server = entity.start_server(address, block=False, evt_handlers=handlers)

    def stop(self) -> None:
        """Aborts open associations. What was not yet acknowledged stays with its camera."""
        server, self._server = self._server, None
        if server:
            server.shutdown()
            for association in server.active_associations:
                link: Any = association.dul.socket
                with suppress(OSError, AttributeError):  # it has closed meanwhile
                    link.socket.shutdown(socket.SHUT_RD)  # or a caller that stalled in a message would hold us up
            server.ae.shutdown()

    def _connected(self, event: "Event") -> None:
        from pynetdicom import evt

        link: Any = event.assoc.dul.socket
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.socket.settimeout(IDLE_SECONDS)
        # pynetdicom would gather a message of any length in memory.
        meter = _Meter(link.socket, self._max_bytes)
        link.recv = meter.receive
        event.assoc.bind(evt.EVT_C_STORE, self._received, [meter])

    def _requested(self, event: "Event") -> None:
        """Admits the caller, and takes its first choice of syntax, so that it need not encode a picture again."""
        from pynetdicom import build_context

        association = event.assoc
        request: Any = association.requestor.primitive
        caller, address = request.calling_ae_title.strip(), association.requestor.address
        if not self._settings.admits(caller, address):
            log.warning("refused the DICOM caller %r at %s: it is not in `callers` or `addresses`", caller, address)
            association.acse.send_reject(*_CALLER_NOT_RECOGNISED)
            association.kill()
            return
        # pynetdicom accepts every caller if this handler fails, but only for verification: storage is granted here.
        offers: dict[str, list[str]] = {}
        for context in request.presentation_context_definition_list:
            usable = [each for each in context.transfer_syntax if _accepts(context.abstract_syntax, each)]
            offers.setdefault(context.abstract_syntax, []).extend(usable)
        association.acceptor.supported_contexts = [build_context(*offer) for offer in offers.items() if offer[1]]

    def _received(self, event: "Event", meter: "_Meter") -> int:
        meter.count = 0
        caller = event.assoc.requestor.ae_title.strip()
        try:
            self._store(event.encoded_dataset(), caller)
        except Exception as error:
            # Only the kind of error: its text may hold a file name.
            log.error("an object from the DICOM caller %r could not be stored: %s", caller, type(error).__name__)
            return _OUT_OF_RESOURCES
        return _SUCCESS


def _accepts(sop_class: str, syntax: str) -> bool:
    """Photographs in the syntaxes that we can read; whatever else a camera stores, in any."""
    from pynetdicom.service_class import StorageServiceClass
    from pynetdicom.sop_class import uid_to_service_class

    if sop_class in PHOTOGRAPH_CLASSES or sop_class == _VERIFICATION:
        return syntax in SYNTAXES
    return uid_to_service_class(sop_class) is StorageServiceClass


class _Meter:
    """Reads from a connection, and ends it when one object outgrows the limit."""

    def __init__(self, connection: socket.socket, limit: int) -> None:
        self._connection, self._limit = connection, limit
        self.count = 0

    def receive(self, wanted: int) -> bytearray:
        self.count += wanted
        if self.count > self._limit:
            log.warning("dropped a DICOM connection that sent an object of more than %d bytes", self._limit)
            raise OSError("the object is too large")
        data = bytearray()
        while len(data) < wanted:
            # A sender that waits for each acknowledgement would otherwise lose 40 ms on every object.
            if hasattr(socket, "TCP_QUICKACK"):
                self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (piece := self._connection.recv(min(wanted - len(data), MAX_PDU_BYTES))):
                break
            data += piece
        return data
