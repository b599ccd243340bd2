"""A day in a clinic with three cameras, against the real daemon, broker, DICOM sender and serial lines."""

import json
import stat
import urllib.request

import numpy as np
import simplejpeg

from edge_runtime.daemon.room import ENOUGH
from tests.support.broker import Broker, Listener, wait_for
from tests.support.daemon import ALL_REFER, NOTHING_REFERS, TOPICS, RunningDaemon, cli, photograph, topcon_name
from tests.support.dicom import dcmtk, raw_data, wrapping
from tests.support.lights import FakeBoard, FakeTower

SETTINGS = f"""
dicom.port = 0

[cameras.topcon]
folder = "camera"
tower = "tower"
{NOTHING_REFERS}

[cameras.canon]
dicom_callers = ["CR2"]
pattern = "{{patient}}"
{ALL_REFER}

[cameras.zeiss]
folder = "share"
controller = "board"
{NOTHING_REFERS}
"""
MARK = "QZX"  # in every patient's name and identifier


class Clinic:
    def __init__(self, folder, daemon, listener, tower, board):
        self.folder, self.daemon, self.listener, self.tower, self.board = folder, daemon, listener, tower, board
        self.share, self.shots = folder / "share", 0

    def shoot(self, patient, eye, blurred=False):
        """On the Topcon. Returns the event."""
        self.shots += 1
        record = self.daemon.capture(topcon_name(patient, eye, self.shots), photograph(self.shots, eye, blurred))
        return wait_for(lambda: self.listener.on("event", id=record["id"]))[0]

    def send(self, data):
        (self.folder / "object.dcm").write_bytes(data)
        port = self.daemon.until(bool)["dicom_port"]
        assert dcmtk("storescu", "-xy", "-aet", "CR2", "127.0.0.1", port, self.folder / "object.dcm").returncode == 0

    def light(self, camera, state):
        self.daemon.until(lambda status: status["cameras"][camera]["light"] == state)

    def end(self, camera, patient):
        assert self.listener.command(TOPICS, action="end", camera=camera)["ok"]
        return self.visit(patient)

    def visit(self, patient):
        return wait_for(lambda: self.listener.on("visit", patient=patient))[-1]


def a_retake_then_both_eyes(clinic):
    event = clinic.shoot("QZX1", "R", blurred=True)
    assert (event["gradability"], event["tries_left"]) == ("retake", 2) and event["advice"]
    clinic.light("topcon", "retake")
    assert clinic.shoot("QZX1", "R")["gradability"] == "good"
    wait_for(lambda: clinic.tower.lit == {"green": "on"})
    clinic.shoot("QZX1", "L")


def a_cataract_while_the_light_is_unplugged(clinic):
    clinic.tower.unplug()
    clinic.daemon.until(lambda status: any("tower" in each for each in status["warnings"]))
    events = [clinic.shoot("QZX2", "L", blurred=True) for _ in range(3)]
    assert [each["tries_left"] for each in events] == [2, 1, 0] and events[-1]["advice"] == [ENOUGH]
    clinic.light("topcon", "ready")
    first = clinic.visit("QZX1")
    assert (first["outcome"], first["closed_by"], len(first["captures"])) == ("no_referral", "next_patient", 3)
    clinic.tower.plug()
    clinic.shoot("QZX2", "R")
    wait_for(lambda: clinic.tower.lit == {"green": "on"})
    second = clinic.end("topcon", "QZX2")
    assert (second["outcome"], second["reasons"]) == ("refer", ["ungradable"])


def a_referral_by_dicom(clinic):
    jpeg, before = photograph(100), len(clinic.daemon.results())
    pixels = np.empty((*simplejpeg.decode_jpeg_header(jpeg)[:2], 3), np.uint8)
    data = wrapping(jpeg, pixels, PatientID="QZX3", PatientName="QZXDOE^JANE")
    clinic.send(data), clinic.send(data), clinic.send(raw_data(PatientID="QZX3"))
    picture, companion = clinic.daemon.results(before + 2)[before:]
    assert (picture["camera"], picture["outcome"], companion["outcome"]) == ("canon", "refer", "rejected")
    assert b"QZXDOE" in clinic.daemon.ledger.original(picture["id"]).read_bytes()
    clinic.light("canon", "good")  # the patient must not see the referral
    visit = clinic.end("canon", "QZX3")
    assert (visit["outcome"], visit["captures"]) == ("refer", [picture["id"]])
    assert not clinic.listener.on("event", id=companion["id"])
    assert not any((clinic.daemon.state.inbox / "canon").iterdir())


