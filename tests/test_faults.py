"""Crashes, full disks, damage and collection in mid-build. test_network.py has the rest."""

import hashlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from cache_project import cache, query
from gated_project import assert_ran_once, gates, open_gates, workers_of
from hosts import fill_disk, tmpfs
from ready_project import finish, read_until
from relay import Relay

from harness import ended_within, send_signal, slow, slow_case, wait_until, write_files


@pytest.fixture(params=["user"] if os.geteuid() else ["root", slow_case("user")])
def farm(farm, choose_workers_user, request):
    return choose_workers_user(farm, request.param)


def start_split(farm, *flags):
    """A coordinator, and a worker that only drives."""
    coordinator = farm.start_coordinator(*flags)
    return coordinator, farm.start_worker("--slots", 0, name="driver")


def start_runner(farm, name, *flags, **options):
    return farm.start_worker("--drivers", 0, *flags, name=name, **options)


def await_second_step(farm):
    wait_until(
        lambda: open_gates(farm) or len(farm.events(1, "step_started")) == 2, "the second step"
    )


def kill(child):
    child.kill()
    child.wait()


def test_a_worker_is_killed_with_a_step(farm, gated):
    start_split(farm)
    doomed = start_runner(farm, "doomed")
    child = gated.hold(farm)
    doomed.send_signal(signal.SIGSTOP)
    await_second_step(farm)
    kill(doomed)
    start_runner(farm, "heir")
    gated.assert_unharmed(farm, child)
    assert workers_of(farm, "step_started") == ["doomed", "doomed", "heir"]
    assert workers_of(farm, "started") == ["driver"]


def test_the_drivers_worker_is_killed(farm, gated):
    farm.start_coordinator()
    doomed = farm.start_worker(name="doomed")
    child = gated.hold(farm)
    held = gates(farm)
    kill(doomed)
    assert ended_within(held, 30)
    farm.start_worker(name="heir")
    gated.assert_unharmed(farm, child)
    assert workers_of(farm, "started") == ["doomed", "heir"]


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, slow_case(signal.SIGTERM)], ids=["killed", "stopped"]
)
def test_the_coordinator_restarts_and_watchers_miss_nothing(farm, gated, how):
    coordinator = farm.start_coordinator()
    farm.start_worker()
    child = gated.hold(farm, check=True)
    watcher = farm.spawn("farmctl", "watch", "-v", 1)
    shown = read_until(watcher, "| holding")
    coordinator.send_signal(how)
    coordinator.wait()
    shown += read_until(watcher, "trying again")
    farm.start_coordinator(port=farm.port)
    gated.assert_unharmed(farm, child)
    shown += watcher.stderr.read()
    assert watcher.wait() == 0

    logged = farm.ctl("logs", 1).stdout.splitlines()
    own = re.compile(r"connect|: watching$|^  http|^\[\d+:\d\d\] |^ +\d+:\d\d |^  next ")
    assert [line for line in shown.splitlines() if not own.search(line)] == logged
    for messages in [shown, child.messages]:
        assert (messages.count("started on"), messages.count("| holding")) == (2, 2)
        assert messages.count("connected again") == 1


def test_the_embedded_coordinator_is_killed(farm, gated):
    child = gated.hold(farm)
    send_signal(farm.daemon_pid("coordinator"), signal.SIGKILL)
    gated.assert_unharmed(farm, child)
    assert "coordinator is gone; starting another" in child.messages


def test_a_coordinator_that_stays_away_or_forgets_is_a_clear_error(farm, gated):
    def submit(**env):
        child = gated.submit(farm, env=env)
        read_until(child, "started on")
        return child

    coordinator, _ = start_split(farm)
    patient, hasty, interrupted = submit(), submit(FARM_RECONNECT=1), submit()
    patient.send_signal(signal.SIGSTOP)
    kill(coordinator)
    assert "`farmctl watch 2` follows it again" in finish(hasty, 3)[1]
    read_until(interrupted, "trying again")
    interrupted.send_signal(signal.SIGINT)
    finish(interrupted, 130)

    shutil.rmtree(farm.home / "coordinator")
    farm.start_coordinator(port=farm.port)
    farm.run("true")  # another build 1
    patient.send_signal(signal.SIGCONT)
    assert "no longer has that build 1" in finish(patient, 3)[1]


def test_farmctl_is_killed(farm, gated):
    kill(gated.hold(farm))
    gated.report(farm, farm.spawn("farmctl", "watch", "--json", 1))
    assert (farm.work / farm.ctl("download", 1).stdout.strip()).read_bytes() == gated.wheel
    assert_ran_once(farm, 1)
    assert len(farm.events(1, "started")) == 1


def test_a_late_result_is_refused(farm, gated):
    start_split(farm, "--lease-ms", 2000)
    with Relay(farm.port) as relay:

        def hold_the_result(direction, data):
            if direction == "up" and b"CompleteStep" in data and not relay.seen.get("held"):
                relay.seen["held"] = True
                relay.flowing.clear()

        relay.watch = hold_the_result
        late = start_runner(farm, "late", env={"FARM_COORDINATOR": relay.address})
        child = gated.submit(farm)
        wait_until(lambda: not relay.flowing.is_set(), "the result to be on its way")
        late.send_signal(signal.SIGSTOP)
        wait_until(lambda: farm.events(1, "step_stopped"), "the lease to expire")
        relay.flowing.set()
        wait_until(lambda: b"lease is no longer held" in relay.seen["down"], "the refusal")
        assert not farm.events(1, "step_finished")
        kill(late)
    start_runner(farm, "heir")
    gated.assert_unharmed(farm, child)
    assert workers_of(farm, "step_finished") == ["heir", "heir"]


