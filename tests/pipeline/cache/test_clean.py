"""`clean` deletes only volfluid's own files, and folders may be links to other disks."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

from tests.pipeline.cache.folders import DRAWN, WINE, in_place, restoring_commands
from tests.shapes import contents


@pytest.fixture
def stale(ok, run):
    """A run with pictures in previous/001."""
    ok("render", "run", *DRAWN, "--frames", 1, *WINE)
    return run


def link(path, target):
    shutil.move(path, target)
    path.symlink_to(target)
    return target


def test_clean_works_where_no_byte_can_be_written(ok, stale):
    before = in_place(stale)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    code = f"{limit}; import volfluid.cli.main as m; m.main()"
    done = subprocess.run([sys.executable, "-c", code, "clean", "run"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert not (stale / "previous").exists()
    assert in_place(stale) == before
    ok("render", "run", *DRAWN, "--frames", 1, "--set", "material.preset=water")


def test_clean_needs_no_room_for_its_lock(ok, stale, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(filelock.FileLock, "acquire", full)
    ok("clean", "run")
    assert not (stale / "previous").exists()


@pytest.mark.parametrize("name", ["previous", "previous/001", "previous/001/frames/raymarch"])
def test_clean_follows_no_link(ok, stale, tmp_path, name):
    archive = link(stale / name, tmp_path / "archive")
    before = contents(archive)
    assert f"kept run/{name}" in ok("clean", "run")
    assert contents(archive) == before


def test_clean_does_not_enter_a_linked_source(ok, stale, tmp_path):
    other = shutil.copytree(stale, tmp_path / "other")
    (stale / "sources").mkdir()
    (stale / "sources/other").symlink_to(other)
    ok("clean", "run")
    assert ((stale / "previous").exists(), (other / "previous").exists()) == (False, True)


def test_clean_keeps_what_the_user_saved_before_or_after_the_move(ok, run):
    (run / "frames/raymarch/frame_0001.png").write_text("retouched")
    (run / "scene.toml").write_text((run / "scene.toml").read_text() + "# why")
    ok("render", "run", *DRAWN, "--frames", 1, *WINE)
    (run / "previous/001/raymarch.mp4").write_text("cut")
    (run / "previous/001/notes.txt").write_text("notes")
    for _ in range(2):
        assert "may hold your own work" in ok("clean", "run")
        left = {path.name for path in run.glob("previous/**/*.*")}
        assert left == {"frame_0001.png", "scene.toml", "raymarch.mp4", "notes.txt"}


@pytest.fixture
def disk(run, tmp_path, monkeypatch):
    """Where frames/ is linked to. As on another disk, no file can be renamed into it or out."""
    target = link(run / "frames", tmp_path / "disk")

    def within_one_disk(rename):
        def call(old, new, **more):
            if len({Path(path).resolve().is_relative_to(target) for path in (old, new)}) > 1:
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            return rename(old, new, **more)

        return call

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, within_one_disk(getattr(os, name)))
    return target


def test_frames_may_lie_on_another_disk(ok, run, disk):
    water = contents(disk)
    (back,) = restoring_commands(ok("render", "run", *DRAWN, "--frames", 1, *WINE))
    assert list(contents(disk)) == ["raymarch/frame_0000.png"]
    assert contents(run / "previous/001/frames") == water
    ok(*back)
    ok("clean", "run")
    assert ((run / "frames").is_symlink(), contents(disk)) == (True, water)


def test_linked_frames_can_be_compared_with_their_successors(ok, run, disk):
    water = contents(disk / "raymarch")
    before = "--external", "before=run/frames/raymarch"
    ok("compare", "run", *DRAWN, "--reference", "raymarch", *before, *WINE)
    assert contents(disk / "before") == water != contents(disk / "raymarch")


def test_frames_on_a_disk_that_was_away_are_still_known(ok, run, disk):
    shutil.move(disk, disk.with_name("away"))
    ok("mesh", "run")
    shutil.move(disk.with_name("away"), disk)
    assert "raymarch" not in ok("render", "run", *DRAWN)