def a_barcode_names_the_patient_and_the_share_drops(clinic):
    wait_for(lambda: clinic.board.panel.state == "ready")
    clinic.board.panel.request("START", "QZX4")
    wait_for(lambda: b"OK " in clinic.board.heard)
    assert clinic.daemon.capture("IMG_1.jpg", photograph(200, "R"), clinic.share)["patient"] == "QZX4"
    wait_for(lambda: clinic.board.panel.state == "good")

    away = clinic.share.rename(clinic.folder / "away")
    wait_for(lambda: clinic.board.panel.state == "fault")
    wait_for(lambda: clinic.listener.on("status", state="fault"))
    assert clinic.shoot("QZX5", "L")["gradability"] == "good"  # the other cameras go on
    before = len(clinic.daemon.results())
    (away / "IMG_2.jpg").write_bytes(photograph(201, "L"))
    away.rename(clinic.share)
    assert clinic.daemon.results(before + 1)[-1]["patient"] == "QZX4"
    clinic.board.panel.request("END")
    assert clinic.visit("QZX4")["outcome"] == "no_referral"


def the_wrong_patient_is_left_on_the_camera(clinic):
    assert clinic.listener.command(TOPICS, action="start", camera="topcon", patient="QZX6")["ok"]
    event = clinic.shoot("QZX5", "R")
    assert event["held"] and clinic.daemon.results()[-1]["patient"] is None
    clinic.light("topcon", "fault")
    clinic.daemon.until(lambda status: status["held"] == [event["id"]])
    assert "file QZX5, trigger QZX6" in cli("assign", "--state", clinic.daemon.state.root).stdout
    assigned = cli("assign", event["id"][:8], "QZX6", "--state", clinic.daemon.state.root).stdout.strip()
    assert wait_for(lambda: clinic.listener.on("result", id=assigned))[0]["corrects"] == event["id"]
    clinic.daemon.until(lambda status: not status["held"])
    assert clinic.end("topcon", "QZX6")["captures"] == [assigned]
    assert clinic.visit("QZX5")["outcome"] == "incomplete"


def nothing_is_lost_and_no_one_is_named(clinic):
    daemon, listener = clinic.daemon, clinic.listener
    status = daemon.until(lambda status: status["state"] == "ready" and not status["outbox"]["mqtt"]["waiting"])
    ids = [each["id"] for each in daemon.results()]
    assert len(ids) == 1 + 3 + 4 + 2 + 3 + 2
    wait_for(lambda: [each["id"] for each in listener.on("result")] == ids)
    assert not any("file" in each for each in listener.on("result"))
    assert not any("outcome" in each or "findings" in each for each in listener.on("event"))
    public = [daemon.log.read_text(), json.dumps(listener.on("status") + listener.on("event"))]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    public += [direct.open(status["page"] + path).read().decode() for path in ("", "metrics", "status.json")]
    public.append(cli("status", "--state", daemon.state.root).stdout)
    assert all("topcon" in each and MARK not in each and "IMG_" not in each for each in public)
    stored = [daemon.state.root, *daemon.state.root.rglob("*")]
    assert not [each for each in stored if each.exists() and stat.S_IMODE(each.stat().st_mode) & 0o077]


def the_box_crashes(clinic):
    clinic.shoot("QZX7", "L")
    wait_for(lambda: clinic.tower.lit == {"green": "on"})
    clinic.daemon.kill()
    wait_for(lambda: clinic.tower.lit == {"red": "blink"})
    wait_for(lambda: clinic.listener.on("status")[-1]["state"] == "offline")


def test_a_clinic_day(tmp_path):
    (tmp_path / "share").mkdir()
    (tmp_path / "share" / "QZXDOE_old.jpg").write_bytes(photograph(300))
    with (
        Broker(tmp_path) as broker,
        Listener(broker) as listener,
        FakeTower(tmp_path / "tower") as tower,
        FakeBoard(tmp_path / "board") as board,
        RunningDaemon(tmp_path, SETTINGS, broker, light_seconds=600) as daemon,
    ):
        assert daemon.results(1)[0]["backlog"]
        daemon.until(lambda status: {each["light"] for each in status["cameras"].values()} == {"ready"})
        clinic = Clinic(tmp_path, daemon, listener, tower, board)
        a_retake_then_both_eyes(clinic)
        a_cataract_while_the_light_is_unplugged(clinic)
        a_referral_by_dicom(clinic)
        a_barcode_names_the_patient_and_the_share_drops(clinic)
        the_wrong_patient_is_left_on_the_camera(clinic)
        nothing_is_lost_and_no_one_is_named(clinic)
        the_box_crashes(clinic)
