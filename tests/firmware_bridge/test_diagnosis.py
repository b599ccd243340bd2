import grp
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from firmware_bridge import Tower
from firmware_bridge.diagnosis import diagnose_port
from tests.support.lights import FakeTower

ADAPTER = {"sys/bus/usb/devices/1-2/idVendor": "1a86\n"}
BOUND = {**ADAPTER, "sys/bus/usb/devices/1-2/1-2:1.0/ttyUSB0/dev": "188:0\n"}
BRLTTY = {"proc/412/comm": "brltty\n"}


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({}, "Plug the device in"),
        (BRLTTY, "Plug the device in"),
        ({**ADAPTER, **BRLTTY}, "apt remove brltty"),
        ({**ADAPTER, "usr/lib/udev/rules.d/85-brltty.rules": ""}, "apt remove brltty"),
        (ADAPTER, "modprobe ch341"),
        ({**BOUND, **BRLTTY, "dev/serial/by-id/usb-1a86-port0": ""}, "usb-1a86-port0"),
        ({"dev/light": ""}, "not a serial port"),
    ],
)
def test_the_cause_of_a_missing_port_is_named(tmp_path, files, advice):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert advice in diagnose_port(tmp_path / "dev/light", root=tmp_path)


def test_a_port_that_is_closed_to_us_names_the_cure(tmp_path, monkeypatch):
    with FakeTower(tmp_path / "tower") as tower, monkeypatch.context() as patch:
        light, mode = Tower(tower.link), tower.link.stat().st_mode
        assert light.diagnose() is None
        # Root may open anything, and nobody else may give a device away, so the refusal is acted.
        foreign = next(each for each in grp.getgrall() if each.gr_gid not in (0, os.getegid(), *os.getgroups()))
        patch.setattr(os, "access", lambda *_: False)
        patch.setattr(Path, "stat", lambda *_, **__: SimpleNamespace(st_mode=mode, st_gid=foreign.gr_gid))
        assert f"usermod -aG {foreign.gr_name} " in light.diagnose()
        patch.setattr(Path, "stat", lambda *_, **__: SimpleNamespace(st_mode=mode, st_gid=0))
        assert "udev rule" in light.diagnose()
