import json
import shutil
import subprocess
import sys

import pytest

from edge_runtime.settings.load import load_settings
from tests.support.broker import wait_for
from tests.support.daemon import ROOT, photograph
from tests.support.machine import Machine
from tests.support.pushing import Publisher

DEPLOY = ROOT / "deploy"


def test_the_unit_is_confined():
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze: apt install systemd")
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", DEPLOY / "fundus-edge.service"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_example_settings_hold_with_every_comment_switched_on(tmp_path):
    lines = (DEPLOY / "settings.toml").read_text().splitlines()[2:]
    (tmp_path / "all.toml").write_text("\n".join(line.removeprefix("# ") for line in lines))
    settings = load_settings(tmp_path / "all.toml")
    assert all((settings.mqtt, settings.https, settings.fhir, settings.pacs, settings.retention.result_days))


@pytest.mark.timeout(600)
def test_it_installs_offline_runs_under_systemd_upgrades_and_uninstalls(tmp_path):
    machine = Machine(tmp_path / "layer", given := tmp_path / "given")
    if subprocess.run(["/usr/bin/python3", "-c", "import ensurepip"], capture_output=True).returncode:
        pytest.skip("needs the system's own Python with venv: apt install python3-venv")
    shutil.copytree(DEPLOY, given / "deploy")
    pip = [sys.executable, "-m", "pip", "--python", "/usr/bin/python3"]
    if subprocess.run([*pip, "wheel", "-q", "--retries=0", ROOT, "--wheel-dir", given / "wheels"]).returncode:
        pytest.skip("needs the package index, for the wheels of the dependencies")
    Publisher(given).bundle(2)
    with machine:
        run, install = machine.run, "/mnt/given/deploy/install.sh --wheels /mnt/given/wheels"

        def shown(name):
            return run(f"systemctl show fundus-edge --value -p {name}")

        def shoot(number):
            (machine.root / f"srv/fundus-edge/camera/{number}.jpg").write_bytes(photograph(number))
            return json.loads(wait_for(lambda: run("fundus-edge results --json").splitlines()[number:])[0])

        run(install)
        run("cd /mnt/given/deploy && systemd-analyze verify --recursive-errors=yes fundus-edge.service mnt-camera.*")
        assert (shown("ActiveState"), run(f"stat -c %U /proc/{shown('MainPID')}")) == ("active", "fundus-edge")
        assert shoot(0)["engine"] == "openvino"

        run("install -m 600 /dev/null /srv/fundus-edge/camera/closed.txt")
        assert "closed to this user" in run("fundus-edge doctor --config /etc/fundus-edge/settings.toml", False)

        pid = shown("MainPID")
        run("cp /mnt/given/keys/signer.pub /etc/fundus-edge/keys/")
        run("sed -i 's/^# site = /site = /' /etc/fundus-edge/settings.toml && systemctl reload fundus-edge")
        wait_for(lambda: "north-clinic" in run("fundus-edge status", False) and shown("ActiveState") == "active")
        assert shown("MainPID") == pid
        assert "probation" in run("fundus-edge bundle install /mnt/given/clinic-2.bundle")
        assert run("find /var/lib/fundus-edge ! -user fundus-edge -o -perm /077") == ""

        # A second start, with a short watchdog, which a frozen daemon no longer feeds.
        drop_in = "/etc/systemd/system/fundus-edge.service.d"
        run(f"mkdir {drop_in} && printf '[Service]\\nWatchdogSec=8\\nRestartSec=0' >{drop_in}/test.conf")
        run(install)
        assert len(run("ls -d /opt/fundus-edge/release-*").split()) == 1
        run(f"kill -STOP {shown('MainPID')}")
        wait_for(lambda: shown("NRestarts") == "1" and shown("ActiveState") == "active")
        assert "Watchdog timeout" in run("journalctl -u fundus-edge")
        assert shoot(1)["bundle"] == "clinic-2"

        run("systemctl stop fundus-edge")
        assert shown("Result") == "success" and "status=0" in shown("ExecStopPost")
        run(f"{install} --uninstall && {install} --uninstall")
        assert not (machine.root / "opt/fundus-edge").exists()
        assert (machine.root / "var/lib/fundus-edge/ledger.sqlite").exists()
        assert "north-clinic" in (machine.root / "etc/fundus-edge/settings.toml").read_text()
