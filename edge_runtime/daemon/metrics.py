"""The status in Prometheus's format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_runtime.daemon.status import Status

CONTENT_TYPE = CONTENT_TYPE_LATEST


def metrics(status: Status) -> bytes:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


@dataclass(eq=False)
class _StatusCollector(Collector):
    status: Status

    def collect(self) -> Iterator[Metric]:
        status, cameras, sinks = self.status, self.status["cameras"], self.status["outbox"]
        running = {"version": status["version"], "bundle": status["bundle"] or "", "engine": status["engine"] or ""}
        yield InfoMetricFamily("fundus", "What is running.", running)
        results = CounterMetricFamily("fundus_results", "Results stored.", labels=["camera", "outcome"])
        for name, camera in cameras.items():
            for outcome, count in camera["outcomes"].items():
                results.add_metric([name, outcome], count)
        yield results
        up = {name: not each["problem"] for name, each in cameras.items()}
        yield _gauge("camera_up", "1 if the camera's folder can be read.", "camera", up)
        yield _gauge(
            "queue", "Files without a result.", "camera", {name: each["queue"] for name, each in cameras.items()}
        )
        yield _gauge(
            "sink_up", "1 if delivery works.", "sink", {name: not each["problem"] for name, each in sinks.items()}
        )
        yield _gauge("outbox", "Messages to deliver.", "sink", {name: each["waiting"] for name, each in sinks.items()})
        set_aside = {name: each["set_aside"] for name, each in sinks.items()}
        yield _gauge("set_aside", "Messages refused for good.", "sink", set_aside)
        yield GaugeMetricFamily("fundus_faults", "Faults that stop screening.", len(status["faults"]))
        yield GaugeMetricFamily("fundus_warnings", "Warnings in the status.", len(status["warnings"]))
        yield GaugeMetricFamily("fundus_held", "Captures that wait for a patient.", len(status["held"]))
        yield GaugeMetricFamily("fundus_open_visits", "Visits not yet closed.", status["open_visits"])
        yield GaugeMetricFamily("fundus_disk_free_bytes", "Room for the state.", (status["disk_free_mb"] or 0) << 20)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"fundus_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
