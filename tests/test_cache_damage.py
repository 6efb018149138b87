"""Damage to each thing that is stored, and a full disk."""

import hashlib
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from cache_project import (
    cache,
    compile_all,
    disk_usage,
    last_steps,
    query,
    reasons,
    stop_daemons,
    write_source,
)
from hosts import fill_disk, tmpfs
from ready_project import LIKE, failure, project

from harness import slow, slow_case, wait_until


def flip(path):
    """One bit, and neither size nor mtime."""
    stat, data = path.stat(), bytearray(path.read_bytes())
    if data:
        data[len(data) // 2] ^= 1
        path.chmod(0o755)
        path.write_bytes(data)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def damage_files(pattern):
    def damage(home):
        paths = list(home.glob(pattern))
        assert paths
        for path in paths:
            flip(path)

    return damage


def damage_rows(database, statement):
    return lambda home: query(home / "coordinator" / database, statement)


def overwrite(name, start):
    def damage(home):
        data = (home / name).read_bytes()
        assert len(data) > start
        (home / name).write_bytes(data[:start].ljust(len(data), b"\xa5"))

    return damage


def swap_results(home):
    """Each compile and step names the other's object, which is stored and intact."""
    for table, columns in [("records", "value, blobs"), ("results", "result")]:
        other = f"SELECT {columns} FROM old WHERE old.id_ != {table}.rowid"
        query(
            home / "coordinator/state.db",
            f"WITH old AS MATERIALIZED (SELECT rowid AS id_, {columns} FROM {table})"
            f" UPDATE {table} SET ({columns}) = ({other})",
        )


# What is done to the home, and which of the two files must then be compiled again.
DAMAGE = {
    "blobs": (damage_files("coordinator/store/blobs/*/*"), ["big"]),
    "small blobs": (
        damage_rows("store/small.db", "UPDATE blobs SET bytes = zeroblob(length(bytes))"),
        ["big", "small"],
    ),
    "entries": (swap_results, ["big", "small"]),
    "farmctl's copies": (damage_files("client/store/blobs/*/*"), []),
    "the worker's copies": (damage_files("worker/store/blobs/*/*"), []),
    "memo": (overwrite("client/memo", 0), []),
    "state.db": (overwrite("coordinator/state.db", 0), ["big", "small"]),
    "small.db": (overwrite("coordinator/store/small.db", 0), ["big", "small"]),
}


def fill_and_stop(farm):
    write_source(farm.work, "big", 2_000_000)
    write_source(farm.work, "small")
    compile_all(farm, "big", "small")
    stop_daemons(farm)


QUICK_DAMAGE = {"blobs", "entries", "the worker's copies", "state.db"}


@pytest.mark.parametrize("what", [w if w in QUICK_DAMAGE else slow_case(w) for w in DAMAGE])
def test_damage_is_never_served_and_is_mended(farm, what):
    damage, lost = DAMAGE[what]
    fill_and_stop(farm)
    damage(farm.home)
    if what in ["blobs", "small blobs"]:  # the worker must ask for its inputs
        shutil.rmtree(farm.home / "worker")
    write_source(farm.work, "new")
    assert compile_all(farm, "big", "small", "new") == [*lost, "new"]
    assert compile_all(farm, "big", "small", "new") == []


@slow
def test_copies_that_rot_under_a_running_worker_are_fetched_again(farm):
    for name in ["old", "new"]:
        write_source(farm.work, name)
    compile_all(farm, "old")
    DAMAGE["the worker's copies"][0](farm.home)
    time.sleep(10)  # for which a check holds
    assert compile_all(farm, "new") == ["new"]
    assert last_steps(farm)["ran"] == {"g++": 1}
    compiler = max(farm.home.glob("worker/store/blobs/*/*.x"), key=lambda path: path.stat().st_size)
    assert hashlib.sha256(compiler.read_bytes()).hexdigest() == compiler.stem


def test_a_memo_with_wrong_digests_is_not_believed(farm):
    fill_and_stop(farm)
    memo = farm.home / "client/memo"
    data = bytearray(memo.read_bytes())
    used = [at for at in range(0, len(data), 512) if any(data[at : at + 40])]
    assert used
    for at in used:  # within the digest of each bucket's first record
        data[at + 50] ^= 1
    memo.write_bytes(data)
    assert compile_all(farm, "big", "small") == []


def test_verify_finds_and_removes_damage(farm):
    fill_and_stop(farm)
    assert "0 damaged blobs and 0 entries" in farm.ctl("cache", "verify").stdout
    size = (farm.work / "big.o").stat().st_size
    for path in farm.home.glob("*/store/blobs/*/*"):
        if path.stat().st_size == size:
            flip(path)
    report = cache(farm, "verify", check=False)
    assert (report["damaged_blobs"], report["damaged_entries"]) == (1, 2)
    assert report["copies"]["damaged_blobs"] == 2
    farm.ctl("cache", "verify")
    assert compile_all(farm, "big", "small") == ["big"]
    assert reasons(farm, "big.c") == [{"kind": "damaged"}]

    stop_daemons(farm)
    swap_results(farm.home)
    done = farm.ctl("cache", "verify", check=False)
    assert (done.returncode, "and 4 entries removed" in done.stdout) == (1, True)


@pytest.mark.parametrize("name", ["state.db", slow_case("store/small.db")])
def test_a_database_that_proves_damaged_later_is_salvaged(farm, name):
    fill_and_stop(farm)
    path = farm.home / "coordinator" / name
    table = "results" if name == "state.db" else "blobs"
    ((page, size),) = query(
        path,
        f"SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name='{table}'",
    )
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)
    assert "saves what it can from that file" in failure(farm, 3, "cache", "verify")
    wait_until(Path(f"{path}.damaged").exists, "the file to be set aside")
    # The compiles' own records are in another table than their steps' results.
    assert compile_all(farm, "big", "small") == []


