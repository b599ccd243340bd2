"""To a PACS: each DICOM object as the camera made it, and each visit's report in the same study."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset, dcmread

from edge_runtime.capture.elements import is_dicom
from edge_runtime.capture.errors import Rejected
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.outbox import Message
from edge_runtime.ledger.records import VisitRecord
from edge_runtime.settings.upstream import PacsSettings
from edge_runtime.sinks.dicom_objects import own_study, report, wrapped
from edge_runtime.sinks.dicom_sender import Sender
from edge_runtime.sinks.sink import DeliveryError, Origin, Permanent

_IDENTIFYING = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


class PacsSink:
    def __init__(self, settings: PacsSettings, origin: Origin, ledger: Ledger) -> None:
        self._sender, self._origin, self._ledger = Sender(settings), origin, ledger

    def deliver(self, messages: Sequence[Message]) -> Iterator[DeliveryError | None]:
        with self._sender:
            for message in messages:
                if message.kind == "visit":
                    # A photograph that is refused must not keep the report back.
                    refusals = [self._sender.store(each) for each in self._objects(json.loads(message.body))]
                    yield next(filter(None, refusals), None)
                elif (path := self._ledger.state.original(message.id)).exists():
                    yield self._sender.forward(path)
                else:
                    yield Permanent("No copy of a DICOM file was kept, as the disk was full. Send it from the camera.")

    def _objects(self, visit: VisitRecord) -> Iterator[Dataset]:
        ours = own_study(visit)
        studies: dict[str, Dataset] = {}
        photographs: dict[str, list[Dataset]] = defaultdict(list)
        # Corrected captures too: their study has to hear that its report no longer holds.
        for entry in self._ledger.captures.ever_of_visit(visit["id"]):
            record, path = entry.record, self._ledger.original(entry.record["id"])
            header = _header(path) if path and entry.stated == visit["patient"] else None
            study = header or ours
            studies.setdefault(study.StudyInstanceUID, study)
            if record["id"] in visit["captures"] and path and record["field"]:
                with suppress(Rejected):
                    image = header or wrapped(path.read_bytes(), record, ours)
                    photographs[study.StudyInstanceUID].append(image)
                    yield from () if header else [image]
        for name, study in studies.items():
            yield report(visit, self._origin, study, photographs[name])


def _header(path: Path) -> Dataset | None:
    """Of a DICOM file that places itself in a study and names its patient."""
    with path.open("rb") as file:
        if not is_dicom(file.read(256)):
            return None
    with suppress(Exception):  # pydicom has no one kind of error
        header = dcmread(path, stop_before_pixels=True, force=True)
        return header if all(header.get(keyword) for keyword in ("PatientID", *_IDENTIFYING)) else None
    return None
