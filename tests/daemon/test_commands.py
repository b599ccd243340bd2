"""The commands around the daemon, as a user calls them."""

import json

import pytest

from tests.support.broker import free_port
from tests.support.daemon import RunningDaemon, cli


def test_the_demo_shows_a_retake_two_good_captures_and_leaves_its_overlays(tmp_path):
    demo = cli("demo", "--output", tmp_path)
    assert demo.returncode == 0, demo.stderr
    lights = [line.split()[1] for line in demo.stdout.splitlines() if "Light:" in line]
    assert lights == ["retake,", "good,", "good,"] and "Häggström" in demo.stdout
    assert {each.stem for each in (tmp_path / "overlays").iterdir()} == {"blurred", "good", "half-written"}
    visit = json.loads(cli("results", "--visits", "--json", "--state", tmp_path / "state").stdout)
    assert len(visit["captures"]) == 3
    assert "not empty" in cli("demo", "--output", tmp_path).stderr


def test_every_camera_original_gets_one_result(real_data, tmp_path):
    originals = real_data / "originals"
    with RunningDaemon(tmp_path, f'[cameras.room]\nfolder = "{originals}"') as daemon:
        daemon.until(lambda status: status["state"] == "ready")
        records = daemon.results()
    assert sorted(each["file"] for each in records) == sorted(each.name for each in originals.iterdir())
    assert not [each for each in records if each["outcome"] in ("failed", "rejected")]


def test_a_finding_that_the_bundle_lacks_stops_the_start(tmp_path):
    daemon = RunningDaemon(tmp_path, '[cameras.room]\nfolder = "camera"\nrequired = ["glaukoma"]')
    run = cli("run", "--config", daemon.settings)
    assert run.returncode == 2 and "cameras.room" in run.stderr and "it has glaucoma" in run.stderr


@pytest.mark.parametrize("name", ["results", "status", "report", "assign", "run"])
def test_a_wrong_state_folder_or_no_camera_is_explained(tmp_path, name):
    ended = cli(name, "--state", tmp_path / "typo")
    assert (ended.returncode, ended.stdout) == (2, "") and "Give" in ended.stderr
    assert not (tmp_path / "typo").exists()


def test_doctor_names_each_failure_and_its_fix(tmp_path):
    cameras = '[cameras.a]\nfolder = "gone"\ntower = "no-port"'
    daemon = RunningDaemon(tmp_path, f'bundle = "settings.toml"\nmqtt.url = "127.0.0.1:{free_port()}"\n{cameras}')
    doctor = cli("doctor", "--config", daemon.settings, "--json")
    failures = {
        each["subject"]: each["detail"]
        for each in map(json.loads, doctor.stdout.splitlines())
        if each["result"] == "failure"
    }
    assert doctor.returncode == 1 and failures.keys() >= {"a: folder", "a: light", "mqtt", "engine"}
    assert "Create it" in failures["a: folder"] and "Plug the device in" in failures["a: light"]
    assert not daemon.state.root.exists()
