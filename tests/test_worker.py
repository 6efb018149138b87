"""farm-worker as a process: its options, its home, joining and leaving, and steps that it loses."""

import signal
import subprocess

import pytest
from cache_project import cache
from ready_project import read_until

from harness import (
    TIMEOUT,
    ended_within,
    is_alive,
    lock_holder,
    needs_nvcc,
    parent_of,
    send_signal,
    slow,
    slow_case,
    wait_until,
    write_files,
)

# A second or two of the compiler's time, in little memory.
SLOW_SOURCE = """
constexpr unsigned spin(unsigned x) {
    for (int i = 0; i < 1000; i++)
        for (int j = 0; j < 600; j++)
            x = x * 31 + j;
    return x;
}
constexpr unsigned value = spin(SEED);
unsigned get() { return value; }
"""


def slow_compile(seed):
    return f"g++ -DSEED={seed} -c slow.cpp -o slow{seed}.o"


def run_worker(farm, *args, env=None):
    worker = farm.spawn("farm-worker", *args, env=env)
    out, err = worker.communicate(timeout=TIMEOUT)
    return subprocess.CompletedProcess(worker.args, worker.returncode, out, err)


def descends_from(pid, ancestor):
    while pid and pid != ancestor:
        pid = parent_of(pid)
    return pid == ancestor


def compilers_of(farm, worker):
    found = farm.processes().items()
    return [pid for pid, line in found if "cc1plus" in line and descends_from(pid, worker.pid)]


def step_events(farm, type):
    (build,) = farm.info()["builds"]
    return [event["data"] for event in farm.events(build["id"], type)]


def assert_same_as_plain(farm, seed):
    made = (farm.work / f"slow{seed}.o").read_bytes()
    subprocess.run(slow_compile(seed), shell=True, cwd=farm.work, check=True)
    assert made == (farm.work / f"slow{seed}.o").read_bytes()


def test_help_and_version(farm):
    assert "--exit-with-coordinator" in run_worker(farm, "--help").stdout
    assert run_worker(farm, "--version").stdout.startswith("farm-worker ")
    assert not farm.home.exists()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("--slots many", "many"),
        ("--slots -1", "-1"),
        ("--slots 0 --drivers 0", "nothing to do"),
        ("--memory 16", "16G"),
        ("--memory 99999999999T", "99999999999T"),
        ("--sandbox docker", "docker"),
        ("--coordinator nowhere --sandbox none", "HOST:PORT"),
        ("--home", "--home"),
        ("--bogus", "--bogus"),
        ("extra", "extra"),
    ],
)
def test_bad_usage(farm, args, named):
    done = run_worker(farm, *args.split())
    assert done.returncode == 2
    assert done.stderr.startswith("error: ")
    assert named in done.stderr


def test_one_worker_to_a_home(farm):
    stale = write_files(farm.home / "worker/steps/old", {"root/a": "left by a crash"})
    first = farm.spawn("farm-worker")
    read_until(first, "trying again")
    assert lock_holder(farm.home / "worker") == first.pid
    assert not stale.exists()

    second = farm.spawn("farm-worker")
    read_until(second, "trying again")
    assert lock_holder(farm.home / "worker-2") == second.pid

    refused = run_worker(farm, "--home", farm.home / "worker")
    assert refused.returncode == 3
    assert f"process {first.pid}" in refused.stderr

    first.send_signal(signal.SIGINT)
    assert first.wait(TIMEOUT) == 0


def test_a_sandbox_that_cannot_start_is_an_error(farm):
    write_files(farm.work, {"bwrap": "#!/bin/sh\necho no namespaces here >&2\nexit 1\n"})
    (farm.work / "bwrap").chmod(0o755)
    done = run_worker(farm, env={"PATH": farm.work})
    assert done.returncode == 3
    assert "no namespaces here" in done.stderr
    assert "--sandbox none" in done.stderr


def test_after_its_coordinator_a_worker_joins_again_or_leaves(farm):
    coordinator = farm.start_coordinator()
    farm.start_worker("--slots", 3)
    tied = farm.start_worker("--slots", 1, "--exit-with-coordinator")
    assert farm.info()["slots"] == 4

    coordinator.kill()
    coordinator.wait()
    assert tied.wait(TIMEOUT) == 0
    farm.start_coordinator(port=farm.port)
    wait_until(lambda: farm.info()["slots"] == 3, "the worker to join again")


def test_a_second_worker_takes_steps(farm):
    farm.start_coordinator()
    for name in ["one", "two"]:
        farm.start_worker("--slots", 1, name=name)
    write_files(farm.work, {"slow.cpp": SLOW_SOURCE})
    done = farm.run(f"{slow_compile(1)} & {slow_compile(2)}; wait")

    assert done.report["compiles"]["ran"] == 2
    assert {step["worker"] for step in step_events(farm, "step_finished")} == {"one", "two"}
    assert_same_as_plain(farm, 2)


