import json
from contextlib import ExitStack

import pytest

from edge_runtime.bundles.activation import Progress
from edge_runtime.fleet.rollout import Plan, Rollout, stages_of
from edge_runtime.fleet.watch import Device
from edge_runtime.updates.announcement import Announcement
from tests.support.broker import Broker, Listener, certificate, wait_for
from tests.support.daemon import RunningDaemon, cli
from tests.support.pushing import Publisher
from tests.support.web import Server

NEW = Announcement(id="r", action="install", sha256="a" * 64, url="https://localhost/a", size=1)


class Simulator:
    """Each device's fate is a list of (state, stage), one for every look after its announcement."""

    def __init__(self, **fates):
        self.fates, self.retained, self.now = fates, {}, 0
        self.devices = {name: Device(state="ready" if fate else "offline") for name, fate in fates.items()}

    def announce(self, names, announcement):
        self.retained |= dict.fromkeys(names, announcement)

    def sleep(self, _seconds):
        self.now += 1
        self.devices = dict(self.devices)
        for name in (each for each in self.retained if self.fates[each]):
            (state, stage), *self.fates[name] = self.fates[name]
            self.devices[name] = Device(state=state, update=Progress(sha256=NEW.sha256, stage=stage, request="r"))

    def roll_out(self, **plan):
        rollout = Rollout(self, NEW, Plan(("1", "50%", "100%"), 5, 20, **plan), print, lambda: self.now, self.sleep)
        return rollout.run(list(self.devices)), sorted(name for name, each in self.retained.items() if each)


WELL = [("ready", "downloading"), ("ready", "probation")]


def test_stages_are_counts_or_shares_and_none_is_empty():
    assert list(map(len, stages_of(range(25), ["1", "10%", "2", "100%", "400"]))) == [1, 1, 1, 22]


def test_a_good_bundle_reaches_all_and_waits_for_those_that_are_offline():
    assert Simulator(a=WELL, b=[], c=WELL, d=WELL).roll_out() == (True, ["a", "b", "c", "d"])


@pytest.mark.parametrize(
    "fate",
    [[("ready", "refused")], [("ready", "downloading")], [*WELL, ("ready", "rolled_back")], [("offline", "checking")]],
    ids=["refuses", "too slow", "rolls back in the soak", "dies"],
)
def test_a_failing_device_halts_it_before_the_next_stage(fate):
    assert Simulator(a=WELL, b=fate, c=WELL, d=WELL, e=[]).roll_out() == (False, ["a"])


def test_failures_can_be_tolerated_but_not_of_every_device():
    assert Simulator(a=WELL, b=[*WELL, ("fault", "probation")], c=WELL, d=WELL).roll_out(tolerated=1)[0]
    assert Simulator(a=[("ready", "refused")], b=WELL).roll_out(tolerated=5) == (False, [])


def test_a_rollout_over_three_real_daemons(tmp_path):
    publisher, tls = Publisher(tmp_path), certificate(tmp_path, "localhost")
    paths = {f"/base/{version}": publisher.bundle(version) for version in (2, 3)}
    with ExitStack() as parts:
        broker = parts.enter_context(Broker(tmp_path))
        listener = parts.enter_context(Listener(broker))
        server = parts.enter_context(Server(lambda request: (200, paths[request.path].read_bytes()), tls))
        daemons = {}
        for name in "abc":
            (tmp_path / name).mkdir()
            limit = 1 if name == "b" else 100
            settings = f'updates = {{trusted_keys = "../keys", ca_file = "{tls[0]}", max_megabytes = {limit}}}\n'
            daemon = RunningDaemon(tmp_path / name, f'{settings}cameras.room.folder = "camera"', broker, device=name)
            daemons[name] = parts.enter_context(daemon)
            wait_for(lambda name=name: listener.on("status", device=name, state="ready"))

        def fleet(*arguments):
            return cli("fleet", *arguments, "--mqtt", broker.url)

        def roll_out(version, *options):
            return fleet(
                "rollout", paths[f"/base/{version}"], "--url", f"{server.url}/{version}", "--soak", 0, *options
            )

        def running(name, bundle):
            daemons[name].until(lambda status: status["bundle"].startswith(bundle))

        halted = roll_out(2, "--stages", "1,2,3", "--roll-back")
        assert halted.returncode == 1 and "clinic/b: refused" in halted.stdout and "2 of 3" in halted.stderr
        daemons["a"].until(lambda status: status["update"]["stage"] == "rolled_back")
        assert not listener.on("status", device="c", bundle="clinic-2")

        daemons["c"].stop()
        wait_for(lambda: listener.on("status", device="c", state="offline"))
        assert "1 offline device(s) will take it" in roll_out(3, "--devices", "clinic/[ac]").stdout
        table = fleet("status")
        assert table.returncode == 1 and "clinic-3 probation" in table.stdout and "1 offline" in table.stdout
        daemons["c"].start()
        running("c", "clinic-3")
        assert fleet("rollback", paths["/base/3"]).returncode == 0
        running("a", "reference"), running("c", "reference")
        assert [json.loads(line)["name"] for line in fleet("status", "--json").stdout.splitlines()] == [
            f"clinic/{each}" for each in "abc"
        ]
