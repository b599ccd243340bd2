import signal
import socket

from tests.support.daemon import RunningDaemon, photograph


def test_sighup_takes_new_settings_and_keeps_the_old_ones_if_they_cannot_be_used(tmp_path):
    def reload(text):
        daemon.settings.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)

    def is_kept(status):
        return status["state"] == "ready" and any("old ones hold" in each for each in status["warnings"])

    with (
        RunningDaemon(tmp_path, 'cameras.room.folder = "camera"\n') as daemon,
        socket.create_server(("127.0.0.1", 0)) as taken,
    ):
        good = daemon.settings.read_text() + "cameras.room.thresholds.macula = 0.777\n"
        reload(good + "nonsense = 1")
        daemon.until(is_kept)
        reload(good)
        daemon.until(lambda status: status["state"] == "ready" and not is_kept(status))
        reload(
            good.replace("777", "888") + f'cameras.room.dicom_callers = ["A"]\ndicom.port = {taken.getsockname()[1]}'
        )
        daemon.until(is_kept)
        assert daemon.capture("1.jpg", photograph(1))["findings"]["macula"]["threshold"] == 0.777
        assert daemon.stop() == 0
