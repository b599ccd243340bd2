"""Debian's Orthanc. It listens on every address whatever it is told, so it gets a network of its own."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.broker import free_port, wait_for

_INSIDE = """
ip link set lo up
socat UNIX-LISTEN:dicom,fork TCP:127.0.0.1:4242,nodelay &
socat UNIX-LISTEN:web,fork TCP:127.0.0.1:8042 &
exec Orthanc orthanc.json
"""


class Orthanc:
    """`settings` are keys of its configuration. `port` is a loopback port that leads to its DICOM port."""

    def __init__(self, **settings):
        self._path = f"{os.environ['PATH']}:/usr/sbin"
        if missing := [
            each for each in ("Orthanc", "socat", "ip", "unshare") if not shutil.which(each, path=self._path)
        ]:
            pytest.skip(f"needs {missing[0]}: apt install orthanc socat iproute2")
        if subprocess.run(["unshare", "-rn", "true"]).returncode:
            pytest.skip("needs the right to make a network namespace, for Orthanc")
        self.port, self._settings = free_port(), {"DicomAet": "PACS", "SyncStorageArea": False, **settings}

    def __enter__(self):
        folder = self._folder = Path(tempfile.mkdtemp())  # short, as a socket's path has to be
        (folder / "orthanc.json").write_text(json.dumps(self._settings))
        outside = f"socat TCP-LISTEN:{self.port},bind=127.0.0.1,reuseaddr,fork,nodelay UNIX-CONNECT:dicom &"
        self._process = subprocess.Popen(
            ["sh", "-c", f'{outside} exec unshare -rn sh -c "$0"', _INSIDE],
            cwd=folder,
            env={"PATH": self._path, "TCP_NODELAY": "1"},
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.web = httpx.Client(transport=httpx.HTTPTransport(uds=str(folder / "web")), base_url="http://localhost")
        wait_for(self._answers)
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self._folder)

    def files(self, patient):
        query = {"Level": "Instance", "Query": {"PatientID": patient}}
        found = self.web.post("/tools/find", json=query).json()
        return [self.web.get(f"/instances/{each}/file").content for each in found]

    def _answers(self):
        assert self._process.poll() is None, "Orthanc did not start"
        with suppress(httpx.TransportError):
            return self.web.get("/system").is_success
