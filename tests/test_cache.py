"""`farmctl cache`: stats, gc and the limit, forget, and the copies under FARM_HOME."""

import os
import shutil
import subprocess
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
from package_index import PackageIndex
from ready_project import LIKE, WHEEL, failure, finish, only_index, project, read_until

from harness import slow, wait_until, write_files

MIB = 1 << 20


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["clear"], "unknown command 'cache clear'"),
        (["gc", "--to", "10"], "--to takes 0 or a size"),
        (["gc", "--limit", "-1G"], "--limit takes 0 or a size"),
        (["gc", "--limit", "9999999T"], "--limit takes 0 or a size"),
        (["stats", "--to", "1G"], "unknown flag --to"),
        (["forget"], "needs NAME"),
        (["export"], "needs FILE"),
    ],
)
def test_bad_usage_starts_no_farm(farm, args, named):
    assert named in failure(farm, 2, "cache", *args)
    assert not farm.daemon_pid("coordinator")


def test_stats(farm):
    assert "cache gc" in farm.ctl("cache", "--help").stdout
    write_source(farm.work, "a", MIB)
    compile_all(farm, "a")
    farm.run("cc -c a.c && cc -c -x c - <a.c -o b.o")
    stats = cache(farm, "stats")
    assert stats["compiles"] == {"cached": 1, "ran": 1, "passed_through": 1}
    assert [stats["entries"][kind] for kind in ["compiles", "steps", "logs"]] == [1, 1, 2]
    assert stats["limit"] == 2 * stats["copies"]["limit"] == 20 << 30
    assert MIB < stats["bytes"] - stats["input_bytes"] - stats["database_bytes"] < 1.1 * MIB
    assert stats["copies"]["bytes"] == sum(
        disk_usage(farm.home / name / "store/blobs") for name in ["client", "worker"]
    )
    assert "1 cached, 1 ran, 1 passed through" in farm.ctl("cache", "stats").stdout


def test_gc_takes_the_least_recently_used_and_gives_the_disk_back(farm):
    for name in "abc":
        write_source(farm.work, name, 4 * MIB)
    compile_all(farm, "a", "b", "c")
    compile_all(farm, "a")
    stop_daemons(farm)  # times of use outlive the coordinator
    assert cache(farm, "gc")["removed_entries"] == 0

    report = cache(farm, "gc", "--to", "12M")
    assert report["bytes"] <= 12 * MIB < report["bytes_before"]
    assert report["limit"] == 20 << 30
    assert compile_all(farm, "a", "c", "b") == ["b"]
    assert reasons(farm, "b.c") == [{"kind": "collected"}]

    assert "The rest is" in farm.ctl("cache", "gc", "--to", "0").stdout
    stop_daemons(farm)
    stores = [*farm.home.glob("*/store"), *farm.home.glob("coordinator/state.db")]
    assert sum(path.stat().st_size + disk_usage(path) for path in stores) < MIB
    assert compile_all(farm, "a") == ["a"]


@slow
def test_the_limit_is_kept_unasked_by_a_remote_coordinator(farm):
    coordinator = farm.start_coordinator()
    assert cache(farm, "gc", "--limit", "10M")["limit"] == 10 * MIB
    coordinator.terminate()
    coordinator.wait()
    farm.start_coordinator(port=farm.port)
    farm.start_worker()
    for name in "abc":
        write_source(farm.work, name, 4 * MIB)
        compile_all(farm, name)
        wait_until(lambda: cache(farm, "stats")["bytes"] <= 10 * MIB, "a collection")
    assert compile_all(farm, "c", "a") == ["a"]


def test_gc_spares_what_a_running_build_uses(farm):
    for name in ["old", "used", "made"]:
        write_source(farm.work, name, MIB)
    compile_all(farm, "old", "used")
    script = "cc -c used.c; cc -c made.c; echo holding >&2; read _; cc -c used.c; cc -c made.c"
    run = farm.spawn("farmctl", "run", "sh", "-ec", script, stdin=subprocess.PIPE)
    read_until(run, "holding")
    report = cache(farm, "gc", "--to", "0")
    assert report["copies"]["busy"]
    assert compile_all(farm, "old") == ["old"]
    run.stdin.write("\n")
    finish(run, 0)
    counts = farm.info()["builds"][1]["compiles"]
    assert (counts["cached"], counts["ran"]) == (3, 1)


