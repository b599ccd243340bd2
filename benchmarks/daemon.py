"""The real daemon and a real Mosquitto, timed from outside: `python -m benchmarks.daemon [--scale 0.1]`."""

# It drives the daemon with the tests' helpers, which have no annotations.
# mypy: allow-untyped-calls

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.ledger.files import FirstStart, KnownFile, Stamp
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.sources.scanner import mount_point
from tests.support.broker import Broker, Listener, wait_for
from tests.support.daemon import RunningDaemon, cli, topcon_name
from tests.support.stored import new_ledger, record, store

Row = tuple[str, str, str]  # measure, figure, target


class Camera:
    """Saves 12 MP photographs. Each has a number drawn into it, and so is another capture."""

    def __init__(self) -> None:
        retina = cv2.resize(
            simplejpeg.decode_jpeg(PHOTOGRAPH.read_bytes()), (2848, 2848), interpolation=cv2.INTER_CUBIC
        )
        grain = np.random.default_rng(0).integers(-5, 6, retina.shape, np.int16)  # noise is most of a JPEG's size
        noisy = cv2.add(retina, grain, dtype=cv2.CV_8U)
        self._large, self._small = cv2.copyMakeBorder(noisy, 0, 0, 720, 720, 0), cv2.resize(retina, (640, 640))
        self._taken = 0

    def photograph(self, *, small: bool = False) -> tuple[str, bytes]:
        self._taken += 1
        pixels = self._small if small else self._large
        pixels[:16, :160] = 0
        cv2.putText(pixels, str(self._taken), (0, 14), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))
        return topcon_name(self._taken), simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="422")

    def latency(self, daemon: RunningDaemon, listener: Listener, count: int) -> str:
        """From a file's closing to its event's arrival at a subscriber."""
        seconds = []
        for _ in range(count):
            name, data = self.photograph()
            heard = len(listener.heard)
            (daemon.camera / name).write_bytes(data)
            closed = time.monotonic()
            seconds.append(wait_for(lambda heard=heard: _fresh_events(listener, heard))[0] - closed)
        p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
        return f"median {statistics.median(seconds) * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms"


def _fresh_events(listener: Listener, start: int) -> list[float]:
    return [
        when for topic, content, when in listener.heard[start:] if topic.endswith("event") and not content["backlog"]
    ]


def _processes(daemon: RunningDaemon) -> list[Path]:
    own = Path("/proc", str(daemon.process.pid))
    return [own, *(Path("/proc", each) for file in own.glob("task/*/children") for each in file.read_text().split())]


def _megabytes(daemon: RunningDaemon) -> float:
    """Proportional set size of the daemon and its worker."""
    rollups = ((each / "smaps_rollup").read_text() for each in _processes(daemon))
    return sum(int(each.partition("Pss:")[2].split()[0]) for each in rollups) / 1024


def _cpu_seconds(daemon: RunningDaemon) -> float:
    fields = ((each / "stat").read_text().rpartition(")")[2].split() for each in _processes(daemon))
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def latency(folder: Path, broker: Broker, listener: Listener, scale: float) -> Iterator[Row]:
    camera, count = Camera(), max(5, round(60 * scale))
    with RunningDaemon(folder, broker=broker) as daemon:
        wait_for(lambda: listener.on("status", state="ready"))
        before = _cpu_seconds(daemon)
        yield "File closed to MQTT event, 12 MP", camera.latency(daemon, listener, count), "p95 100 ms"
        yield "CPU for each, daemon and worker", f"{(_cpu_seconds(daemon) - before) / count * 1000:.0f} ms", ""
        yield "Memory, daemon and worker", f"{_megabytes(daemon):.0f} MB", "300 MB"


def backlog(folder: Path, broker: Broker, listener: Listener, scale: float) -> Iterator[Row]:
    camera, daemon, size = Camera(), RunningDaemon(folder, broker=broker), max(100, round(1000 * scale))
    for _ in range(size):
        name, data = camera.photograph()
        (daemon.camera / name).write_bytes(data)
    with daemon:
        wait_for(lambda: listener.on("event"))
        figure = camera.latency(daemon, listener, max(5, round(60 * scale)))
        left = daemon.until(bool)["queue"]
        yield f"The same behind a backlog of {size:,} ({left:,} left)", figure, "p95 250 ms"


