"""One daemon, shared by tests that each bring their own patients."""

import http.client
import json
import os
import subprocess
import sys
from itertools import pairwise
from urllib.parse import urlsplit

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_runtime.capture.limits import MAX_FILE_BYTES
from tests.support.broker import Broker, Listener, wait_for
from tests.support.daemon import TOPICS, RunningDaemon, cli, photograph, topcon_name
from tests.support.dicom import wrapping


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with (
        Broker(folder) as broker,
        Listener(broker) as listener,
        RunningDaemon(folder, None, broker, unfinished_seconds=3) as daemon,
    ):
        wait_for(lambda: listener.on("status", state="ready"))
        yield daemon, listener


@pytest.fixture
def daemon(running):
    return running[0]


@pytest.fixture
def command(running):
    def send(**command):
        return running[1].command(TOPICS, **command)

    yield send
    send(action="end")


def result_of(daemon, name):
    known = wait_for(lambda: daemon.ledger.files("room").get(name))
    return daemon.ledger.captures.get(known.capture).record


def test_a_result_is_what_screen_gives_and_results_prints_it_while_the_daemon_runs(daemon):
    name, data = topcon_name("101"), photograph(1)
    record = daemon.capture(name, data)
    alone = json.loads(cli("screen", daemon.camera / name, "--json").stdout)
    assert (record["id"], record["anatomy"], record["patient"]) == (alone["id"], alone["anatomy"], "101")
    assert (record["file"], record["camera"], record["backlog"]) == (name, "room", False)
    assert daemon.ledger.original(record["id"]).read_bytes() == data
    assert json.loads(cli("results", "--state", daemon.state.root, "--json").stdout.splitlines()[-1]) == record
    assert record["id"][:8] in cli("results", "--state", daemon.state.root).stdout


def test_a_rename_a_copy_and_the_dicom_twin_count_once(daemon):
    name, data = topcon_name("102"), photograph(2)
    (daemon.camera / "upload.tmp").write_bytes(data)
    (daemon.camera / "upload.tmp").rename(daemon.camera / name)
    record = result_of(daemon, name)
    (daemon.camera / "sub").mkdir()
    (daemon.camera / name).rename(daemon.camera / "sub" / name)
    (daemon.camera / "copy.jpg").write_bytes(data)
    (daemon.camera / "twin.dcm").write_bytes(wrapping(data, np.empty((1411, 1411, 3), np.uint8), PatientID="102"))
    assert [result_of(daemon, each) for each in (f"sub/{name}", "copy.jpg", "twin.dcm")] == [record] * 3


def test_the_same_picture_under_another_identifier_is_a_correction_also_back_again(daemon):
    names = [topcon_name(each) for each in ("103", "104", "103")]
    chain = [daemon.capture(names[0], photograph(3))]
    for old, new in pairwise(names):
        before = len(daemon.results())
        (daemon.camera / old).rename(daemon.camera / new)
        chain.append(daemon.results(before + 1)[-1])
    assert [each["patient"] for each in chain] == ["103", "104", "103"]
    assert [each["corrects"] for each in chain] == [None, chain[0]["id"], chain[1]["id"]]
    assert len({each["id"] for each in chain}) == 3
    assert daemon.ledger.visits.of_patient("104")[0]["captures"] == []


def test_renaming_a_file_to_the_eye_that_it_shows_settles_the_conflict(daemon):
    wrong = daemon.capture(topcon_name("105", "R"), photograph(4, "L"))
    (daemon.camera / topcon_name("105", "R")).rename(daemon.camera / topcon_name("105", "L"))
    right = result_of(daemon, topcon_name("105", "L"))
    assert (wrong["eye_conflict"], right["eye_conflict"], right["corrects"]) == (True, False, wrong["id"])


def test_a_file_that_stays_cut_short_is_damaged_until_its_rest_arrives(daemon):
    data = photograph(5)
    damaged = daemon.capture(topcon_name("106"), data[:50_000])
    assert (damaged["outcome"], damaged["reasons"]) == ("rejected", ["damaged"])
    whole = daemon.capture(topcon_name("106"), data)
    assert (whole["outcome"], whole["corrects"]) == ("no_referral", damaged["id"])


def test_an_empty_and_an_oversized_file_each_get_an_outcome(daemon):
    (daemon.camera / "empty.jpg").touch()
    with (daemon.camera / "huge.tif").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert result_of(daemon, "huge.tif")["reasons"] == ["too_large"]
    assert result_of(daemon, "empty.jpg")["outcome"] == "rejected"


def test_a_triggers_patient_applies_only_to_what_is_made_after_it(daemon, command):
    earlier = daemon.camera.with_name("earlier.jpg")
    earlier.write_bytes(photograph(6))
    os.utime(earlier, (earlier.stat().st_mtime - 5,) * 2)
    visit = command(action="start", patient=107)["visit"]
    earlier.rename(daemon.camera / "earlier.jpg")
    assert result_of(daemon, "earlier.jpg")["patient"] is None
    old_export = daemon.capture("20200102_108_L_001.JPG", photograph(7))
    assert (old_export["patient"], old_export["held"]) == ("108", None)
    assert daemon.capture("during.jpg", photograph(8))["visit"] == visit
    assert command(action="end")["ok"]
    assert daemon.capture("after.jpg", photograph(9))["patient"] is None


