"""One daemon, which has to refuse each of these and go on screening with what it had."""

import json

import pytest

from edge_runtime.settings.model import Settings
from edge_runtime.updates.store import Store
from tests.support.broker import certificate, wait_for
from tests.support.daemon import in_this_process, photograph
from tests.support.pushing import Publisher, announcement, members_of, repacked
from tests.support.web import Server


@pytest.fixture(scope="module")
def publisher(tmp_path_factory):
    return Publisher(tmp_path_factory.mktemp("refusals"))


@pytest.fixture(scope="module")
def tls(publisher):
    return certificate(publisher.folder, "localhost")


@pytest.fixture(scope="module")
def daemon(publisher, tls):
    folder = publisher.folder
    (folder / "camera").mkdir()
    updates = {"trusted_keys": publisher.keys, "ca_file": tls[0], "max_megabytes": 20}
    cameras = {"room": {"folder": folder / "camera"}}
    with in_this_process(
        Settings(state=folder / "state", cameras=cameras, updates=updates, page={"port": 0})
    ) as daemon:
        assert offer(daemon, publisher.bundle(5)).stage == "probation"
        yield daemon
        (folder / "camera" / "after.jpg").write_bytes(photograph(1))
        assert json.loads(wait_for(lambda: list(daemon.ledger.captures.lines()))[0])["bundle"] == "clinic-5"


def offer(daemon, path):
    with path.open("rb") as file:
        request = Store(daemon.ledger.state).request(file)
    daemon.updater.wake.set()
    wait_for(lambda: not request.exists())
    return daemon.bundle.activation.last


def refusal(daemon, progress):
    assert progress.stage == "refused"
    assert daemon.desk.worker.loaded.bundle == daemon.bundle.activation.current.bundle == "clinic-5"
    wait_for(
        lambda: len([*daemon.ledger.state.bundles.glob("*.bundle"), *daemon.ledger.state.bundles.glob("*.part")]) == 1
    )
    return progress.detail


def announce(daemon, content):
    daemon.updater.offers.hear(json.dumps(content).encode())
    return wait_for(lambda: (last := daemon.bundle.activation.last).request == content["id"] and last)


def test_unsigned(daemon, publisher):
    assert refusal(daemon, offer(daemon, publisher.bundle(6, signed=False))) == "It is not signed."
    wait_for(lambda: any("It is not signed" in each for each in daemon.status["warnings"]))


def test_wrong_key(daemon, tmp_path):
    assert refusal(daemon, offer(daemon, Publisher(tmp_path).bundle(6))) == "No trusted key has signed it."


@pytest.mark.parametrize(("member", "words"), [("manifest.json", "altered"), ("models/disc.onnx", "SHA-256")])
def test_altered_file(daemon, publisher, member, words):
    members = members_of(path := publisher.bundle(6))
    assert words in refusal(daemon, offer(daemon, repacked(path, members | {member: members[member] + b" "})))


def test_files_mixed_from_two_bundles(daemon, publisher, reference):
    other = members_of(publisher.bundle(7, graphs={"retina": reference.graphs["macula"]}))
    members = members_of(path := publisher.bundle(6))
    for member, words in {"models/retina.onnx": "SHA-256", "signatures.json": "altered"}.items():
        assert words in refusal(daemon, offer(daemon, repacked(path, members | {member: other[member]})))


@pytest.mark.parametrize("version", [4, 5])
def test_an_older_version_replayed(daemon, publisher, version):
    assert "has had version 5" in refusal(daemon, offer(daemon, publisher.bundle(version, description="another")))


def test_endless_download(daemon, publisher, tls):
    with Server(lambda _: (200, iter(lambda: bytes(2**16), None)), tls) as server:
        content = announcement(publisher.bundle(6), server.url, "endless")
        assert "larger than was announced" in refusal(daemon, announce(daemon, content))
        assert "max_megabytes" in refusal(daemon, announce(daemon, content | {"id": "huge", "size": 2**40}))
        assert len(server.requests) == 1


def test_a_download_of_something_else(daemon, publisher, tls):
    path = publisher.bundle(6)
    with Server(lambda _: (200, bytes(path.stat().st_size)), tls) as server:
        assert "SHA-256" in refusal(daemon, announce(daemon, announcement(path, server.url, "other")))


@pytest.mark.parametrize("name", ["../escaped", "models/../../escaped", "{folder}/escaped"])
def test_archive_paths_that_escape(daemon, publisher, name):
    members = members_of(path := publisher.bundle(6)) | {name.format(folder=publisher.folder): b"x"}
    assert "missing or extra" in refusal(daemon, offer(daemon, repacked(path, members)))
    assert not list(publisher.folder.rglob("escaped"))


def test_a_format_too_new(daemon, publisher):
    members = members_of(path := publisher.bundle(6))
    manifest = json.dumps(json.loads(members["manifest.json"]) | {"format": 2}).encode()
    members |= {"manifest.json": manifest, "signatures.json": json.dumps(publisher.signatures(manifest))}
    assert "update fundus-edge" in refusal(daemon, offer(daemon, repacked(path, members)))


def test_wrong_known_answers(daemon, publisher, reference):
    model = reference.manifest.models["anatomy"]
    wrong = [each.model_copy(update={"colour": (250, 5, 250)}) for each in model.known_answers]
    for answers, words in ((tuple(wrong), "missed a known answer"), ((), "no known answers")):
        models = reference.manifest.models | {"anatomy": model.model_copy(update={"known_answers": answers})}
        assert words in refusal(daemon, offer(daemon, publisher.bundle(6, models=models)))


def test_no_trusted_key(daemon, publisher, tls):
    key = publisher.keys / "signer.pub"
    away = key.rename(key.with_suffix(".withdrawn"))
    try:
        assert "No key is trusted" in refusal(daemon, offer(daemon, publisher.bundle(6)))
        with Server(lambda _: (404, b""), tls) as server:
            assert "No key" in refusal(
                daemon, announce(daemon, announcement(publisher.bundle(6), server.url, "keyless"))
            )
        assert server.requests == []
    finally:
        away.rename(key)


@pytest.mark.parametrize(
    "payload", [b"\xff{", b"[" * 9000, b'{"id": "a", "action": "install", "url": "http://localhost"}']
)
def test_what_is_no_announcement(daemon, payload):
    daemon.updater.offers.hear(payload)
    assert "ignored" in daemon.updater.offers.problem
