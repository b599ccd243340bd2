import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from edge_runtime.bundles.activation import UNCLEAN_STARTS
from edge_runtime.updates.store import Store
from tests.support.broker import Broker, Listener, certificate, wait_for
from tests.support.daemon import TOPICS, RunningDaemon, cli, photograph, topcon_name
from tests.support.pushing import TRUSTING, Publisher, announcement
from tests.support.web import Server

CAMERA = 'cameras.room.folder = "camera"\n'


@pytest.fixture
def publisher(tmp_path):
    return Publisher(tmp_path)


def ask(daemon, *arguments):
    return cli("bundle", *arguments, "--state", daemon.state.root)


def stage(daemon, wanted):
    return daemon.until(lambda status: status["update"] and status["update"]["stage"] == wanted)


def test_keys_are_made_and_rotated_from_the_command_line(tmp_path, publisher, monkeypatch):
    path = publisher.bundle(2, signed=False)
    monkeypatch.setenv("FUNDUS_KEY_PASSPHRASE", "sesame")
    assert [cli("bundle", "keygen", tmp_path / "new").returncode for _ in range(2)] == [0, 2]
    assert (tmp_path / "new.key").stat().st_mode & 0o077 == 0 and b"ENCRYPTED" in (tmp_path / "new.key").read_bytes()
    publisher.sign(path)
    assert cli("bundle", "verify", path, "--keys", tmp_path / "new.pub").returncode == 1
    assert cli("bundle", "sign", path, "--key", tmp_path / "new.key").returncode == 0
    assert "known answers" in cli("bundle", "verify", path, "--keys", publisher.keys).stdout
    inspected = json.loads(cli("bundle", "inspect", path, "--json").stdout)
    assert (inspected["id"], len(inspected["signers"])) == ("clinic-2", 2)
    assert "Finding glaucoma: threshold" in cli("bundle", "inspect").stdout


def test_an_update_and_a_rollback_under_load_lose_no_capture(tmp_path, publisher):
    with RunningDaemon(tmp_path, f"{TRUSTING}updates.probation_captures = 2\n{CAMERA}") as daemon:
        names = []

        def shoot():
            names.append(f"{len(names)}.jpg")
            daemon.capture(names[-1], photograph(len(names)))

        for arguments in (("install", publisher.bundle(2)), ("rollback",)):
            shoot()
            with ThreadPoolExecutor() as pool:
                asked = pool.submit(ask, daemon, *arguments)
                while not asked.done():
                    shoot()
            assert asked.result().returncode == 0, asked.result().stderr
            shoot(), shoot()
            stage(daemon, "installed" if arguments[0] == "install" else "rolled_back")
        records = daemon.results()
        assert [each["file"] for each in records] == names and "failed" not in {each["outcome"] for each in records}
        bundles = [each["bundle"].partition("-")[0] for each in records]
        assert [each for each, last in zip(bundles, [None, *bundles], strict=False) if each != last] == [
            "reference",
            "clinic",
            "reference",
        ]
        assert "has had version 2" in ask(daemon, "install", publisher.bundle(2)).stderr
        assert "none to leave" in ask(daemon, "rollback").stderr


def test_an_announcement_waits_for_the_device_and_a_broken_download_carries_on(tmp_path, publisher):
    path, tls = publisher.bundle(2), certificate(tmp_path, "localhost")
    data = path.read_bytes()

    def answer(request):
        if wanted := request.headers["Range"]:
            return 206, data[int(wanted[6:-1]) :]
        return 200, iter([data[:100_000]]), {"Content-Length": len(data)}

    with Broker(tmp_path) as broker, Listener(broker) as listener, Server(answer, tls) as server:
        listener.client.publish(f"{TOPICS}/update", json.dumps(announcement(path, server.url)), 1, retain=True)
        daemon = RunningDaemon(tmp_path, f'{TRUSTING}updates.ca_file = "localhost.crt"\n{CAMERA}', broker)
        with daemon:
            wait_for(lambda: listener.on("status", bundle="clinic-2"))
        with daemon:
            assert stage(daemon, "probation")["bundle"] == "clinic-2"
            assert daemon.capture("1.jpg", photograph(1))["bundle"] == "clinic-2"
        assert [headers["Range"] for headers, _ in server.requests] == [None, "bytes=100000-"]

    (publisher.keys / "signer.pub").unlink()
    with daemon:
        assert "no key is trusted" in stage(daemon, "rolled_back")["update"]["detail"]
        assert daemon.capture("2.jpg", photograph(2))["bundle"].startswith("reference")


def test_a_dropped_bundle_runs_in_shadow_and_is_taken_only_if_it_agrees(tmp_path, publisher, reference):
    findings = reference.manifest.findings
    jumpy = findings | {"macula": findings["macula"].model_copy(update={"threshold": 1e-9})}
    (tmp_path / "drop").mkdir()
    with RunningDaemon(
        tmp_path, f'{TRUSTING}updates.drop_folder = "drop"\nupdates.shadow_captures = 2\n{CAMERA}'
    ) as daemon:
        for version, changes, end, agreement in ((2, {"findings": jumpy}, "refused", 0), (3, {}, "probation", 1)):
            publisher.bundle(version, **changes).rename(tmp_path / "drop" / f"{version}.bundle")
            stage(daemon, "shadow")
            for number in (version, version + 10):
                assert daemon.capture(f"{number}.jpg", photograph(number))["bundle"] == reference.manifest.id
            assert stage(daemon, end)["update"]["agreement"] == agreement


def test_a_bundle_that_crashes_on_probation_is_rolled_back_and_the_patient_still_gets_a_result(tmp_path, publisher):
    with RunningDaemon(tmp_path, TRUSTING + CAMERA, module="tests.support.faulty_daemon") as daemon:
        for version, (patient, words) in enumerate({"CRASHNEW1": "crashed", "NANNEW1": "not a number"}.items(), 2):
            ask(daemon, "install", publisher.bundle(version))
            record = daemon.capture(topcon_name(patient), photograph(version))
            assert record["bundle"].startswith("reference") and record["outcome"] != "failed"
            assert words in Store(daemon.state).read().last.detail
        ask(daemon, "install", publisher.bundle(4))
        (worker,) = [
            each
            for file in Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
            for each in file.read_text().split()
        ]
        os.kill(int(worker), signal.SIGKILL)
        daemon.until(lambda status: "by itself" in str(status["update"]) and status["bundle"] != "clinic-4")


def test_a_daemon_that_keeps_dying_on_probation_goes_back(tmp_path, publisher):
    daemon = RunningDaemon(tmp_path, TRUSTING + CAMERA)
    daemon.start()
    ask(daemon, "install", publisher.bundle(2))
    for _ in range(UNCLEAN_STARTS):
        daemon.kill()
        daemon.start()
        assert Store(daemon.state).read().current.bundle == "clinic-2"
    daemon.kill()
    with daemon:
        assert stage(daemon, "rolled_back")["bundle"].startswith("reference")