def test_a_repeated_command_gets_the_same_reply_and_does_not_act_again(daemon, command):
    first = command(id="once", action="start", patient="109")
    command(action="end")
    assert command(id="once", action="start", patient="109") == {**first, "repeated": True}
    assert command(action="end")["reason"] == "no_visit"


def test_screen_now_answers_with_the_capture(daemon, command):
    (daemon.camera / "asked.jpg").write_bytes(photograph(10))
    reply = command(action="screen", file="asked.jpg")
    assert (reply["capture"] or result_of(daemon, "asked.jpg")["id"]) == result_of(daemon, "asked.jpg")["id"]
    assert command(action="screen", file="asked.jpg")["gradability"] == "good"
    assert command(action="screen")["ok"]


def test_a_trigger_cannot_name_a_file_outside_the_folder(daemon, command):
    outside = daemon.camera.with_name("outside.jpg")
    outside.write_bytes(photograph(11))
    (daemon.camera / "door").symlink_to(outside.parent)
    for file in ("../outside.jpg", "..\\outside.jpg", str(outside), "door/outside.jpg", "x" * 1000):
        assert command(action="screen", file=file)["reason"] == "no_such_file"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"action": "dance"}, "invalid"),
        ({"action": "start"}, "invalid"),
        ({"action": "start", "patient": "1", "camera": "cellar"}, "unknown_camera"),
        ({"action": "assign", "capture": "ffffffffff", "patient": "1"}, "no_such_capture"),
    ],
)
def test_a_wrong_command_is_answered(command, content, reason):
    assert command(**content)["reason"] == reason


@pytest.mark.parametrize(
    ("payload", "reason"),
    [(b"\xff{", "invalid"), (b"[" * 8000, "invalid"), (b" " * 9000, "too_large")],
    ids=["bytes", "nested", "long"],
)
def test_what_is_no_command_is_answered_too(running, payload, reason):
    listener = running[1]
    before = len(listener.on("reply", id=None))
    listener.client.publish(f"{TOPICS}/command", payload)
    assert wait_for(lambda: listener.on("reply", id=None)[before:])[0]["reason"] == reason


def test_the_page_is_read_only_and_answers_only_to_its_own_name(daemon):
    daemon.capture("page.jpg", photograph(12))
    count = len(daemon.results())
    status = daemon.until(lambda status: status["results"] >= count and status["state"] == "ready")

    def fetch(path, method="GET", **headers):
        connection = http.client.HTTPConnection(urlsplit(status["page"]).netloc)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    assert fetch("/healthz") == (200, "ready\n")
    families = {each.name: each for each in text_string_to_metric_families(fetch("/metrics")[1])}
    assert sum(each.value for each in families["fundus_results"].samples) == status["results"]
    assert [fetch("/", "POST")[0], fetch("/../ledger.sqlite")[0], fetch("/", Host="other.invalid")[0]] == [
        501,
        404,
        421,
    ]


def test_a_second_daemon_is_refused_and_doctor_is_not(daemon):
    second = cli("run", "--config", daemon.settings)
    assert second.returncode == 2 and "Another daemon" in second.stderr
    doctor = cli("doctor", "--config", daemon.settings, "--json")
    passed = {each["subject"] for each in map(json.loads, doctor.stdout.splitlines()) if each["result"] == "ok"}
    assert passed >= {"state", "ledger", "room: folder", "mqtt", "engine"}


def test_the_report_keeps_a_patients_identifier_as_text(daemon, command, tmp_path):
    patient = "<b>110</b>"
    command(action="start", patient=patient)
    daemon.capture("report-left.jpg", photograph(13, "L")), daemon.capture("report-right.jpg", photograph(14, "R"))
    (daemon.camera / "report-left.jpg").unlink()
    report = tmp_path / "report.html"
    assert cli("report", "--patient", patient, "--state", daemon.state.root, "--output", report).returncode == 0
    page = report.read_text()
    assert patient not in page and "&lt;b&gt;110" in page and "not a cleared medical device" in page
    assert page.count("data:image/jpeg") == 2
    assert cli("report", "--patient", "nobody", "--state", daemon.state.root).returncode == 2


@pytest.mark.parametrize("name", ["results", "status"])
def test_the_quick_commands_import_nothing_heavy(daemon, name):
    arguments = [sys.executable, "-X", "importtime", "-m", "edge_runtime", name, "--state", daemon.state.root]
    lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "edge_runtime.ledger.state" in imported
    assert not imported & {"numpy", "cv2", "edge_runtime.settings"}  # typer itself brings pydantic, but no models