def test_a_worker_with_no_options_joins_the_embedded_farm(farm):
    farm.run("true")
    farm.spawn("farm-worker")
    wait_until(lambda: farm.info()["workers"] == 2, "the second worker to join")


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, slow_case(signal.SIGTERM)], ids=["killed", "stopped"]
)
def test_a_worker_that_goes_in_mid_step_loses_nothing(farm, how):
    farm.start_coordinator()
    doomed = farm.start_worker(name="doomed")
    write_files(farm.work, {"slow.cpp": SLOW_SOURCE})
    run = farm.spawn("farmctl", "run", "-q", "--", *slow_compile(1).split())
    compilers = wait_until(lambda: compilers_of(farm, doomed), "the step to start")

    doomed.send_signal(how)
    status = doomed.wait(TIMEOUT)
    if how == signal.SIGTERM:
        assert status == 0
        assert not any(map(is_alive, compilers))
        assert not any((farm.root / "doomed/steps").iterdir())
    assert ended_within(compilers, 30)

    farm.start_worker(name="heir")
    _, messages = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 0, messages
    assert [step["worker"] for step in step_events(farm, "step_started")] == ["doomed", "heir"]
    assert_same_as_plain(farm, 1)


@slow
def test_a_frozen_workers_lease_expires(farm):
    farm.start_coordinator("--lease-ms", 2000)
    frozen = farm.start_worker(name="frozen")
    write_files(farm.work, {"slow.cpp": SLOW_SOURCE})
    run = farm.spawn("farmctl", "run", "-q", "--", *slow_compile(1).split())
    wait_until(lambda: compilers_of(farm, frozen), "the step to start")

    frozen.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: farm.info()["workers"] == 0, "the lease to expire")
        farm.start_worker(name="heir")
        assert run.wait(TIMEOUT) == 0
    finally:
        frozen.send_signal(signal.SIGCONT)
    wait_until(lambda: farm.info()["workers"] == 2, "the frozen worker to join again")
    assert [step["worker"] for step in step_events(farm, "step_finished")] == ["heir"]
    assert_same_as_plain(farm, 1)


def test_a_killed_compiler_runs_again(farm):
    farm.start_coordinator()
    worker = farm.start_worker()
    write_files(farm.work, {"slow.cpp": SLOW_SOURCE})
    run = farm.spawn("farmctl", "run", "-q", "--", *slow_compile(1).split())
    for pid in wait_until(lambda: compilers_of(farm, worker), "the step to start"):
        send_signal(pid, signal.SIGKILL)

    assert run.communicate(timeout=TIMEOUT) == ("", "")
    assert run.returncode == 0
    assert [step["reason"] for step in step_events(farm, "step_stopped")] == ["killed"]
    assert_same_as_plain(farm, 1)


@pytest.mark.parametrize("how", ["cancel", slow_case("SIGTERM")])
def test_a_stop_leaves_no_process_and_stores_only_finished_steps(farm, how):
    farm.start_coordinator()
    worker = farm.start_worker("--slots", 1)
    endless = SLOW_SOURCE.replace("i < 1000", "i < 200000")
    write_files(farm.work, {"slow.cpp": endless, "quick.cpp": "int one = 1;\n"})
    script = f"g++ -c quick.cpp && {slow_compile(1)} -fconstexpr-ops-limit=99999999999"
    run = farm.spawn("farmctl", "run", "-q", "--", "sh", "-c", script)
    wait_until((farm.work / "quick.o").exists, "the first compile to end")
    compilers = wait_until(lambda: compilers_of(farm, worker), "the step to start")

    (build,) = farm.info()["builds"]
    if how == "cancel":
        farm.ctl("cancel", build["id"])
    else:
        run.terminate()
    assert run.wait(TIMEOUT) != 0
    wait_until(lambda: farm.events(build["id"], "finished"), "the build to end")
    assert not any(map(is_alive, compilers))
    entries = cache(farm, "stats")["entries"]
    assert (entries["compiles"], entries["steps"]) == (1, 1)
    counts = farm.run("g++ -c quick.cpp && g++ -O1 -c quick.cpp").report["compiles"]
    assert (counts["cached"], counts["ran"]) == (1, 1)


@needs_nvcc
@slow
def test_a_worker_without_a_sandbox_takes_device_steps(farm):
    farm.start_coordinator()
    farm.start_worker("--sandbox", "none", name="bare")
    write_files(farm.work, {"k.cu": "__global__ void k(int *p) { *p = 7; }\n"})
    done = farm.run("nvcc -arch=sm_90 -c k.cu")

    assert done.report["compiles"]["ran"] == 1
    ran = {(step["tool"], step["worker"]) for step in step_events(farm, "step_finished")}
    assert {("cicc", "bare"), ("ptxas", "bare")} <= ran
    assert b"sm_90" in (farm.work / "k.o").read_bytes()