def test_gc_spares_a_queued_source_and_listed_wheels_but_no_old_log(farm):
    coordinator = farm.start_coordinator()
    farm.ctl("submit", "--detach", *LIKE, project(farm, "cc -c a.c"))
    cache(farm, "gc", "--to", "0")
    farm.start_worker()
    farm.ctl("watch", 1)
    for _ in range(21):
        farm.run("true")
    coordinator.terminate()
    coordinator.wait()
    state = farm.home / "coordinator/state.db"
    query(state, "UPDATE builds SET finished_ms = id")
    for name, failed in [("passed", 0), ("failed", 1)]:
        query(state, f"INSERT INTO checks VALUES ('{name}', 'trusted', '', '', {failed}, '{{}}')")
    checked = set(query(state, "SELECT sha256 FROM checks"))
    farm.start_coordinator(port=farm.port)

    cache(farm, "gc", "--to", "0")
    assert farm.ctl("download", 1).stdout == f"dist/{WHEEL}\n"
    assert "no build 2" in failure(farm, 2, "status", 2)
    entries = cache(farm, "stats")["entries"]
    assert (entries["logs"], entries["builds"], entries["locks"]) == (21, 0, 3)
    assert len(checked) == 3
    assert set(query(state, "SELECT sha256 FROM checks")) == checked - {("passed",)}


def test_gc_reaches_a_worker_that_has_joined(farm):
    copy = write_files(farm.home / "joined/driver/environments/one", {"file": "x" * MIB})
    assert cache(farm, "stats")["copies"]["bytes"] >= MIB
    cache(farm, "gc", "--to", "0")
    assert not copy.exists()


@slow
def test_runs_at_once_on_one_home_while_it_is_collected(farm):
    names = [f"f{n}" for n in range(6)]
    for name in names:
        write_source(farm.work, name, 200_000)
    compile_all(farm, *names)
    script = "for f in *.c; do cc -c $f -o $0/${f%c}o; cc -c $f -o shared.o; done"
    runs = {}
    for out in "xyz":
        (farm.work / out).mkdir()
        runs[out] = farm.spawn("farmctl", "run", "--require-farm", "sh", "-ec", script, out)
    while any(run.poll() is None for run in runs.values()):
        cache(farm, "gc", "--to", "0")
    for out, run in runs.items():
        finish(run, 0)
        for name in names:
            made = farm.work / out / f"{name}.o"
            assert made.read_bytes() == (farm.work / made.name).read_bytes()
    assert all(build["compiles"]["passed_through"] == 0 for build in farm.info()["builds"])
    farm.ctl("cache", "verify")


def test_forget(farm):
    for name in "ab":
        write_source(farm.work, name)
    compile_all(farm, "a", "b")
    key = farm.ctl("explain", "a.c").stdout.split("key")[1].split()[0]
    assert f"forgot compile {key}: a.c\n1 step" in farm.ctl("cache", "forget", key).stdout
    assert compile_all(farm, "a", "b") == ["a"]
    assert last_steps(farm)["cached"] == {}
    assert reasons(farm, "a.c") == [{"kind": "forgotten"}]

    assert [entry["subject"] for entry in cache(farm, "forget", "b.c")["forgotten"]] == ["b.c"]
    for name in ["b.c", key[:7], "%", "_.c", "' OR 1 --", ""]:
        assert "has no entry" in failure(farm, 2, "cache", "forget", name)
    assert compile_all(farm, "a", "b") == ["b"]


def test_forget_a_package(farm):
    folder = project(farm, "cc -c a.c")
    name = farm.submit(folder, *LIKE)["name"]
    assert [entry["kind"] for entry in cache(farm, "forget", name)["forgotten"]] == ["build"]
    report = farm.submit(folder, *LIKE)
    assert (report["cached"], report["compiles"]["cached"]) == (False, 1)


def test_copies_are_trimmed_unasked(farm):
    farm.start_coordinator("--lease-ms", 2000)
    farm.start_worker("--copies", "1M", name="worker")
    cache(farm, "gc", "--limit", "100M")
    for name in "abc":
        write_source(farm.work, name, 20 * MIB)
    compile_all(farm, "a", "b", "c")
    compile_all(farm, "a")

    client, worker = farm.home / "client", farm.root / "worker"
    for folder in [client, worker]:
        os.utime(folder / "copies.lock", (0, 0))
    farm.ctl("status")
    kept = {path.read_bytes() for path in client.glob("store/blobs/*/*")}
    assert [name for name in "abc" if (farm.work / f"{name}.o").read_bytes() in kept] == ["a", "c"]
    wait_until(lambda: (worker / "copies.lock").stat().st_mtime, "the worker to trim")
    assert disk_usage(worker / "store/blobs") <= MIB


def test_gc_takes_sources_and_environments_which_come_back(farm):
    folder = project(farm)
    text = (folder / "pyproject.toml").read_text()
    write_files(folder, {"pyproject.toml": text.replace("[]", '["tool"]')})
    sdist = Path(shutil.make_archive(farm.work / "ready-1.0", "gztar", farm.work, folder.name))

    def folders():
        found = [*farm.home.glob("client/sources/shelf-*/*"), *farm.home.glob("*/*/environments/*")]
        return sorted(path.parent.name for path in found if path.is_dir())

    with PackageIndex() as index:
        index.add("tool", "1.0")
        farm.env = farm.environment(only_index(farm, index.url))
        for _ in range(2):
            assert not farm.submit(sdist)["cached"]
            assert set(folders()) == {"environments", "shelf-1"}
            wait_until(lambda: not cache(farm, "gc", "--to", "0")["copies"]["busy"], "rest")
            assert not folders()
