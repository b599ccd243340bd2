import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from edge_runtime.daemon.doctor_upstream import check_broker, check_certificate
from edge_runtime.settings.upstream import MqttSettings
from edge_runtime.sinks import mqtt
from edge_runtime.sinks.courier import Courier
from tests.support.broker import Broker, Listener, certificate, wait_for
from tests.support.stored import new_ledger, store

TOPICS = "fundus/clinic/box"


@contextmanager
def linked(on_command=print, **settings):
    link = mqtt.MqttLink(MqttSettings(**settings), TOPICS, {"state": "offline"}, on_command, print, lambda: None)
    link.start()
    try:
        wait_for(lambda: link.problem != "Not connected yet.")
        yield link
    finally:
        link.stop()


def drain(link, ledger):
    courier = Courier("mqtt", link, ledger.outbox)
    wait_for(lambda: courier.step() and not ledger.outbox.next("mqtt", 1))


def test_results_made_during_an_outage_all_arrive_in_order(tmp_path):
    ledger, broker = new_ledger(tmp_path), Broker(tmp_path)
    with ledger.database.transaction():
        ids = [store(ledger, patient=None)["id"] for _ in range(450)]
    with linked(url=broker.url) as link:
        assert Courier("mqtt", link, ledger.outbox).step() > 0
        assert "cannot be reached" in link.problem
        with broker, Listener(broker) as listener:
            drain(link, ledger)
            wait_for(lambda: len(listener.on("result")) >= 450)
    assert [each["id"] for each in listener.on("result")] == ids


def test_nothing_is_cleared_while_the_broker_stalls_and_it_comes_again_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "ACKNOWLEDGEMENT", 0.2)
    ledger = new_ledger(tmp_path)
    stored = store(ledger, patient=None)
    with Broker(tmp_path) as broker, linked(url=broker.url) as link:
        broker.signal(signal.SIGSTOP)
        courier = Courier("mqtt", link, ledger.outbox)
        link.tell("event", {})  # paho reports this one as published without any answer
        courier.step(), courier.step()
        assert courier.problem == "The broker does not acknowledge."
        assert [each.id for each in ledger.outbox.next("mqtt", 9)] == [stored["id"]]
        broker.stop(), broker.start()
        drain(link, ledger)
        assert link.connections == 2


def test_a_result_that_the_acl_drops_stays_in_the_outbox(tmp_path):
    (tmp_path / "acl").write_text("topic readwrite fundus/other/#\n")
    ledger = new_ledger(tmp_path)
    store(ledger, patient=None)
    with Broker(tmp_path, f"acl_file {tmp_path / 'acl'}") as broker, linked(url=broker.url) as link:
        courier = Courier("mqtt", link, ledger.outbox)
        courier.step()
    assert "Not authorized" in courier.problem
    assert ledger.outbox.depths()["mqtt"].waiting == 1


def test_a_retained_command_is_not_heard_and_a_failing_handler_is_contained(tmp_path):
    heard = []

    def handle(payload):
        heard.append(payload)
        raise RuntimeError

    with Broker(tmp_path) as broker, Listener(broker) as other:
        other.client.publish(f"{TOPICS}/command", "old", qos=1, retain=True).wait_for_publish()
        with linked(handle, url=broker.url):
            wait_for(lambda: other.client.publish(f"{TOPICS}/command", "new") and len(heard) > 1)
    assert set(heard) == {b"new"}


def test_tls_checks_the_broker_and_presents_the_devices_certificate(tmp_path):
    (authority, key), (own, own_key) = certificate(tmp_path, "localhost"), certificate(tmp_path, "box")
    tls = (f"certfile {authority}", f"keyfile {key}", f"cafile {own}", "require_certificate true")
    with Broker(tmp_path, *tls) as broker:
        good = {"url": f"mqtts://localhost:{broker.port}", "ca_file": authority, "cert_file": own, "key_file": own_key}
        with linked(**good) as link:
            assert link.problem is None
        assert check_broker(MqttSettings(**good)).result == "ok"
        for wrong in ({"ca_file": None}, {"ca_file": own}, {"url": f"mqtts://127.0.0.1:{broker.port}"}):
            with linked(**good | wrong) as link:
                assert "certificate verify failed" in link.problem
            assert "ca_file" in check_broker(MqttSettings(**good | wrong)).detail
        assert check_broker(MqttSettings(**good | {"cert_file": None, "key_file": None})).result == "failure"


@pytest.mark.parametrize(("days", "result"), [(90, "ok"), (10, "warning"), (-1, "failure")])
def test_doctor_tells_of_a_certificates_end(tmp_path, days, result):
    assert check_certificate("ca_file", certificate(tmp_path, "localhost", days)[0]).result == result


def test_the_password_comes_from_a_file_or_a_systemd_credential(tmp_path, monkeypatch):
    if not shutil.which("mosquitto_passwd"):
        pytest.skip("needs mosquitto_passwd: apt install mosquitto")
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "box", "sesame"], check=True)
    (tmp_path / "right").write_text("sesame\r\n"), (tmp_path / "wrong").write_text("barley")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with Broker(tmp_path, f"password_file {tmp_path / 'users'}") as broker:
        with linked(url=broker.url, username="box", password_file="right") as link:
            assert link.problem is None
        with linked(url=broker.url, username="box", password_file=tmp_path / "wrong") as link:
            assert link.problem == "The broker refused the connection: Not authorized."
