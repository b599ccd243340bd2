"""The daemon inside the test's own process, where its seams can be reached."""

import json
import time

from edge_runtime.daemon.health import ClockWatch
from edge_runtime.daemon.process import Worker
from edge_runtime.settings.model import Settings
from tests.support.broker import wait_for
from tests.support.daemon import in_this_process, photograph
from tests.support.stored import NOON


def settings_with(folder, threshold):
    camera = {"folder": folder / "camera", "thresholds": {"glaucoma": threshold}}
    return Settings(state=folder / "state", cameras={"room": camera}, page={"enabled": False})


def test_the_worker_is_swapped_between_two_photographs_and_none_is_lost(tmp_path):
    def shoot(numbers):
        for number in numbers:
            (tmp_path / "camera" / f"{number}.jpg").write_bytes(photograph(number))

    (tmp_path / "camera").mkdir()
    with in_this_process(settings_with(tmp_path, 0.25)) as daemon:
        successor = Worker(settings_with(tmp_path, 0.75))
        successor.start()
        shoot(range(5))
        wait_for(lambda: daemon.status["results"])
        daemon.desk.swap(successor, lambda: None)
        shoot([5])
        wait_for(lambda: daemon.status["results"] == 6)
        thresholds = [json.loads(each)["findings"]["glaucoma"]["threshold"] for each in daemon.ledger.captures.lines()]
        assert thresholds == sorted(thresholds) and set(thresholds) == {0.25, 0.75}

        assert daemon.is_making_progress
        daemon.desk.busy_since = time.monotonic() - 3600
        assert not daemon.is_making_progress
        daemon.desk.busy_since = None
    assert not successor.is_alive


def test_a_clock_that_starts_in_1970_and_is_then_set_is_noticed():
    now = {"wall": 60.0, "steady": 60.0}
    watch = ClockWatch(lambda: now["wall"], lambda: now["steady"])
    assert (watch.jump(), "not set" in watch.warning) == (0, True)
    now.update(wall=NOON, steady=61.0)
    assert (watch.jump(), watch.jump(), "jumped" in watch.warning) == (NOON - 61, 0, True)
    now.update(wall=NOON + 4000, steady=4061.0)
    assert (watch.jump(), watch.warning) == (0, None)
