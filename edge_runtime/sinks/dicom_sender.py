"""C-STORE and C-ECHO towards a PACS."""

import logging
import socket
from pathlib import Path
from typing import Any

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, _config, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event

from edge_runtime.settings.upstream import PacsSettings
from edge_runtime.sinks.sink import DeliveryError, Permanent, Retryable

DEADLINE = 60.0  # seconds for each step of an exchange
MAX_CONTEXTS = 100

_VERIFICATION = ("1.2.840.10008.1.1", uid.ImplicitVRLittleEndian)
_STORED = (0x0000, 0x0111, 0xB000, 0xB006, 0xB007)  # also: it has the object already, or it has it with a warning
_config.STORE_SEND_CHUNKED_DATASET = True  # a file goes as it is, and is not decoded and encoded again
_config.LOG_HANDLER_LEVEL = "none"
logging.getLogger("pynetdicom").propagate = False  # its messages quote what is sent


class Sender:
    """Keeps one association for the length of a `with` block. Its methods raise Retryable if the PACS is away."""

    def __init__(self, settings: PacsSettings) -> None:
        self._settings, self._entity = settings, AE(settings.calling_ae_title)
        self._tls = (settings.tls_context(), settings.host) if settings.secure else None
        for step in ("connection", "acse", "dimse", "network"):
            setattr(self._entity, f"{step}_timeout", DEADLINE)
        self._offered: list[tuple[str, str]] = []  # classes and syntaxes
        self._association: Association | None = None

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *_: object) -> None:
        association, self._association = self._association, None
        if association and association.is_established:
            association.release()

    def echo(self) -> None:
        association = self._associated(*_VERIFICATION)
        if association is None or association.send_c_echo().get("Status") != 0:
            raise Retryable("The PACS takes the connection, but does not answer C-ECHO.")

    def forward(self, path: Path) -> DeliveryError | None:
        try:
            header = dcmread(path, force=True, stop_before_pixels=True)
            meta = header.file_meta
            syntax = meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
            sop_class, instance = (uid.UID(header[keyword].value) for keyword in ("SOPClassUID", "SOPInstanceUID"))
            stated = tuple(
                map(meta.get, ("MediaStorageSOPClassUID", "MediaStorageSOPInstanceUID", "TransferSyntaxUID"))
            )
            is_whole = header.preamble and stated == (sop_class, instance, syntax)
            if not is_whole:  # a file is sent as what its file header says
                header = dcmread(path, force=True)
                header.file_meta.TransferSyntaxUID = syntax
        except OSError:
            raise
        except Exception:  # pydicom has no one kind of error
            return Permanent("A DICOM file is too damaged to be sent.")
        return self._send(path if is_whole else header, sop_class, syntax)

    def store(self, dataset: Dataset) -> DeliveryError | None:
        return self._send(dataset, dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)

    def _send(self, content: Path | Dataset, sop_class: uid.UID, syntax: uid.UID) -> DeliveryError | None:
        if (association := self._associated(sop_class, syntax)) is None:
            return Permanent(f"The PACS does not take {sop_class.name} in {syntax.name}.")
        status = association.send_c_store(content).get("Status")
        if status is None:
            self.__exit__()
            return Retryable("The PACS broke off, or did not answer in time.")
        if status in _STORED:
            return None
        for_good = status >> 8 == 0xA9 or status >> 12 == 0xC or status in (0x0117, 0x0122)
        return (Permanent if for_good else Retryable)(f"The PACS refuses an object with status {status:04X}.")

    def _associated(self, sop_class: str, syntax: str) -> Association | None:
        """None if the PACS will not take this class in this syntax."""
        if (sop_class, syntax) not in self._offered:
            self.__exit__()
            self._offered = [*self._offered[-MAX_CONTEXTS:], (sop_class, syntax)]
        if not (self._association and self._association.is_established):
            self._association = self._associate()
        accepted = [(each.abstract_syntax, *each.transfer_syntax) for each in self._association.accepted_contexts]
        return self._association if (sop_class, syntax) in accepted else None

    def _associate(self) -> Association:
        settings = self._settings
        handlers: list[Any] = [(evt.EVT_CONN_OPEN, _without_delay)]
        contexts = [build_context(*each) for each in self._offered]
        try:
            association = self._entity.associate(
                settings.host, settings.port, contexts, settings.ae_title, tls_args=self._tls, evt_handlers=handlers
            )
        except OSError as error:  # a name that does not resolve
            raise Retryable(f"The PACS cannot be reached: {error.strerror}.") from None
        if association.is_rejected:
            raise Retryable("The PACS refuses the association. Check ae_title, and that it knows calling_ae_title.")
        if not association.is_established and not association.rejected_contexts:
            raise Retryable("The PACS cannot be reached, or its certificate is not trusted.")
        return association


def _without_delay(event: Event) -> None:
    link: Any = event.assoc.dul.socket
    link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.socket.settimeout(DEADLINE)  # or a PACS that stops reading would hold the sender for ever
