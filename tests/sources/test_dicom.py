"""The receiver, against DCMTK's echoscu and storescu."""

import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError
from pydicom import uid

from edge_runtime.capture.reader import inspect_capture
from edge_runtime.sources.dicom import DicomReceiver, ReceiverSettings
from tests.support.dicom import dcmtk, dicom, raw_data, report
from tests.support.formats import FORMATS


@pytest.fixture
def pixels(retina):
    return retina[:1408:8, :1408:8].copy()


@pytest.fixture
def stored():
    return []


@pytest.fixture
def listen(stored):
    receivers = []

    def start(store=lambda *received: stored.append(received), max_bytes=2**24, **settings):
        receivers.append(DicomReceiver(ReceiverSettings(**{"port": 0, **settings}), store, max_bytes))
        receivers[-1].start()
        return receivers[-1]

    yield start
    for receiver in receivers:
        receiver.stop()


@pytest.fixture
def send(tmp_path):
    def storescu(receiver, *files, options=(), caller="CR2"):
        paths = [tmp_path / f"{index}.dcm" for index in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        return dcmtk("storescu", "-v", "-aet", caller, *options, "127.0.0.1", receiver.port, *paths)

    return storescu


def echo(receiver, caller):
    return dcmtk("echoscu", "-aet", caller, "127.0.0.1", receiver.port)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("dicom", ["-R"]),
        ("dicom", ["-R", "-xi"]),
        ("dicom big-endian", ["-R", "-xb"]),
        ("dicom jpeg", ["-xy"]),
        ("dicom jpeg", ["-R", "+C", "-xy"]),
        ("dicom jpeg lossless", ["-R", "-xs"]),
        ("dicom jpeg 2000", ["-R", "-xv"]),
        ("dicom jpeg 2000 lossy", ["-R", "-xw"]),
    ],
)
def test_a_photograph_arrives_as_it_was(listen, send, stored, pixels, kind, options):
    sent = FORMATS[kind](pixels)
    assert send(listen(), sent, options=options).returncode == 0
    [(data, caller)] = stored
    received = inspect_capture(data, "a")
    assert (caller, received.id) == ("CR2", inspect_capture(sent, "b").id)
    assert received.read(512).content.pixels.shape == pixels.shape


def test_all_that_a_camera_sends_succeeds(listen, send, stored, pixels):
    classes = (uid.VLPhotographicImageStorage, uid.SecondaryCaptureImageStorage)
    files = [raw_data(), report(), *(dicom(pixels, sop_class=each) for each in classes)]
    assert send(listen(), *files, options=["-R"]).stderr.count("Store Response (Success)") == 4
    assert [inspect_capture(data, "a").companion for data, _ in stored] == [True, True, False, False]


def test_success_waits_for_the_store(listen, send, pixels):
    entered, durable = threading.Event(), threading.Event()

    def store(*_):
        entered.set()
        durable.wait(60)

    receiver = listen(store)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, receiver, dicom(pixels))
        sending.add_done_callback(lambda _: entered.set())
        assert entered.wait(60)
        assert echo(receiver, "OTHER").returncode == 0
        assert not sending.done()
        durable.set()
        assert sending.result().returncode == 0


def test_a_full_disk_is_a_failure_that_names_no_one(listen, send, pixels, caplog):
    def store(*_):
        raise OSError(28, "No space left on device", "MARKED.dcm")

    caplog.set_level(logging.DEBUG, "edge_runtime")
    done = send(listen(store), dicom(pixels, PatientID="MARKED"))
    assert done.returncode != 0
    assert "OutOfResources" in done.stderr
    assert "could not be stored" in caplog.text
    assert "MARKED" not in caplog.text


def test_only_listed_callers_are_heard(listen, send, stored, pixels):
    receiver = listen(callers=["CR2"], addresses=["127.0.0.0/8"])
    assert echo(receiver, "CR2").returncode == 0
    assert "Calling AE Title Not Recognized" in echo(receiver, "OTHER").stderr
    assert send(receiver, dicom(pixels), caller="OTHER").returncode != 0
    assert send(listen(callers=["CR2"], addresses=["192.0.2.7"]), dicom(pixels)).returncode != 0
    assert stored == []


def test_the_size_limit_is_for_each_object(listen, send, stored, pixels, retina):
    receiver = listen(max_bytes=150_000)
    assert send(receiver, dicom(retina)).returncode != 0
    assert stored == []
    assert send(receiver, *[dicom(pixels)] * 3).returncode == 0
    assert len(stored) == 3


@pytest.mark.parametrize(
    "noise", [b"GET / HTTP/1.0\r\n\r\n", b"\x01\x00\xff\xff\xff\xff", b"\x01\x00\x00\x00\x01\x00ab"]
)
def test_a_confused_or_stalled_caller_blocks_neither_others_nor_the_stop(listen, noise):
    receiver = listen()
    with socket.create_connection(("127.0.0.1", receiver.port)) as connection:
        connection.sendall(noise)
        assert echo(receiver, "CR2").returncode == 0
        stopping = threading.Thread(target=receiver.stop)
        stopping.start()
        stopping.join(25)
        assert not stopping.is_alive()


def test_a_port_is_had_once_and_given_back(listen):
    first = listen()
    port = first.port
    with pytest.raises(OSError, match="in use"):
        listen(port=port)
    first.stop()
    assert echo(listen(port=port), "CR2").returncode == 0


def test_the_network_needs_a_list_of_callers():
    assert ReceiverSettings().host.is_loopback
    assert ReceiverSettings(host="0.0.0.0", callers=[" CR2 "]).callers == ("CR2",)
    with pytest.raises(ValidationError, match="AE titles"):
        ReceiverSettings(host="0.0.0.0")


@pytest.mark.parametrize("title", ["", "  ", "A\\B", "A" * 17, "KAMERÄ"])
def test_a_title_that_dicom_forbids(title):
    with pytest.raises(ValidationError):
        ReceiverSettings(callers=[title])
