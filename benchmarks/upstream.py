"""Each sink after an outage, and a fleet on one Mosquitto: python -m benchmarks.upstream [--scale 0.1] [--only ...]"""

# mypy: allow-untyped-calls

import argparse
import json
import resource
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from edge_runtime.daemon.health import blank_status
from edge_runtime.ledger.outbox import Subscription
from edge_runtime.settings.model import Settings
from tests.support.broker import Broker, Listener, wait_for
from tests.support.daemon import RunningDaemon, cli
from tests.support.dicom import dicom
from tests.support.eyes import demo
from tests.support.orthanc import Orthanc
from tests.support.stored import NOON, new_ledger, store
from tests.support.web import FhirStore, Server

WANTS = {
    "mqtt": Subscription(),
    "https": Subscription(),
    "fhir": Subscription(("visit",)),
    "pacs": Subscription(("original", "visit")),
}


def after_an_outage(sink: str, folder: Path, scale: float) -> str:
    """The results are made with no receiver there. Then the real daemon meets one, which must get them all."""
    count, ledger = round(5000 * scale) * 2, new_ledger(folder / "state", **{sink: WANTS[sink]})
    with ledger.database.transaction():
        for number in range(count):
            store(ledger, NOON + number, patient=str(1 + number // 2), eye=("left", "right")[number % 2])
            if sink == "pacs":
                ledger.state.write(ledger.state.original(f"{number:032}"), dicom(demo(64)), durable=False)
                ledger.outbox.add_original(f"{number:032}", backlog=False)
        ledger.visits.end("room", NOON + count)
    owed = ledger.outbox.depths()[sink].waiting
    with ExitStack() as parts:
        if sink == "mqtt":
            broker = parts.enter_context(Broker(folder))
            listener, table = parts.enter_context(Listener(broker)), f'url = "{broker.url}"'
        elif sink == "pacs":
            orthanc = parts.enter_context(Orthanc())
            table = f'url = "dicom://127.0.0.1:{orthanc.port}", ae_title = "PACS"'
        else:
            server = parts.enter_context(Server(fhir := FhirStore() if sink == "fhir" else lambda _: (200, b"")))
            table = f'url = "{server.url}"'
        parts.enter_context(RunningDaemon(folder, f'{sink} = {{ {table} }}\ncameras.room.folder = "camera"'))
        started, left = time.monotonic(), ledger.outbox.depths()[sink].waiting
        while ledger.outbox.depths()[sink].waiting:
            time.sleep(0.05)
        rate = left / (time.monotonic() - started)
        if sink == "mqtt":
            wait_for(lambda: len(listener.on("result")) + len(listener.on("visit")) >= owed)
            arrived = len({each["id"] for each in (*listener.on("result"), *listener.on("visit"))})
        elif sink == "pacs":
            arrived = orthanc.web.get("/statistics").json()["CountInstances"]
        elif isinstance(fhir, FhirStore):
            arrived = sum(kind == "DiagnosticReport" for kind, _ in fhir.resources)
        else:
            arrived = len({headers["Idempotency-Key"] for headers, _ in server.requests})
    return f"{count:,} results made {owed:,} messages; {arrived:,} arrived, at {rate:,.0f} a second"


def fleet(folder: Path, scale: float) -> str:
    """Each simulated device holds a connection of its own, with a last will and a retained status."""
    count, devices = round(1000 * scale), []
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Broker(folder) as broker:
        for number in range(count):
            settings = Settings(site=f"site-{number // 10}", device=f"box-{number}")
            status = {**blank_status(settings, time.time()), "state": "ready", "bundle": "clinic-1"}
            devices.append(device := Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5))
            device.will_set(f"{settings.topics}/status", json.dumps(status | {"state": "offline"}), retain=True)
            device.connect("127.0.0.1", broker.port, keepalive=600)
            device.publish(f"{settings.topics}/status", json.dumps(status), retain=True)
        started = time.monotonic()
        summary = cli("fleet", "status", "--mqtt", broker.url).stdout.splitlines()[-1]
        return f"the table of {count:,} devices took {time.monotonic() - started:.1f} s: {summary}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full sizes")
    parser.add_argument("--only", nargs="+", choices=[*WANTS, "fleet"], default=[*WANTS, "fleet"])
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            folder, scale = Path(scratch), options.scale
            print(
                f"{name}: {fleet(folder, scale) if name == 'fleet' else after_an_outage(name, folder, scale)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
