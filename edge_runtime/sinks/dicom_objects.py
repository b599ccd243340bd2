"""The DICOM objects that we make: a visit's structured report, and a wrapper for a photograph that had none. No I/O.

Their UIDs follow from the visit and the capture, so a retry makes the same object again.
"""

import uuid
from collections.abc import Sequence
from datetime import date, datetime

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from edge_runtime import __version__
from edge_runtime.capture import jpeg
from edge_runtime.capture.decode import decode
from edge_runtime.capture.limits import MAX_SIDE
from edge_runtime.ledger.records import StoredRecord, VisitRecord
from edge_runtime.record import Eye
from edge_runtime.sinks import codes
from edge_runtime.sinks.codes import Code, local
from edge_runtime.sinks.sink import Origin

_OF_THE_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_BASELINE = 0xC0
_RATIO, _MICROMETRES = Code("UCUM", "1", "no units"), Code("UCUM", "um", "micrometer")
_LATERALITY = Code("SCT", "272741003", "Laterality")


def own_study(visit: VisitRecord) -> Dataset:
    """For photographs that came without one."""
    opened = datetime.fromisoformat(visit["opened"]).astimezone()
    day = date.fromisoformat(visit["day"]) if visit["day"] else opened
    return _dataset(
        PatientID=visit["patient"],
        StudyInstanceUID=_uid("study", visit["id"]),
        StudyDate=f"{day:%Y%m%d}",
        StudyTime=f"{opened:%H%M%S}",
        StudyID=visit["id"][:16],
    )


def wrapped(data: bytes, record: StoredRecord, study: Dataset) -> Dataset:
    """A Secondary Capture. A baseline JPEG goes in byte for byte, and any other picture uncompressed."""
    image = _instance(uid.SecondaryCaptureImageStorage, study, series=record["id"], instance=record["id"])
    header = jpeg.read_jpeg(data) if data.startswith(jpeg.SIGNATURE) else None
    if header and (header.process, header.orientation or 1, header.ycbcr) == (_BASELINE, 1, True):
        image.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        image.Rows, image.Columns, image.PhotometricInterpretation = header.height, header.width, "YBR_FULL_422"
        image.add_new("PixelData", "OB", encapsulate([data]))
        image["PixelData"].is_undefined_length = True
    else:
        pixels = decode(data, MAX_SIDE).pixels
        (image.Rows, image.Columns), image.PhotometricInterpretation = pixels.shape[:2], "RGB"
        image.add_new("PixelData", "OB", pixels.tobytes())
    image.update(_dataset(SamplesPerPixel=3, PlanarConfiguration=0, PixelRepresentation=0, PatientOrientation=""))
    image.update(_dataset(BitsAllocated=8, BitsStored=8, HighBit=7, Modality="OP", ConversionType="WSD"))
    image.update(_dataset(SeriesNumber=1, InstanceNumber=1, Laterality=(record["eye"] or "")[:1].upper()))
    if header and not header.lossless:
        image.LossyImageCompression = "01"
    return image


def report(visit: VisitRecord, origin: Origin, study: Dataset, photographs: Sequence[Dataset]) -> Dataset:
    """A Comprehensive SR in `study`. A later revision names the one that it replaces."""
    series = f"{visit['id']}/{study.StudyInstanceUID}"

    def revision(number: int) -> Dataset:
        return _instance(uid.ComprehensiveSRStorage, study, series, f"{series}/{number}")

    document, closed = revision(visit["revision"]), datetime.fromisoformat(visit["closed"] or "").astimezone()
    document.update(_container(local("fundus_screening"), _content(visit, origin, photographs)))
    del document.RelationshipType
    document.update(_dataset(Modality="SR", SeriesNumber=900, SeriesDescription="Automatic fundus screening"))
    document.update(_dataset(ContentDate=f"{closed:%Y%m%d}", ContentTime=f"{closed:%H%M%S}"))
    document.update(_dataset(CompletionFlag="COMPLETE", VerificationFlag="UNVERIFIED", PreliminaryFlag="PRELIMINARY"))
    document.InstanceNumber = visit["revision"]
    document.ReferencedPerformedProcedureStepSequence, document.PerformedProcedureCodeSequence = [], []
    if photographs:
        document.CurrentRequestedProcedureEvidenceSequence = [_evidence(study, photographs)]
    if visit["revision"] > 1:
        document.PredecessorDocumentsSequence = [_evidence(study, list(map(revision, range(1, visit["revision"]))))]
    return document