def test_a_damaged_source_is_sent_again(farm):
    folder = project(farm, "cc -c a.c")
    farm.submit(folder, *LIKE)
    stop_daemons(farm)
    DAMAGE["small blobs"][0](farm.home)
    shutil.rmtree(farm.home / "worker")
    assert farm.submit(folder, *LIKE)["compiles"]["ran"] == 1


@pytest.fixture
def small_disk(farm):
    """Puts FARM_HOME on a tmpfs that only this farm's programs see. Gives a path to it."""
    with tmpfs(farm, farm.root / "disk") as (seen, farm.launcher):
        farm.env["FARM_HOME"], farm.home = str(farm.root / "disk/home"), seen / "home"
        yield seen
        farm.stop()


@pytest.mark.parametrize("spare", [0, slow_case(10 << 20)], ids=["full", "nearly-full"])
def test_a_full_disk_is_named_and_leaves_the_cache_whole(farm, small_disk, spare):
    write_source(farm.work, "kept", 2_000_000)
    write_source(farm.work, "new", 2_000_000)
    compile_all(farm, "kept")
    fill_disk(small_disk, spare)
    for _ in range(2):  # with the daemons running, and then with whatever is left of them
        done = farm.ctl("run", "--require-farm", "cc", "-c", "new.c", check=False)
        assert done.returncode == 3
        assert re.search("disk .*is full|No space left", done.stderr), done.stderr
        assert "free some space" in done.stderr
        assert not (farm.work / "new.o").exists()
    assert "free some space" in failure(farm, 3, "submit", *LIKE, project(farm))

    (small_disk / "filler").unlink()
    farm.ctl("cache", "verify")
    assert compile_all(farm, "kept", "new") == ["new"]


def test_gc_gets_out_of_a_full_disk_and_export_keeps_the_old_archive(farm, small_disk):
    write_source(farm.work, "a")
    compile_all(farm, "a")
    archive = farm.root / "disk/archive"
    cache(farm, "export", archive)
    before = (small_disk / "archive").read_bytes()
    fill_disk(small_disk, 0)
    failure(farm, 3, "cache", "export", archive)
    assert (small_disk / "archive").read_bytes() == before
    assert sorted(os.listdir(small_disk)) == ["archive", "filler", "home"]

    stop_daemons(farm)
    fill_disk(small_disk, 0)
    assert cache(farm, "gc", "--to", "1M")["bytes"] <= 1 << 20
    assert compile_all(farm, "a") == []


def test_a_file_that_environments_share_counts_once(farm):
    environments = farm.home / "worker/driver/environments"
    for name in ["old", "new"]:
        (environments / name).mkdir(parents=True)
    (environments / "old/big").write_bytes(bytes(1 << 20))
    os.link(environments / "old/big", environments / "new/big")
    assert cache(farm, "stats")["copies"]["bytes"] == 1 << 20
    assert cache(farm, "gc", "--to", "1M")["copies"]["bytes"] == 0
    assert not list(environments.glob("*/big"))


def test_copies_give_way_on_a_disk_that_others_fill(farm, small_disk):
    write_source(farm.work, "a")
    compile_all(farm, "a")
    stop_daemons(farm)
    fill_disk(small_disk, 1 << 20)
    copies = farm.home / "worker/store"
    before = disk_usage(copies)
    (farm.home / "worker/copies.lock").touch()
    os.utime(farm.home / "worker/copies.lock", (0, 0))
    farm.start_coordinator("--home", farm.root / "elsewhere", "--lease-ms", 400)
    farm.spawn("farm-worker")
    wait_until(lambda: disk_usage(copies) < before * 0.8, "the worker to make room")