@pytest.mark.parametrize("crash", [None, slow_case("worker"), "coordinator"])
def test_collection_takes_nothing_from_a_build(farm, gated, crash):
    coordinator = farm.start_coordinator()
    worker = farm.start_worker()
    child = gated.hold(farm)
    if crash:
        kill(worker)
    if crash == "coordinator":
        kill(coordinator)
        farm.start_coordinator(port=farm.port)
    unused = "no build has asked for this" * 10000
    name = hashlib.sha256(unused.encode()).hexdigest()
    blobs = write_files(farm.home / "coordinator/store/blobs" / name[:2], {name: unused})
    cache(farm, "gc", "--to", 0)
    assert not (blobs / name).exists()
    if crash:
        heir = farm.start_worker()
        heir.send_signal(signal.SIGSTOP)
        cache(farm, "gc", "--to", 0)
        heir.send_signal(signal.SIGCONT)
    gated.assert_unharmed(farm, child)


def is_intact(blob):
    return blob.exists() and hashlib.sha256(blob.read_bytes()).hexdigest() == blob.stem


def damage_copies(store):
    paths = [path for path in store.glob("blobs/*/*") if path.stat().st_size]
    assert paths
    for path in paths:
        path.chmod(0o755)
        with path.open("r+b") as file:
            first = file.read(1)[0]
            file.seek(0)
            file.write(bytes([first ^ 1]))
    return paths


def test_a_workers_blobs_are_damaged(farm, gated):
    farm.start_coordinator()
    farm.start_worker(name="rotten")
    child = gated.hold(farm)
    damaged = damage_copies(farm.root / "rotten/store")
    gated.assert_unharmed(farm, child)
    assert any(map(is_intact, damaged))


def test_the_coordinators_inputs_are_damaged(farm, gated):
    """The compiler's files, after the coordinator has checked them and told the driver so."""
    start_split(farm)
    first = start_runner(farm, "first")
    child = gated.hold(farm)
    kill(first)
    blobs = (farm.home / "coordinator/store/blobs").glob("*/*")
    compiler = max(blobs, key=lambda path: path.stat().st_size)
    stat = compiler.stat()
    compiler.chmod(0o644)
    compiler.write_bytes(bytes(stat.st_size))
    os.utime(compiler, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    start_runner(farm, "second")
    gated.assert_unharmed(farm, child)
    assert is_intact(compiler)


def test_a_damaged_source_is_a_clear_error(farm, gated):
    coordinator = farm.start_coordinator()
    child = gated.submit(farm)
    read_until(child, "submitted")
    kill(coordinator)
    small = farm.home / "coordinator/store/small.db"
    query(small, "UPDATE blobs SET bytes = zeroblob(length(bytes))")
    farm.start_coordinator(port=farm.port)
    farm.start_worker()
    error = gated.report(farm, child, 3)["error"]
    assert "blob" in error["message"]
    assert "submit it again" in error["hint"]
    gated.assert_unharmed(farm, gated.submit(farm))


@pytest.mark.parametrize("spare", [0, slow_case(10 << 20)], ids=["full", "nearly-full"])
def test_the_coordinators_disk_fills_up(farm, gated, spare):
    with tmpfs(farm, farm.home / "coordinator") as (disk, launcher):
        coordinator = farm.start_coordinator(launcher=launcher)
        farm.start_worker()
        child = gated.hold(farm)
        fill_disk(disk, spare)
        error = gated.report(farm, child, 3)["error"]
        assert "is full" in error["message"] + error["cause"]
        assert coordinator.poll() is None

        (disk / "filler").unlink()
        child = gated.submit(farm)
        report = gated.report(farm, child)
        assert Path(report["wheels"][0]["path"]).read_bytes() == gated.wheel
        assert_ran_once(farm, *{1, report["id"]})
        farm.stop()


@pytest.mark.parametrize("role", ["steps", slow_case("driver")])
def test_a_workers_disk_fills_up(farm, gated, role):
    with tmpfs(farm, farm.root / "small") as (disk, launcher):
        farm.start_coordinator()
        other = ["--slots", 0] if role == "steps" else ["--drivers", 0]
        farm.start_worker(*other, name="other")
        own = ["--drivers", 0, "--slots", 8] if role == "steps" else ["--slots", 0]
        farm.start_worker(*own, name="small", launcher=launcher)
        child = gated.hold(farm)
        farm.start_worker("--slots", 1, name="roomy")
        fill_disk(disk, 0)
        gated.assert_unharmed(farm, child)
        if role == "steps":
            assert workers_of(farm, "step_finished") == ["small", "roomy"]
            assert workers_of(farm, "step_started")[1] == "small"
        else:
            assert workers_of(farm, "started") == ["small", "roomy"]
        farm.stop()


@slow
def test_the_only_workers_disk_fills_up(farm, gated):
    with tmpfs(farm, farm.root / "small") as (disk, launcher):
        farm.start_coordinator()
        farm.start_worker(name="small", launcher=launcher)
        child = gated.hold(farm)
        fill_disk(disk, 0)
        error = gated.report(farm, child, 3)["error"]
        assert "free some space" in error["hint"]
        (disk / "filler").unlink()
        report = gated.report(farm, gated.submit(farm))
        assert Path(report["wheels"][0]["path"]).read_bytes() == gated.wheel
        assert_ran_once(farm, 1, 2)
        farm.stop()
