"""A folder source with no notifier and no threads, which is how a share behaves, and the real reader behind it."""

import errno
import os
import time

import cv2
import pytest

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import read_capture
from edge_runtime.settings.model import Timing
from edge_runtime.sources import folder as folders
from edge_runtime.sources import scanner
from edge_runtime.sources.folder import FolderSource
from tests.support.broker import wait_for
from tests.support.stored import new_ledger

JPEG = b"\xff\xd8"


class Share:
    def __init__(self, tmp_path):
        self.folder, self.ledger = tmp_path / "share", new_ledger(tmp_path / "state")
        self.folder.mkdir()
        self.handled, self.is_whole = [], lambda arrival: True

    def start(self, patience=3600, **options):
        timing = Timing(unfinished_seconds=patience)
        self.source = FolderSource(
            self.folder, self.ledger.files("room"), timing, self._handle, started=time.time(), **options
        )
        self.scan()

    def _handle(self, arrival):
        if not (arrival.final or self.is_whole(arrival)):
            return False
        self.handled.append(arrival)
        arrival.remember("capture")
        return True

    def save(self, name, data=None):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(JPEG + os.fsencode(name) if data is None else data)

    def scan(self):
        self.source.scanner.step()

    def look(self):
        """Scans, deals with all that is due, and returns the names handled so far."""
        self.scan()
        while self.source.feed() == 0:
            pass
        return [each.name for each in self.handled]


@pytest.fixture
def share(tmp_path):
    return Share(tmp_path)


def test_scanning_finds_captures_in_new_subfolders_and_nothing_else(share):
    share.start()
    for name in ("Thumbs.db", "report.pdf", "a.jpg.tmp", ".hidden/b.jpg", "@eaDir/c.jpg", "4711/day 1/d.JPG"):
        share.save(name)
    os.mkfifo(share.folder / "pipe.jpg")
    assert wait_for(share.look) == ["4711/day 1/d.JPG"]
    assert share.source.waiting.depth == 0


def test_a_large_folder_shows_new_files_between_full_listings(share, monkeypatch):
    monkeypatch.setattr(scanner, "IDLE_SHARE", 1e-12)
    share.save("old/a.jpg")
    share.start()
    share.look(), share.look()
    share.save("old/b.jpg"), share.save("new/c.jpg")
    assert sorted(share.look()) == ["new/c.jpg", "old/a.jpg", "old/b.jpg"]


def test_backlog_is_what_was_there_at_the_very_first_start_and_waits_for_fresh_files(share):
    share.save("a.jpg"), share.save("b.jpg")
    share.start()
    share.source.feed()
    share.save("while-stopped.jpg")
    share.start()
    assert share.look() == ["a.jpg", "while-stopped.jpg", "b.jpg"]
    assert [each.backlog for each in share.handled] == [True, False, True]


def test_a_fresh_capture_overtakes_an_archive_that_is_copied_in(share):
    share.start()
    for name in [*(f"{number}.jpg" for number in range(30)), "fresh.jpg"]:
        share.save(name)
        share.source.notice(name, closed=True)
    assert share.look()[0] == "fresh.jpg"


def test_a_reused_name_is_a_new_capture_and_a_touched_file_is_not(share):
    share.start()
    share.save("a.jpg")
    share.look()
    os.utime(share.folder / "a.jpg", (5, 5))
    wait_for(lambda: share.look() and share.ledger.files("room").get("a.jpg").stamp.modified == 5 * 10**9)
    assert len(share.handled) == 1
    share.save("a.jpg", JPEG + b"other")
    wait_for(lambda: len(share.look()) == 2)


def test_a_name_that_is_not_text_is_remembered(share):
    name = os.fsdecode(b"M\xfcller.jpg")
    share.save(name)
    share.start()
    assert share.look() == [name]
    share.start()
    assert share.source.waiting.depth == 0