def memory(folder: Path, broker: Broker, _listener: Listener, scale: float) -> Iterator[Row]:
    camera, count, sizes = Camera(), max(200, round(20_000 * scale)) // 100 * 100, []
    with RunningDaemon(folder, broker=broker) as daemon:
        for done in range(100, count + 1, 100):
            for _ in range(100):
                name, data = camera.photograph(small=True)
                (daemon.camera / name).write_bytes(data)
            daemon.until(lambda status, done=done: status["results"] >= done)
            sizes.append(_megabytes(daemon))
    yield f"Memory after 100 and {count:,} small photographs", f"{sizes[0]:.0f} MB, {sizes[-1]:.0f} MB", "flat"


def idle(folder: Path, broker: Broker, listener: Listener, scale: float) -> Iterator[Row]:
    daemon, count = RunningDaemon(folder, broker=broker, scan_seconds=1), round(100_000 * scale)
    ledger = new_ledger(daemon.state.root)
    files = ledger.files("room")
    with ledger.database.transaction():
        files.set_first_start(daemon.camera, FirstStart(0, mount_point(daemon.camera)), {})
        for number in range(count):
            (path := daemon.camera / topcon_name(f"9{number:06}")).touch()
            files.remember(path.name, KnownFile(Stamp.of(path.stat()), 0, "screened"))
    with daemon:
        time.sleep(5)
        before, seconds = _cpu_seconds(daemon), max(20, 300 * scale)  # long enough to hold a full listing
        time.sleep(seconds)
        yield f"Idle with {count:,} old files", f"{(_cpu_seconds(daemon) - before) / seconds:.2%} of a core", "1%"
        yield "A new file among them", Camera().latency(daemon, listener, max(5, round(30 * scale))), "no slower"
        yield "Memory with them", f"{_megabytes(daemon):.0f} MB", "300 MB"


def many_results(folder: Path, _broker: Broker, _listener: Listener, scale: float) -> Iterator[Row]:
    daemon, count = RunningDaemon(folder), round(1_000_000 * scale)
    new_ledger(daemon.state.root).outbox.subscribe({})
    Ledger(daemon.state).database.execute(
        "WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < ?) "
        "INSERT INTO captures (id, digest, made, camera, outcome, held, record) "
        "SELECT printf('%032d', n), printf('%064d', n), 0, 'room', 'no_referral', 0, ? FROM each",
        *(count, json.dumps(record())),
    )
    daemon.start(), daemon.stop()  # warms the engine's cache
    yield f"Start-up to ready with {count:,} results", f"{_timed(daemon.start):.2f} s", ""
    try:
        for name, target in {"results": "1 s", "status": "0.3 s"}.items():
            seconds = min(_timed(partial(cli, name, "--state", daemon.state.root)) for _ in range(3))
            yield f"`{name}` with them", f"{seconds:.2f} s", target
    finally:
        daemon.stop()


def outbox(folder: Path, broker: Broker, listener: Listener, scale: float) -> Iterator[Row]:
    daemon, count = RunningDaemon(folder, broker=broker), max(1000, round(10_000 * scale))
    ledger = new_ledger(daemon.state.root)
    with ledger.database.transaction():
        for _ in range(count):
            store(ledger, patient=None)
    with daemon:
        daemon.until(lambda status: not status["outbox"]["mqtt"]["waiting"])
        wait_for(lambda: len(listener.on("result")) >= count)
    times = [when for topic, _, when in listener.heard if topic.endswith("result")]
    yield f"Draining {count:,} results over MQTT", f"{count / (times[-1] - times[0]):,.0f} a second", "500"


def main() -> None:
    parts = {each.__name__: each for each in (latency, backlog, memory, idle, many_results, outbox)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print(f"{'Measure':54}{'Figure':32}Target")
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker, Listener(broker) as listener:
            for measure, figure, target in parts[name](Path(folder), broker, listener, options.scale):
                print(f"{measure:54}{figure:32}{target}", flush=True)


if __name__ == "__main__":
    main()
