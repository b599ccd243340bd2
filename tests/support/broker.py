"""A real Mosquitto on a free loopback port, a listener for it, and certificates."""

import datetime
import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5


def wait_for(look, seconds=90):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "the condition never came true"
        threading.Event().wait(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Broker:
    """`settings` are lines of mosquitto.conf. It can be stopped and started again on the same port."""

    def __init__(self, folder, *settings):
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("needs the mosquitto broker: apt install mosquitto")
        self.port, self._process = free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._settings = folder / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", "allow_anonymous true", "max_queued_messages 0", "set_tcp_nodelay true"]
        self._settings.write_text("\n".join([*lines, f"listener {self.port} 127.0.0.1", *settings, ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self._settings], stderr=subprocess.DEVNULL)
        wait_for(self._answers)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def signal(self, number):
        self._process.send_signal(number)

    def _answers(self):
        assert self._process.poll() is None, "mosquitto did not start"
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Listener:
    """Hears every device. `heard` has each message's topic, content and time; `on("event")` gives contents."""

    def __init__(self, broker):
        self.heard, subscribed = [], threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        self.client.on_connect = lambda client, *_: client.subscribe("fundus/#", 1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = self._hear
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()
        wait_for(subscribed.is_set)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def _hear(self, _client, _data, message):
        if not message.topic.endswith(("/command", "/update")):
            self.heard.append((message.topic, json.loads(message.payload), time.monotonic()))

    def on(self, kind, **wanted):
        contents = [content for topic, content, _ in self.heard if topic.endswith(f"/{kind}")]
        return [each for each in contents if all(each[key] == value for key, value in wanted.items())]

    def command(self, topics, **command):
        """Sends it, and returns its reply."""
        command.setdefault("id", uuid.uuid4().hex)
        before = len(self.on("reply", id=command["id"]))
        self.client.publish(f"{topics}/command", json.dumps(command), qos=1)
        return wait_for(lambda: self.on("reply", id=command["id"])[before:])[0]


def certificate(folder, name, days=90):
    """A self-signed certificate for the host `name`, so its own authority. Returns its file and its key's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    start, end = now - datetime.timedelta(days=400), now + datetime.timedelta(days=days)
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, files = serialization.Encoding.PEM, (folder / f"{name}.crt", folder / f"{name}.key")
    files[0].write_bytes(signed.public_bytes(pem))
    files[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return files
