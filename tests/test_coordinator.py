"""farm-coordinator as a process: options, home, addresses, and real compiles across its faults.

Races between workers are in unit/client_steps.c and unit/client_faults.c, where they are scripted.
"""

import json
import signal
import subprocess

import pytest
from cache_project import query

from harness import TIMEOUT, find, lock_holder, slow, wait_until, write_files

SOURCE = "const char table[SIZE] = {1};\nconst char *get() { return table; }\n"


def refusal(farm, *args):
    """The status and the message of a coordinator that should not start."""
    coordinator = farm.spawn("farm-coordinator", "--idle-exit", 1, *args)
    _, message = coordinator.communicate(timeout=TIMEOUT)
    assert "listening" not in message
    return coordinator.returncode, message


def compile_afresh(farm, size):
    """Checks the object against the compiler's own, and returns the report."""
    command = f"g++ -DSIZE={size} -c a.cpp"
    subprocess.run(command, shell=True, cwd=farm.work, check=True)
    plain = (farm.work / "a.o").read_bytes()
    (farm.work / "a.o").unlink()
    report = farm.run(command).report
    assert (farm.work / "a.o").read_bytes() == plain
    return report


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("--lease-ms 5", "100"),
        ("--idle-exit soon", "soon"),
        ("--home", "--home"),
        ("--bogus", "--bogus"),
        ("extra", "extra"),
        ("--listen 127.0.0.1:70000", "70000"),
    ],
)
def test_bad_usage(farm, args, named):
    status, message = refusal(farm, *args.split())
    assert status == 2
    assert named in message


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", ":0"])
def test_only_loopback_is_listened_on(farm, address):
    status, message = refusal(farm, "--listen", address)
    assert status == 2
    assert "neither encrypted nor authenticated" in message


def test_two_coordinators_share_no_home_port_or_socket(farm):
    long_socket = f"unix:{write_files(farm.root / ('x' * 120), {'file': ''})}/socket"
    first = farm.start_coordinator("--listen", long_socket)
    home = farm.home / "coordinator"
    assert home.stat().st_mode & 0o077 == 0

    status, message = refusal(farm)
    assert status == 3
    assert f"process {first.pid}" in message
    assert lock_holder(home) == first.pid

    for address in [f"127.0.0.1:{farm.port}", f"unix:{home}/socket", long_socket]:
        status, message = refusal(farm, "--home", farm.root / "second", "--listen", address)
        assert status == 3
        assert f"cannot listen on {address}" in message
        farm.ctl("status", env={"FARM_COORDINATOR": address})


@pytest.mark.parametrize("part", ["state.db", "store"])
def test_a_newer_format_is_refused_and_left_alone(farm, part):
    coordinator = farm.start_coordinator()
    coordinator.terminate()
    assert coordinator.wait(TIMEOUT) == 0
    home = farm.home / "coordinator"
    if part == "store":
        (home / "store/layout").write_text("2\n")
    else:
        query(home / "state.db", "PRAGMA user_version = 99")

    def files():
        return {path: path.read_bytes() for path in find(home, "*.db") if part in str(path)}

    before = files()
    status, message = refusal(farm)
    assert status == 3
    assert str(home / part) in message
    assert "newer Wheelfarm" in message
    assert before and files() == before


def test_a_crash_keeps_the_cache_the_log_and_the_keys_ingredients(farm):
    coordinator = farm.start_coordinator()
    farm.start_worker()
    write_files(farm.work, {"a.cpp": SOURCE})
    first = compile_afresh(farm, 8)
    assert first["steps"]["ran"] == {"g++": 1}
    events = farm.events(first["id"])
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))

    coordinator.kill()
    coordinator.wait()
    farm.start_coordinator(port=farm.port)
    assert farm.events(first["id"]) == events
    assert compile_afresh(farm, 8)["compiles"]["cached"] == 1

    ((scope, ingredients),) = query(
        farm.home / "coordinator/state.db",
        "SELECT scope, ingredients FROM records WHERE kind = 'compile'",
    )
    assert scope == "trusted"
    assert "-DSIZE=8" in ingredients
    assert json.loads(ingredients)["format"]


@slow
@pytest.mark.parametrize("size", [8, 2_000_000], ids=["row", "file"])
def test_a_damaged_object_is_compiled_again(farm, size):
    coordinator = farm.start_coordinator()
    farm.start_worker()
    write_files(farm.work, {"a.cpp": SOURCE})
    compile_afresh(farm, size)
    coordinator.send_signal(signal.SIGINT)
    assert coordinator.wait(TIMEOUT) == 0

    made = (farm.work / "a.o").read_bytes()
    for path in find(farm.root, "blobs/*/*"):
        if path.stat().st_size == len(made) and path.read_bytes() == made:
            path.chmod(0o644)
            path.write_bytes(bytes(len(made)))
    query(
        farm.home / "coordinator/store/small.db",
        f"UPDATE blobs SET bytes = zeroblob({len(made)}) WHERE length(bytes) = {len(made)}",
    )

    farm.start_coordinator(port=farm.port)
    wait_until(lambda: farm.info()["workers"], "the worker to join again")
    assert compile_afresh(farm, size)["steps"]["ran"] == {"g++": 1}
    assert compile_afresh(farm, size)["compiles"]["cached"] == 1


@pytest.mark.parametrize("attempt", range(3))
def test_farmctl_makes_do_with_one_that_is_started_at_the_same_moment(farm, attempt):
    asking = farm.spawn("farmctl", "status")
    farm.spawn("farm-coordinator")
    assert asking.wait() == 0, asking.stderr.read()