def unfinished(data, how):
    half = len(data) // 2
    return {
        "full length first": bytes(len(data)),
        "cut short": data[:half],
        "zeroed tail": data[:half] + bytes(len(data) - half),
        "zeroed hole": data[:half] + bytes(16384) + data[half + 16384 :],
    }[how]


def decodes(arrival):
    return not isinstance(read_capture(arrival.data, arrival.name, 128).content, Rejected)


@pytest.mark.parametrize("how", ["full length first", "cut short", "zeroed tail", "zeroed hole"])
def test_a_windows_copy_is_waited_for_though_size_and_time_stay_the_same(share, retina_jpeg, how):
    share.is_whole = decodes
    share.start()
    share.save("a.jpg", unfinished(retina_jpeg, how))
    os.utime(share.folder / "a.jpg", (5, 5))
    assert share.look() == []
    share.save("a.jpg", retina_jpeg)
    os.utime(share.folder / "a.jpg", (5, 5))
    wait_for(share.look)
    assert [each.data for each in share.handled] == [retina_jpeg]


def test_a_file_that_stays_broken_is_handed_over_in_the_end(share, retina_jpeg):
    share.is_whole = decodes
    share.start(patience=0.3)
    share.save("a.jpg", unfinished(retina_jpeg, "cut short"))
    assert wait_for(share.look) == ["a.jpg"]
    assert share.handled[0].final


def test_a_format_without_checks_of_its_own_must_first_stay_unchanged(share, retina):
    share.start()
    share.save("a.tif", cv2.imencode(".tif", retina[:64, :64])[1].tobytes())
    assert share.look() == []
    assert wait_for(share.look) == ["a.tif"]


def test_a_share_that_goes_away_is_a_fault_until_it_returns(share):
    share.save("a.jpg")
    share.start()
    share.look()
    away = share.folder.rename(share.folder.with_name("away"))
    share.scan()
    assert "cannot be read" in share.source.problem
    share.folder.mkdir()  # it looks empty for a while
    share.look()
    share.folder.rmdir()
    (away / "b.jpg").write_bytes(JPEG)
    away.rename(share.folder)
    assert (share.look(), share.source.problem) == (["a.jpg", "b.jpg"], None)


def test_a_lost_share_is_told_from_an_empty_one_also_after_a_restart(share, monkeypatch):
    mounts = {"/", str(share.folder.resolve())}
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mounts)
    share.start()
    assert share.source.problem is None
    mounts.remove(str(share.folder.resolve()))
    share.start()
    assert share.source.problem == scanner.UNMOUNTED


def test_old_files_on_a_share_that_is_mounted_after_the_first_start_are_backlog(share, monkeypatch):
    mounts = {"/"}
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mounts)
    remote = share.folder.with_name("remote")
    remote.mkdir(), (remote / "old.jpg").write_bytes(JPEG)
    share.start()
    mounts.add(str(share.folder.resolve()))
    remote.replace(share.folder)
    share.look()
    assert [each.backlog for each in share.handled] == [True]


def test_a_locked_file_waits_and_shows_as_a_problem(share, monkeypatch):
    def locked(_path):
        raise OSError(errno.EBUSY, "Device or resource busy")

    share.start(patience=0.01)
    share.save("a.jpg")
    with monkeypatch.context() as patch:
        patch.setattr(folders, "_read", locked)
        wait_for(lambda: share.look() or share.source.problem)
        assert share.source.problem == "1 file(s) cannot be read: Device or resource busy. They wait."
    assert (wait_for(share.look), share.source.problem) == (["a.jpg"], None)


def test_a_file_keeps_its_place_if_storing_fails(share, monkeypatch):
    monkeypatch.setattr(folders, "AFTER_AN_ERROR", 0)
    share.start()
    share.save("a.jpg")
    share.is_whole = lambda arrival: 1 / 0
    with pytest.raises(ZeroDivisionError):
        share.look()
    share.is_whole = lambda arrival: True
    assert share.look() == ["a.jpg"]
