import json
import sqlite3
from contextlib import closing

from tests.support.broker import Broker, Listener, wait_for
from tests.support.daemon import RunningDaemon, cli, photograph, topcon_name


def test_a_file_that_crashes_or_hangs_the_worker_fails_and_the_next_patient_is_served(tmp_path):
    daemon = RunningDaemon(tmp_path, module="tests.support.faulty_daemon", screening_seconds=5)
    with daemon:
        for number, (patient, detail) in enumerate(
            {"CRASH1": "decoder crashed", "HANG1": "decoder hung", "666": "engine crashed"}.items()
        ):
            record = daemon.capture(topcon_name(patient), photograph(number))
            assert (record["outcome"], record["patient"]) == ("failed", patient) and detail in record["detail"]
        daemon.until(lambda status: status["cameras"]["room"]["light"] == "fault" and status["warnings"])
        assert daemon.capture(topcon_name("7"), photograph(7))["outcome"] == "no_referral"
    assert "CRASH" not in daemon.log.read_text()


def test_each_file_has_one_result_and_each_is_sent_whenever_the_daemon_is_killed(tmp_path):
    with Broker(tmp_path) as broker, Listener(broker) as listener:
        daemon = RunningDaemon(tmp_path, broker=broker)
        names = {topcon_name(100 + number // 2, number=number): number for number in range(24)}
        for name, number in names.items():
            (daemon.camera / name).write_bytes(photograph(number))
        for count in (1, 5, 11):
            daemon.start()
            daemon.results(count)
            daemon.kill()
        status = cli("status", "--state", daemon.state.root, "--json")
        assert (status.returncode, json.loads(status.stdout)["state"]) == (1, "offline")
        with daemon:
            daemon.until(lambda status: status["state"] == "ready")
            records = daemon.results()
            assert sorted(each["file"] for each in records) == sorted(names)
            assert all(each["backlog"] for each in records)
            wait_for(lambda: {each["id"] for each in listener.on("result")} == {each["id"] for each in records})
            assert daemon.stop() == 0
        wait_for(lambda: listener.on("status")[-1]["state"] == "offline")


def test_captures_wait_while_the_ledger_refuses_writes_and_a_dead_broker_stops_nothing(tmp_path):
    broker = Broker(tmp_path)
    with RunningDaemon(tmp_path, broker=broker, visit_minutes=0.01) as daemon:
        daemon.until(lambda status: status["cameras"]["room"]["light"] == "offline")
        with closing(sqlite3.connect(daemon.state.ledger, isolation_level=None)) as connection:
            connection.execute("CREATE TRIGGER full BEFORE INSERT ON outbox BEGIN SELECT raise(ABORT, 'full'); END")
            (daemon.camera / topcon_name("QZX1")).write_bytes(photograph(1))
            status = daemon.until(lambda status: status["state"] == status["cameras"]["room"]["light"] == "fault")
            assert (status["results"], status["queue"]) == (0, 1)
            connection.execute("DROP TRIGGER full")
        daemon.until(lambda status: status["state"] == "ready" and status["outbox"]["mqtt"]["waiting"] == 2)
        assert next(daemon.ledger.visits.latest())["closed_by"] == "deadline"
        with broker:
            daemon.until(lambda status: status["outbox"]["mqtt"] == {"waiting": 0, "set_aside": 0, "problem": None})
    assert "QZX" not in daemon.log.read_text()


def test_a_damaged_ledger_is_reported_and_the_folder_screened_again_under_the_same_ids(tmp_path):
    with RunningDaemon(tmp_path) as daemon:
        before = daemon.capture(topcon_name("1"), photograph(1))
        with closing(sqlite3.connect(daemon.state.ledger)) as connection:
            wait_for(lambda: connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)
        sound = daemon.state.ledger.read_bytes()
        damaged = sound[:4096] + b"\xa5" * (len(sound) - 4096)
        with daemon.state.ledger.open("r+b") as file:
            file.write(damaged)
        assert daemon.process.wait() == 2
    assert "The ledger is damaged" in daemon.log.read_text()
    assert "cannot be used" in cli("results", "--state", daemon.state.root).stderr
    with daemon:
        daemon.until(lambda status: any("damaged ledger" in each for each in status["warnings"]))
        assert daemon.results(1)[0]["id"] == before["id"]
    assert [each.read_bytes() for each in daemon.state.damaged.glob("*/ledger.sqlite")] == [damaged]


def test_the_green_of_one_capture_does_not_stand_for_a_broken_next_one(tmp_path):
    with RunningDaemon(tmp_path, light_seconds=600, unfinished_seconds=600) as daemon:
        daemon.capture(topcon_name("1"), photograph(1))
        daemon.until(lambda status: status["cameras"]["room"]["light"] == "good")
        (daemon.camera / topcon_name("1", "R")).write_bytes(photograph(2, "R")[:50_000])
        assert daemon.until(lambda status: status["cameras"]["room"]["light"] == "ready")["results"] == 1
