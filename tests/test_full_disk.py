"""A coordinator whose own disk has no byte left."""

import contextlib
import os
import shutil
import signal
import sqlite3

import pytest
from cache_project import cache
from hosts import fill_disk, tmpfs
from ready_project import LIKE, failure, finish, project, read_until, state_of
from test_upgrade import rewind

from harness import TIMEOUT

MIB = 1 << 20


class Disk:
    def __init__(self, farm, path, launcher):
        self.farm, self.path, self.launcher = farm, path, launcher

    def start(self):
        port = getattr(self.farm, "port", None)
        self.coordinator = self.farm.start_coordinator(launcher=self.launcher, port=port)

    def stop(self):
        self.coordinator.terminate()
        assert self.coordinator.wait(TIMEOUT) == 0

    def free(self):
        return shutil.disk_usage(self.path).free

    def add_logs(self, logs, in_wal):
        """Gives builds so many MiB of short lines. Those of `in_wal` are as after a crash."""
        copy = shutil.copy(self.path / "state.db", self.farm.root)
        with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as state:
            state.execute("PRAGMA wal_autocheckpoint = 0")
            for build, size in logs.items():
                state.execute(
                    "INSERT INTO events WITH n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n"
                    " LIMIT ?2) SELECT ?1, i, 1, 'output',"
                    " json_object('text', printf('%.900c', 'x')), NULL FROM n",
                    [build, size << 10],
                )
                if build != in_wal:
                    state.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            for name in ["state.db", "state.db-wal"]:
                shutil.copy(self.farm.root / name, self.path)


@pytest.fixture
def disk(farm):
    with tmpfs(farm, farm.home / "coordinator", "100m") as (path, launcher):
        disk = Disk(farm, path, launcher)
        disk.start()
        yield disk
        farm.stop()


def submit(farm, name, noise=0):
    folder = project(farm, name=name)
    (folder / "noise").write_bytes(os.urandom(noise))
    return farm.ctl("submit", "--detach", "--no-check", *LIKE, folder).stdout.strip()


def test_it_starts_is_cleaned_and_goes_on(farm, disk):
    for name in ["old", "flood", "waiting"]:
        submit(farm, name)
    disk.stop()
    disk.add_logs({1: 20, 2: 30}, in_wal=2)
    fill_disk(disk.path, 0)
    assert disk.free() == 0 and (disk.path / "state.db-wal").stat().st_size > 30 * MIB

    disk.start()
    assert "home is full" in farm.ctl("status").stdout
    assert "free some space" in failure(farm, 3, "run", "--require-farm", "true")
    for build in [1, 2]:
        farm.ctl("cancel", build)
    assert cache(farm, "gc", "--to", "5M")["bytes"] < 2 * MIB
    assert disk.free() > 45 * MIB
    assert "part of this log was collected" in farm.ctl("logs", 2).stdout

    farm.start_worker()
    farm.ctl("watch", 3)
    assert [state_of(farm, build) for build in [1, 2]] == ["cancelled"] * 2
    assert farm.info()["full_disk"] is None
    assert (disk.path / "reserve").stat().st_size == 8 * MIB


def test_a_home_of_format_7_has_no_reserve_and_makes_room_from_blobs(farm, disk):
    farm.ctl("cancel", submit(farm, "large", noise=30 * MIB))
    waiting = submit(farm, "waiting")
    disk.stop()
    state = shutil.copy(disk.path / "state.db", farm.root / "state.db")
    rewind(state, 7, "'epoch', 'blob_bytes', 'identity'")
    shutil.copy(state, disk.path)
    for name in ["reserve", "state.mirror", "lock"]:
        (disk.path / name).unlink()
    fill_disk(disk.path, 0)

    disk.start()
    assert state_of(farm, waiting) == "queued"
    cache(farm, "gc", "--to", "1M")
    farm.start_worker()
    farm.ctl("watch", waiting)


def test_output_that_fills_the_disk_ends_only_its_build(farm, disk):
    farm.start_worker()
    fill_disk(disk.path, 22 * MIB)
    flood = project(farm, "head -c 6000000 /dev/urandom | base64; sleep 654", "flood")
    error = farm.submit(flood, *LIKE, check=False)["error"]
    assert "is full" in error["message"] and "cache gc" in error["hint"]
    assert disk.coordinator.poll() is None
    cache(farm, "gc", "--to", "1M")
    assert farm.submit(project(farm), *LIKE, "--no-check")["state"] == "succeeded"


def test_what_cannot_be_written_waits_for_room(farm, disk):
    submit(farm, "waiting")
    watcher = farm.spawn("farmctl", "watch", "-v", 1)
    read_until(watcher, "waiting")
    disk.coordinator.send_signal(signal.SIGSTOP)  # or it might take the room back
    os.truncate(disk.path / "reserve", 0)
    fill_disk(disk.path, 0)
    disk.coordinator.send_signal(signal.SIGCONT)
    assert "disk is full" in failure(farm, 3, "cancel", 1)
    assert state_of(farm, 1) == "queued"

    (disk.path / "filler").unlink()
    assert "cancelled" in finish(watcher, 130)[1]
    assert disk.coordinator.poll() is None
