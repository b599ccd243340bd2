import json

import pytest
from pydantic import ValidationError

from edge_runtime.daemon.doctor_upstream import check_server
from edge_runtime.ledger.outbox import Depth, Subscription
from edge_runtime.settings.upstream import FhirSettings, HttpSettings, MqttSettings, PacsSettings
from edge_runtime.sinks import https
from edge_runtime.sinks.courier import Courier
from edge_runtime.sinks.sink import Origin
from tests.support.broker import certificate
from tests.support.daemon import cli
from tests.support.stored import new_ledger, store
from tests.support.web import Server


@pytest.fixture
def ledger(tmp_path):
    ledger = new_ledger(tmp_path / "state", https=Subscription())
    store(ledger, patient=None), store(ledger, patient=None)
    return ledger


def deliver(ledger, **settings):
    courier = Courier("https", https.HttpsSink(HttpSettings(**settings), Origin("clinic", "box")), ledger.outbox)
    courier.step()
    return courier.problem, ledger.outbox.depths()["https"]


def test_a_retry_has_the_same_key_and_body_and_no_file_name(ledger):
    answers = iter([500, 200, 201])
    with Server(lambda _: (next(answers), b"")) as server:
        assert deliver(ledger, url=server.url)[1] == Depth(1, 0)
        assert deliver(ledger, url=server.url) == (None, Depth(0, 0))
    first, other, again = [(headers["Idempotency-Key"], body) for headers, body in server.requests]
    assert first == again and first[0] != other[0]
    sent = json.loads(first[1])
    assert (sent["kind"], sent["device"], "file" in sent["record"]) == ("result", "box", False)


@pytest.mark.parametrize(
    ("status", "depth", "requests"),
    [(422, Depth(0, 2), 2), (401, Depth(2, 0), 1), (404, Depth(2, 0), 1), (503, Depth(2, 0), 1), (302, Depth(2, 0), 1)],
)
def test_only_a_refusal_of_the_message_itself_sets_it_aside(ledger, status, depth, requests):
    with Server(lambda _: (status, b"no patient Doe", {"Location": "/base"})) as server:
        problem, found = deliver(ledger, url=server.url)
    assert (found, len(server.requests)) == (depth, requests)
    assert str(status) in problem and "Doe" not in problem


def test_the_command_lists_what_is_set_aside_and_queues_it_again(ledger):
    with Server(lambda _: (400, b"")) as server:
        deliver(ledger, url=server.url)
    assert cli("outbox", "--state", ledger.state.root).stdout.count("400 Bad Request") == 2
    assert "2 waiting, 0 set aside" in cli("outbox", "--retry", "--state", ledger.state.root).stdout


def test_a_server_that_stalls_or_never_ends_holds_nothing_for_ever(ledger, monkeypatch):
    monkeypatch.setattr(https, "DEADLINE", 0.5)
    with Server(lambda request: (request.rfile.read(1), (200, b""))[1]) as server:
        assert deliver(ledger, url=server.url) == ("The server cannot be reached: ReadTimeout.", Depth(2, 0))
    with Server(lambda _: (503, iter(lambda: bytes(4096), None))) as server:
        assert "503" in deliver(ledger, url=server.url)[0]


def test_tls_checks_the_server_and_presents_the_devices_certificate_and_token(ledger, tmp_path):
    (authority, key), (own, own_key) = certificate(tmp_path, "localhost"), certificate(tmp_path, "box")
    (tmp_path / "token").write_text("sesame\r\n")
    with Server(lambda _: (204, b""), (authority, key), own) as server:
        good = {"url": server.url, "ca_file": authority, "cert_file": own, "key_file": own_key}
        for wrong in ({"ca_file": None}, {"url": server.url.replace("localhost", "127.0.0.1")}):
            assert "certificate verify failed" in deliver(ledger, **good | wrong)[0]
            assert check_server("https", HttpSettings(**good | wrong)).result == "failure"
        assert deliver(ledger, **good | {"cert_file": None, "key_file": None})[1] == Depth(2, 0)
        assert deliver(ledger, **good, token_file=tmp_path / "token") == (None, Depth(0, 0))
        assert [headers["Authorization"] for headers, _ in server.requests] == ["Bearer sesame"] * 2
        assert check_server("https", HttpSettings(**good)).result == "ok"


@pytest.mark.parametrize(
    ("table", "more"),
    [(MqttSettings, {}), (HttpSettings, {}), (FhirSettings, {}), (PacsSettings, {"ae_title": "PACS"})],
)
def test_plain_text_beyond_loopback_has_to_be_asked_for_by_name(table, more):
    with pytest.raises(ValidationError, match="allow_plain_text"):
        table(url=f"{table.SCHEME}://upstream.invalid", **more)
    assert not table(url=f"{table.SCHEME}://upstream.invalid", allow_plain_text=True, **more).secure
    assert table(url=f"{table.SCHEME}s://upstream.invalid", **more).secure
