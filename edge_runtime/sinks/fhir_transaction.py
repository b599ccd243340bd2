"""A visit as a FHIR R4 transaction. No I/O.

Every entry is an update on the condition of an identifier, so a retry changes nothing and a revision replaces.
"""

import uuid
from typing import Any

from edge_runtime import __version__
from edge_runtime.ledger.records import VisitRecord
from edge_runtime.record import Eye
from edge_runtime.sinks import codes
from edge_runtime.sinks.codes import Code, local
from edge_runtime.sinks.sink import Origin

Json = dict[str, Any]

IDENTIFIERS = "urn:fundus-edge:identifier"
_SYSTEMS = {"SCT": "http://snomed.info/sct", "LN": "http://loinc.org", codes.LOCAL: "urn:fundus-edge:code"}
_UCUM = "http://unitsofmeasure.org"
_ABSENT = {"coding": [{"system": "http://terminology.hl7.org/CodeSystem/data-absent-reason", "code": "not-performed"}]}


def transaction(visit: VisitRecord, origin: Origin, patient_system: str | None) -> Json:
    patient = {"value": visit["patient"]} | ({"system": patient_system} if patient_system else {})
    common = {"subject": {"type": "Patient", "identifier": patient}, "issued": visit["closed"]}
    common["effectiveDateTime"] = visit["day"] or visit["opened"]
    device = f"fundus-edge {__version__} on {origin.site}/{origin.device}, camera {', '.join(visit['cameras'])}"
    entries, results = [], []
    for eye in visit["eyes"]:
        for name, (code, value) in _observations(visit, eye).items():
            # A revision has to take back what an earlier one may have said.
            if value or visit["revision"] > 1:
                resource = {
                    "status": "preliminary" if value else "entered-in-error",
                    "code": _concept(code),
                    "bodySite": _concept(codes.SIDES[eye]),
                    "device": {"display": device},
                    "method": {"text": f"Automatic, by {', '.join(visit['bundles']) or 'no bundle'}"},
                    **(value or {"dataAbsentReason": _ABSENT}),
                }
                entries.append(_entry("Observation", f"{visit['id']}-{eye}-{name}", common | resource))
                results += [{"reference": entries[-1]["fullUrl"]}] if value else []
    report = {
        "status": "entered-in-error" if codes.is_withdrawn(visit) else "preliminary",
        "code": _concept(codes.SCREENING) | {"text": "Automatic fundus screening"},
        "result": results,
        "conclusion": codes.conclusion(visit),
        "conclusionCode": [_concept(local(each)) for each in (visit["outcome"], *visit["reasons"], *visit["flags"])],
    }
    entries.append(_entry("DiagnosticReport", visit["id"], common | report))
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def _observations(visit: VisitRecord, eye: Eye) -> dict[str, tuple[Code, Json | None]]:
    """The same names for every visit, whatever findings its bundle has."""
    summary, severity = visit["eyes"][eye], codes.severity_of(visit, eye)
    findings, vcdr = summary["findings"], summary["vcdr"]
    glaucoma, thickness = findings.get("glaucoma"), findings["rnfl"].get("thickness") if "rnfl" in findings else None
    components = [
        {
            "code": _concept(local(name)),
            **_quantity(each["score"], "1"),
            "interpretation": [_decision(each["positive"])],
            "referenceRange": [{"high": _quantity(each["threshold"], "1")["valueQuantity"]}],
        }
        for name, each in findings.items()
    ]
    result = _coded(local(summary["state"])) | ({"component": components} if components else {})
    return {
        "result": (local("screening_result"), result),
        "quality": (local("image_quality"), _coded(codes.quality_of(visit, eye))),
        "glaucoma": (local("glaucoma_suspect"), {"valueBoolean": glaucoma["positive"]} if glaucoma else None),
        "retinopathy": (codes.SEVERITY[eye], _coded(severity) if severity else None),
        "vcdr": (codes.CUP_TO_DISC[eye], None if vcdr is None else _quantity(vcdr, "{ratio}")),
        "rnfl": (codes.RNFL_THICKNESS[eye], None if thickness is None else _quantity(thickness, "um")),
    }


def _entry(kind: str, key: str, resource: Json) -> Json:
    return {
        "fullUrl": uuid.uuid5(uuid.NAMESPACE_URL, f"{IDENTIFIERS}:{key}").urn,
        "resource": {"resourceType": kind, "identifier": [{"system": IDENTIFIERS, "value": key}], **resource},
        "request": {"method": "PUT", "url": f"{kind}?identifier={IDENTIFIERS}%7C{key}"},
    }


def _concept(code: Code) -> Json:
    # No display: a server may refuse one that is not its terminology's own wording.
    return {"coding": [{"system": _SYSTEMS[code.scheme], "code": code.value}], "text": code.meaning}


def _coded(code: Code) -> Json:
    return {"valueCodeableConcept": _concept(code)}


def _quantity(value: float | None, unit: str) -> Json:
    return {"valueQuantity": {"value": value, "unit": unit, "system": _UCUM, "code": unit}}


def _decision(positive: bool | None) -> Json:
    system = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
    return {"coding": [{"system": system, "code": "POS" if positive else "NEG"}]}
