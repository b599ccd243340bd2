"""The read-only status page, `/status.json`, `/healthz` and `/metrics`."""

import json
import logging
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from edge_runtime.daemon.status import Status
from edge_runtime.settings.model import PageSettings
from edge_runtime.settings.upstream import is_loopback

log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Page(ThreadingTCPServer):  # HTTPServer would ask DNS for the machine's name
    allow_reuse_address = daemon_threads = True

    def __init__(self, settings: PageSettings, status: Callable[[], Status], progress: Callable[[], bool]) -> None:
        """Serves from now on. Raises OSError."""
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        super().__init__((settings.host, settings.port), _Request)
        self._host, self._status, self._progress = settings.host, status, progress
        threading.Thread(target=self.serve_forever, name="page", daemon=True).start()

    @property
    def address(self) -> str:
        return f"http://{f'[{self._host}]' if ':' in self._host else self._host}:{self.server_address[1]}/"

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: str, host: str) -> tuple[HTTPStatus, str, bytes]:
        # A web site could otherwise read the page through a browser here, by pointing its own name at loopback.
        if is_loopback(self._host) and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return HTTPStatus.MISDIRECTED_REQUEST, _TEXT, b"Ask for this page as localhost.\n"
        status = self._status()
        if path == "/":
            from edge_runtime.daemon.html import render

            return HTTPStatus.OK, "text/html; charset=utf-8", render("status.html", status=status).encode()
        if path == "/status.json":
            return HTTPStatus.OK, "application/json", json.dumps(status).encode()
        if path == "/metrics":
            from edge_runtime.daemon.metrics import CONTENT_TYPE, metrics

            return HTTPStatus.OK, CONTENT_TYPE, metrics(status)
        if path == "/healthz":
            word = status["state"] if self._progress() else "stalled"
            code = HTTPStatus.OK if word in ("ready", "working") else HTTPStatus.SERVICE_UNAVAILABLE
            return code, _TEXT, f"{word}\n".encode()
        return HTTPStatus.NOT_FOUND, _TEXT, b"There are /, /status.json, /healthz and /metrics.\n"

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("a request for the page failed", exc_info=True)


class _Request(BaseHTTPRequestHandler):
    server: Page
    timeout = 10

    def do_GET(self) -> None:
        code, kind, body = self.server.answer(urlsplit(self.path).path, self.headers.get("Host", "localhost"))
        self.send_response(code)
        headers = {"Content-Type": kind, "Content-Length": str(len(body)), "Content-Security-Policy": _POLICY}
        for name, value in {**headers, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A page that refreshes itself would fill the log."""
