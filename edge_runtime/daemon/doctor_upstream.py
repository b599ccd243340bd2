"""`doctor`'s checks of certificates and of the ways upstream. No result is sent."""

import ssl
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from cryptography import x509
from paho.mqtt.reasoncodes import ReasonCode

from edge_runtime.daemon.check import Check
from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.model import Settings
from edge_runtime.settings.upstream import HttpSettings, MqttSettings, PacsSettings, Tls
from edge_runtime.sinks.dicom_sender import Sender
from edge_runtime.sinks.https import Poster
from edge_runtime.sinks.mqtt import new_client
from edge_runtime.sinks.sink import DeliveryError

BROKER_SECONDS = 5.0
CERTIFICATE_DAYS = 30


def examine_upstream(settings: Settings) -> Iterator[Check]:
    for name in ("mqtt", "https", "fhir", "pacs", "updates"):
        if table := getattr(settings, name):
            yield from _certificates(name, table)
            if isinstance(table, MqttSettings):
                yield check_broker(table)
            elif isinstance(table, HttpSettings | PacsSettings):
                yield check_server(name, table)


def check_server(name: str, settings: HttpSettings | PacsSettings) -> Check:
    try:
        if isinstance(settings, PacsSettings):
            with Sender(settings) as sender:
                sender.echo()
        else:
            Poster(settings).reach()
    except (DeliveryError, SettingsError) as error:
        return Check(name, "failure", f"{error} Check {name}.url, {name}.ca_file and the firewall.")
    return Check(name, "ok", f"{settings.host} answers.")


def _certificates(sink: str, settings: Tls) -> Iterator[Check]:
    for key, path in {"ca_file": settings.ca_file, "cert_file": settings.cert_file}.items():
        if path:
            yield check_certificate(f"{sink}.{key}", path)
    if settings.key_file and settings.key_file.exists() and settings.key_file.stat().st_mode & 0o004:
        yield Check(f"{sink}.key_file", "warning", f"Anyone can read it. Run `chmod o= {settings.key_file}`.")


def check_certificate(subject: str, path: Path) -> Check:
    try:
        first = x509.load_pem_x509_certificates(path.read_bytes())[0]
    except (OSError, ValueError):
        return Check(subject, "failure", f"{path} is not a readable PEM certificate. Check its path, mode and format.")
    now, end = datetime.now(timezone.utc), first.not_valid_after_utc
    if not first.not_valid_before_utc <= now <= end:
        span = f"{first.not_valid_before_utc:%Y-%m-%d} to {end:%Y-%m-%d}"
        return Check(subject, "failure", f"It holds only from {span}. Renew it, or set the clock.")
    if (end - now).days < CERTIFICATE_DAYS:
        return Check(subject, "warning", f"It expires on {end:%Y-%m-%d}. Renew it.")
    return Check(subject, "ok", f"It holds until {end:%Y-%m-%d}.")


def check_broker(settings: MqttSettings) -> Check:
    answers: list[ReasonCode] = []
    try:
        client = new_client(settings)  # with no id: the daemon's own would throw it off the broker
        client.on_connect = lambda _client, _data, _flags, reason, _more: answers.append(reason)
        client.connect(settings.host, settings.port, round(BROKER_SECONDS))
        deadline = time.monotonic() + BROKER_SECONDS
        while not answers and time.monotonic() < deadline and not client.loop(0.1):
            pass
        client.disconnect()
    except SettingsError as error:
        return Check("mqtt", "failure", str(error))
    except ssl.SSLCertVerificationError as error:
        fix = "Set mqtt.ca_file to its authority, and use a host name that its certificate lists."
        return Check("mqtt", "failure", f"The broker is not trusted: {error.verify_message}. {fix}")
    except OSError as error:
        return Check("mqtt", "failure", f"{settings.url} cannot be reached: {error}. Check the address and firewall.")
    if not answers:
        return Check("mqtt", "failure", "No answer. Check mqtt:// against mqtts://, and whether it wants a cert_file.")
    if answers[0].is_failure:
        fix = "Check username and password_file, and that the broker speaks MQTT 5."
        return Check("mqtt", "failure", f"The broker refuses: {answers[0]}. {fix}")
    return Check("mqtt", "ok", f"{settings.url} accepts the connection.")
