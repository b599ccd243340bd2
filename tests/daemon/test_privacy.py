from tests.support.broker import Broker
from tests.support.daemon import RunningDaemon, photograph, topcon_name
from tests.support.faults import compiled_shim


def test_with_no_sink_set_nothing_connects_anywhere_and_all_that_is_stored_is_private(tmp_path, monkeypatch):
    notes = tmp_path / "connections"
    monkeypatch.setenv("LD_PRELOAD", str(compiled_shim(tmp_path)))
    monkeypatch.setenv("CONNECTIONS", str(notes))
    for name in ("CI", "OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY"):  # the daemon has to set them itself
        monkeypatch.delenv(name, raising=False)
    for number, engine in enumerate(("openvino", "onnxruntime")):
        with RunningDaemon(tmp_path, f'engine = "{engine}"\ncameras.room.folder = "camera"') as daemon:
            assert daemon.capture(topcon_name(number + 1), photograph(number))["engine"] == engine
    assert not notes.exists()
    stored = [each for each in daemon.state.root.rglob("*") if not each.is_symlink()]
    assert len(stored) > 5 and [each for each in stored if each.stat().st_mode & 0o077] == []

    with RunningDaemon(tmp_path, broker=Broker(tmp_path)) as daemon:
        daemon.until(lambda _: notes.exists())  # so a connection would have been seen
