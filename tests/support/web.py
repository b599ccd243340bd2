"""A web server on loopback whose answers a test decides, and a FHIR server's rule for transactions."""

import json
import ssl
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class Server(ThreadingHTTPServer):
    """`answer(request)` gives a status, a body (bytes, or pieces of unstated length) and optionally headers."""

    def __init__(self, answer, certificate=None, client_authority=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests = answer, []
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_authority)
            context.load_cert_chain(*certificate)
            context.verify_mode = ssl.CERT_REQUIRED if client_authority else ssl.CERT_NONE
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://localhost:{self.server_address[1]}/base"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *request):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # clients are killed on purpose
            super().handle_error(*request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.headers, self.body))
        status, body, *headers = self.server.answer(self)
        self.send_response(status)
        self.close_connection = not isinstance(body, bytes)
        length = {} if self.close_connection else {"Content-Length": len(body)}
        for name, value in (length | (headers[0] if headers else {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            for piece in body if self.close_connection else [body]:
                self.wfile.write(piece)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass


class FhirStore:
    """Carries out conditional updates, as https://hl7.org/fhir/R4/http.html#cond-update describes them."""

    def __init__(self):
        self.resources = {}

    def __call__(self, request):
        statuses = []
        for entry in json.loads(request.body)["entry"]:
            assert entry["request"]["method"] == "PUT"
            target, identifier = urlsplit(entry["request"]["url"]), entry["resource"]["identifier"][0]
            assert parse_qs(target.query) == {"identifier": [f"{identifier['system']}|{identifier['value']}"]}
            key = (target.path, identifier["value"])
            statuses.append({"response": {"status": "200 OK" if key in self.resources else "201 Created"}})
            self.resources[key] = entry["resource"]
        return 200, json.dumps({"resourceType": "Bundle", "type": "transaction-response", "entry": statuses}).encode()