def _content(visit: VisitRecord, origin: Origin, photographs: Sequence[Dataset]) -> list[Dataset]:
    images = [
        _item("IMAGE", local("photograph"), ReferencedSOPSequence=[_reference(photograph)])
        for photograph in photographs
    ]
    return [
        _text(local("conclusion"), codes.conclusion(visit)),
        _coded(local("outcome"), local(visit["outcome"])),
        *(_container(local("eye"), _eye(visit, eye)) for eye in visit["eyes"]),
        _text(codes.ALGORITHM_NAME, f"fundus-edge {__version__}"),
        _text(codes.ALGORITHM_VERSION, ", ".join(visit["bundles"]) or "none"),
        _text(local("camera"), f"{origin.site}/{origin.device}: {', '.join(visit['cameras'])}"),
        *images,
    ]


def _eye(visit: VisitRecord, eye: Eye) -> list[Dataset]:
    summary, side = visit["eyes"][eye], _coded(_LATERALITY, codes.SIDES[eye])
    side.RelationshipType = "HAS CONCEPT MOD"
    items = [side, _coded(local("screening_result"), local(summary["state"]))]
    items.append(_coded(codes.IMAGE_QUALITY, codes.quality_of(visit, eye)))
    for name, finding in summary["findings"].items():
        details = [
            _coded(local("decision"), local("positive" if finding["positive"] else "negative")),
            *(_number(local(key), finding[key] or 0, _RATIO) for key in ("score", "threshold")),
        ]
        if (thickness := finding.get("thickness")) is not None:
            details.append(_number(codes.RNFL_THICKNESS[eye], thickness, _MICROMETRES))
        items.append(_container(local(name), details))
    if severity := codes.severity_of(visit, eye):
        items.append(_coded(codes.SEVERITY[eye], severity))
    if summary["vcdr"] is not None:
        items.append(_number(codes.CUP_TO_DISC[eye], summary["vcdr"], _RATIO))
    return items


def _instance(sop_class: str, study: Dataset, series: str, instance: str) -> Dataset:
    # As text, so that a name in the camera's character set is written again in ours.
    made = _dataset(**{keyword: str(study.get(keyword) or "") for keyword in _OF_THE_STUDY})
    made.update(_dataset(SpecificCharacterSet="ISO_IR 192", Manufacturer="fundus-edge", SoftwareVersions=__version__))
    made.SOPClassUID, made.SOPInstanceUID = uid.UID(sop_class), _uid("instance", instance)
    made.SeriesInstanceUID = _uid("series", series)
    if issuer := study.get("IssuerOfPatientID"):
        made.IssuerOfPatientID = str(issuer)
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian  # the one that every PACS must take
    return made


def _evidence(study: Dataset, objects: Sequence[Dataset]) -> Dataset:
    series = [
        _dataset(
            SeriesInstanceUID=name,
            ReferencedSOPSequence=[_reference(each) for each in objects if each.SeriesInstanceUID == name],
        )
        for name in dict.fromkeys(each.SeriesInstanceUID for each in objects)
    ]
    return _dataset(StudyInstanceUID=study.StudyInstanceUID, ReferencedSeriesSequence=series)


def _reference(instance: Dataset) -> Dataset:
    return _dataset(ReferencedSOPClassUID=instance.SOPClassUID, ReferencedSOPInstanceUID=instance.SOPInstanceUID)


def _item(kind: str, name: Code, **elements: object) -> Dataset:
    return _dataset(RelationshipType="CONTAINS", ValueType=kind, ConceptNameCodeSequence=_code(name), **elements)


def _container(name: Code, content: list[Dataset]) -> Dataset:
    return _item("CONTAINER", name, ContinuityOfContent="SEPARATE", ContentSequence=content)


def _text(name: Code, text: str) -> Dataset:
    return _item("TEXT", name, TextValue=text)


def _coded(name: Code, value: Code) -> Dataset:
    return _item("CODE", name, ConceptCodeSequence=_code(value))


def _number(name: Code, value: float, unit: Code) -> Dataset:
    measured = _dataset(NumericValue=f"{value:.6g}", MeasurementUnitsCodeSequence=_code(unit))
    return _item("NUM", name, MeasuredValueSequence=[measured])


def _code(code: Code) -> list[Dataset]:
    value = {"CodeValue" if len(code.value) <= 16 else "LongCodeValue": code.value}
    return [_dataset(CodingSchemeDesignator=code.scheme, CodeMeaning=code.meaning, **value)]


def _uid(kind: str, name: str) -> uid.UID:
    return uid.UID(f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'fundus-edge/{kind}/{name}').int}")


def _dataset(**elements: object) -> Dataset:
    dataset = Dataset()
    dataset.update(elements)  # type: ignore[arg-type]
    return dataset
