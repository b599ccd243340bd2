import json

import pytest
from fhir.resources.R4B.bundle import Bundle

from edge_runtime.ledger.outbox import Subscription
from edge_runtime.settings.upstream import FhirSettings
from edge_runtime.sinks.courier import Courier
from edge_runtime.sinks.fhir import FhirSink
from edge_runtime.sinks.sink import Origin
from tests.support.stored import NOON, new_ledger, record, store
from tests.support.web import FhirStore, Server

PATIENT = "47|11&x=y"


@pytest.fixture
def ledger(tmp_path):
    ledger = new_ledger(tmp_path, fhir=Subscription(("visit",), backlog=False))
    findings = record(positive=["retinopathy"])["findings"]
    findings["retinopathy"]["grade"] = 3
    store(ledger, patient=PATIENT, eye="left", findings=findings, vcdr=0.55)
    store(ledger, patient=PATIENT, eye="right", ungradable=["glaucoma"])
    store(ledger, patient="old", backlog=True)
    with ledger.database.transaction():
        ledger.visits.close_overdue(NOON + 3600, 60)
    return ledger


def deliver(ledger, server):
    settings = FhirSettings(url=server.url, patient_system="urn:example:mrn")
    courier = Courier("fhir", FhirSink(settings, Origin("clinic", "box")), ledger.outbox)
    courier.step()
    return courier.problem


def by_code(fhir):
    return {
        (each["code"]["coding"][0]["code"], key.partition("-")[2][:4]): each
        for (_, key), each in fhir.resources.items()
    }


def test_a_visit_is_valid_fhir_with_the_fields_own_codes(ledger):
    with Server(fhir := FhirStore()) as server:
        assert deliver(ledger, server) is None
    ((_, body),) = server.requests  # the backlog's visit stays here
    parsed = Bundle.model_validate_json(body)
    assert {each.reference for each in parsed.entry[-1].resource.result} == {each.fullUrl for each in parsed.entry[:-1]}
    assert {each.resource.status for each in parsed.entry} == {"preliminary"}
    assert {each.resource.subject.identifier.value for each in parsed.entry} == {PATIENT}
    found = by_code(fhir)
    assert found["71490-7", "left"]["valueCodeableConcept"]["coding"][0]["code"] == "LA18646-2"
    assert found["71484-0", "left"]["valueQuantity"]["value"] == 0.55
    assert found["71484-0", "left"]["bodySite"]["coding"][0]["code"] == "7771000"
    assert found["image_quality", "righ"]["valueCodeableConcept"]["coding"][0]["code"] == "ungradable"
    assert ("glaucoma_suspect", "righ") not in found
    assert found["134395001", ""]["conclusion"].startswith("Refer: retinopathy, ungradable.")
    assert body.count(b"not a cleared medical device") == 1


def test_a_retry_after_a_lost_answer_duplicates_nothing(ledger):
    fhir = FhirStore()
    with Server(lambda request: (fhir(request), (504, b""))[1]) as server:
        assert "504" in deliver(ledger, server)
    first = dict(fhir.resources)
    with Server(fhir) as server:
        assert deliver(ledger, server) is None
    assert fhir.resources == first and len(server.requests) == 1


def test_a_correction_takes_back_what_was_said_of_the_wrong_patient(ledger):
    with Server(fhir := FhirStore()) as server:
        deliver(ledger, server)
        for capture in ledger.visits.of_patient(PATIENT)[0]["captures"]:
            ledger.assign(capture, "someone else", NOON + 4000)
        deliver(ledger, server)
    assert len(server.requests) == 2  # the revision in between is overtaken
    Bundle.model_validate_json(server.requests[1][1])
    found = by_code(fhir)
    assert found["134395001", ""]["status"] == found["71490-7", "left"]["status"] == "entered-in-error"
    assert "LA18646-2" not in json.dumps(list(found.values()))


def test_a_page_that_is_no_receipt_acknowledges_nothing(ledger):
    with Server(lambda _: (200, b"<html>Please log in")) as server:
        assert "transaction-response" in deliver(ledger, server)
    assert ledger.outbox.depths()["fhir"].waiting == 1
