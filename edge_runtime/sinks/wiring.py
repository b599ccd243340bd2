"""Which sinks the settings ask for, and what each wants. Each is imported only when it is set."""

from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.outbox import Subscription
from edge_runtime.settings.model import Settings
from edge_runtime.sinks.sink import Origin, Sink


def open_sinks(settings: Settings, ledger: Ledger) -> dict[str, tuple[Sink, Subscription]]:
    """All but MQTT, whose connection the daemon holds for more than results. Raises SettingsError."""
    origin = Origin(settings.site, settings.device)
    sinks: dict[str, tuple[Sink, Subscription]] = {}
    if settings.https:
        from edge_runtime.sinks.https import HttpsSink

        sinks["https"] = HttpsSink(settings.https, origin), Subscription()
    if settings.fhir:
        from edge_runtime.sinks.fhir import FhirSink

        sinks["fhir"] = FhirSink(settings.fhir, origin), Subscription(("visit",), settings.fhir.backlog)
    if settings.pacs:
        from edge_runtime.sinks.pacs import PacsSink

        wanted = Subscription(("original", "visit"), settings.pacs.backlog)
        sinks["pacs"] = PacsSink(settings.pacs, origin, ledger), wanted
    return sinks
