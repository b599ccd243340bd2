"""Settings for whatever the daemon connects to."""

import ipaddress
import os
import ssl
from pathlib import Path
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from edge_runtime.settings.base import FilePath, SettingsError, Table
from edge_runtime.sources.dicom import Title


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _among_credentials(path: object) -> object:
    """A bare name is looked for among the systemd credentials first."""
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    if credentials and isinstance(path, str) and Path(credentials, path).exists():
        return Path(credentials, path)
    return path


SecretFile = Annotated[FilePath, BeforeValidator(_among_credentials)]


def read_secret(path: Path, key: str) -> str:
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SettingsError(f"{key}: {path} cannot be read: {reason}.") from None


class Tls(Table):
    ca_file: FilePath | None = None
    cert_file: SecretFile | None = None
    key_file: SecretFile | None = None

    @model_validator(mode="after")
    def _check_pair(self) -> "Tls":
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self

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


class Upstream(Tls):
    """Where a sink is, and how the way there is secured. The scheme with an `s` added means TLS."""

    SCHEME: ClassVar[str]
    PORTS: ClassVar[tuple[int, int]]  # in plain text, and with TLS

    url: str
    allow_plain_text: bool = False

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        url = url if "://" in url else f"{cls.SCHEME}://{url}"
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("keep credentials out of the address; use username and password_file")
        is_sound = parts.scheme in (cls.SCHEME, f"{cls.SCHEME}s") and parts.hostname and parts.port != 0
        if not is_sound or not url.isprintable() or (parts.path.strip("/") and cls.SCHEME != "http"):
            raise ValueError(f"write it as {cls.SCHEME}s://host:{cls.PORTS[1]}, or {cls.SCHEME}://localhost")
        return url

    @model_validator(mode="after")
    def _refuse_plain_text(self) -> "Upstream":
        if not self.secure and (self.ca_file or self.cert_file):
            raise ValueError(f"certificates are set, but the connection is plain text; use {self.SCHEME}s://")
        if not (self.secure or self.allow_plain_text or is_loopback(self.host)):
            raise ValueError(
                f"results name patients, and would go to {self.host} in plain text; "
                f"use {self.SCHEME}s://, or set allow_plain_text = true in this table of the settings"
            )
        return self

    @property
    def secure(self) -> bool:
        return urlsplit(self.url).scheme != self.SCHEME

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or self.PORTS[self.secure]


class _WithLogin(Upstream):
    username: str | None = None
    password_file: SecretFile | None = None

    @model_validator(mode="after")
    def _check_login(self) -> "_WithLogin":
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self

    def password(self) -> str | None:
        return read_secret(self.password_file, "password_file") if self.password_file else None


class MqttSettings(_WithLogin):
    SCHEME, PORTS = "mqtt", (1883, 8883)


class HttpSettings(_WithLogin):
    SCHEME, PORTS = "http", (80, 443)

    token_file: SecretFile | None = None

    @model_validator(mode="after")
    def _check_one_login(self) -> "HttpSettings":
        if self.token_file and self.username:
            raise ValueError("give a token_file or a username, not both")
        return self

    def token(self) -> str | None:
        token = read_secret(self.token_file, "token_file").strip() if self.token_file else None
        if token is not None and not (token and token.isascii() and token.isprintable()):
            raise SettingsError(f"token_file: {self.token_file} must hold the token alone, on one line.")
        return token


class FhirSettings(HttpSettings):
    patient_system: Annotated[str, Field(pattern=r"^\w+:\S+$")] | None = None  # the namespace of patients' identifiers
    backlog: bool = False


class PacsSettings(Upstream):
    SCHEME, PORTS = "dicom", (104, 2762)

    ae_title: Title
    calling_ae_title: Title = "FUNDUS_EDGE"
    backlog: bool = False
