from dataclasses import replace

import simplejpeg

from edge_runtime.bundles.archive import write_bundle
from edge_runtime.colour import colour_reference
from tests.support.daemon import RunningDaemon, topcon_name
from tests.support.eyes import eye, through


def test_a_camera_fits_its_own_profile_keeps_it_over_a_restart_and_can_be_given_one(tmp_path, reference):
    table = colour_reference(eye(100 + number, size=640, turn=6) for number in range(12))
    models = {
        name: model.model_copy(update={"view": model.view.model_copy(update={"calibrated": True})})
        for name, model in reference.manifest.models.items()
    }
    manifest = reference.manifest.model_copy(update={"colour_reference": table, "models": models})
    write_bundle(replace(reference, manifest=manifest), tmp_path / "own.bundle")

    def shoot(daemon, number):
        pixels = through(eye(number, size=640, turn=6), gamma=(1.1, 0.85, 0.8), gain=(0.85, 1.0, 1.0))
        return daemon.capture(topcon_name(number), simplejpeg.encode_jpeg(pixels, 95))["calibration"]

    settings = 'bundle = "own.bundle"\n[cameras.room]\nfolder = "camera"\n'
    with RunningDaemon(tmp_path, settings) as daemon:
        used = [shoot(daemon, number) for number in range(1, 36)]
        assert used[:30] == [None] * 30 and used[-1]
        daemon.until(lambda status: status["cameras"]["room"]["calibration"] == used[-1])
    with daemon:
        assert shoot(daemon, 40) == used[-1]
    with RunningDaemon(tmp_path, f'{settings}calibration = "off"') as daemon:
        assert shoot(daemon, 41) is None
    given = settings.replace("room", "other") + 'calibration = "state/calibration/room/profile.json"'
    (tmp_path / "camera").rename(tmp_path / "cleared")
    with RunningDaemon(tmp_path, given) as daemon:
        assert shoot(daemon, 42) == used[-1]
