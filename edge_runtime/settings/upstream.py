"""Settings for whatever results are sent to."""

import ipaddress
import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from edge_runtime.settings.base import FilePath, SettingsError, Table


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_secret(path: Path, key: str) -> str:
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SettingsError(f"{key}: {path} cannot be read: {reason}.") from None


class Upstream(Table):
    """How any sink's connection is secured."""

    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    allow_plain_text: bool = False

    def refuse_plain_text(self, host: str, secure: bool, remedy: str) -> None:
        """For a validator of the sink's own table."""
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if not secure and (self.ca_file or self.cert_file):
            raise ValueError(f"certificates are set, but the connection is plain text; {remedy}")
        if not (secure or self.allow_plain_text or is_loopback(host)):
            raise ValueError(
                f"results name patients, and would go to {host} in plain text; "
                f"{remedy}, or set allow_plain_text = true in this table of the settings"
            )

    def tls_context(self) -> ssl.SSLContext:
        """It checks the certificate and the host's name. Nothing turns that off."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise SettingsError(f"ca_file: {self.ca_file} is not a readable PEM certificate: {error}") from None
        if self.cert_file:
            try:
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # never prompt
            except OSError as error:
                raise SettingsError(
                    f"cert_file: {self.cert_file} and its key_file are not a readable, unencrypted PEM pair: {error}"
                ) from None
        return context


class MqttSettings(Upstream):
    url: str
    username: str | None = None
    password_file: FilePath | None = None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        url = url if "://" in url else f"mqtt://{url}"
        parts = urlsplit(url)
        if "@" in url:
            raise ValueError("keep credentials out of the address; use username and password_file")
        if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.port == 0 or parts.path.strip("/"):
            raise ValueError("write it as mqtts://host:8883, or mqtt://localhost:1883")
        return url

    @field_validator("password_file", mode="before")
    @classmethod
    def _find_credential(cls, path: object) -> object:
        """A bare name is looked for among the systemd credentials first."""
        credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        if credentials and isinstance(path, str) and Path(credentials, path).exists():
            return Path(credentials, path)
        return path

    @model_validator(mode="after")
    def _check_security(self) -> "MqttSettings":
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        self.refuse_plain_text(self.host, self.secure, "use mqtts://")
        return self

    @property
    def secure(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.secure else 1883)

    def password(self) -> str | None:
        return read_secret(self.password_file, "mqtt.password_file") if self.password_file else None
