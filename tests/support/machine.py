"""This machine's own files under a throw-away layer, booted with systemd as PID 1 and no network."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.broker import wait_for

_BOOT = """
set -e
mkdir "$1" && mount -t tmpfs tmpfs "$1" && cd "$1" && mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root && cd root
mount -t proc proc proc && mount -t sysfs -o ro sysfs sys && mount -t cgroup2 cgroup2 sys/fs/cgroup
mount --bind -o ro proc/sys proc/sys  # the kernel's settings are shared, and stay as they are
mount -t tmpfs -o mode=755 tmpfs dev && mount -t tmpfs -o mode=755 tmpfs run
for device in null zero random urandom; do touch dev/$device && mount --bind /dev/$device dev/$device; done
mkdir dev/shm && ln -s /proc/self/fd dev/fd
mkdir -p mnt/given && mount --bind -o ro "$2" mnt/given
ip link set lo up
# Nothing of this machine's own is to start: only the journal.
rm -rf etc/systemd/system/* etc/fstab
printf '[Unit]\\nWants=systemd-journald.service\\n' >etc/systemd/system/sysinit.target
cp etc/systemd/system/sysinit.target etc/systemd/system/basic.target
rm -rf lib/systemd/system/*.target.wants lib/systemd/system-generators
mkdir old && pivot_root . old && umount -l old
exec env -i container=test /lib/systemd/systemd --unit=basic.target
"""


class Machine:
    """`given` is a folder that it can read as /mnt/given."""

    def __init__(self, folder, given):
        hierarchies = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line]
        if os.geteuid() or not (Path("/lib/systemd/systemd").exists() and shutil.which("ip") and hierarchies):
            pytest.skip("needs root, cgroup 2, systemd and iproute2, to boot in namespaces")
        own = next(line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
        self._group = Path(f"{hierarchies[0]}{own}", f"fundus-test-{os.getpid()}")
        self._folder, self._given = folder, given

    def __enter__(self):
        self._group.mkdir()
        enter = f'echo $$ >{self._group}/cgroup.procs && exec unshare -Cmnpiuf --kill-child sh -c "$@"'
        self._process = subprocess.Popen(["sh", "-c", enter, "-", _BOOT, "-", self._folder, self._given])
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")
        try:
            self._init = wait_for(lambda: children.read_text().strip())
            self.root = Path(f"/proc/{self._init}/root")
            wait_for(self._is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: "populated 0" in (self._group / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._group, topdown=False):
            Path(folder).rmdir()

    def run(self, command, check=True):
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        done = subprocess.run(
            ["nsenter", "-t", self._init, "-m", "-n", "-p", "-u", "sh", "-c", command],
            env=environment,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def _is_up(self):
        assert self._process.poll() is None, "systemd did not boot"
        return (self.root / "mnt/given/deploy").exists() and self.run("systemctl is-system-running", False) in (
            "running",
            "degraded",
        )
