"""`farmctl workers`, and workers that share their machine. The rules are in tests/simulation."""

import json
import os
import signal
from pathlib import Path

import pytest
from ready_project import LIKE, project
from test_worker import SLOW_SOURCE, compilers_of, run_worker, slow_compile, step_events

from harness import TIMEOUT, wait_until, write_files

ENDLESS = SLOW_SOURCE.replace("i < 1000", "i < 200000")
ENDLESS_COMPILE = f"{slow_compile(1)} -fconstexpr-ops-limit=99999999999"


def workers(farm):
    report = json.loads(farm.ctl("workers", "--json").stdout)
    return {worker["name"]: worker for worker in report["workers"]}


def states(farm):
    return {name: (worker["state"], worker["connected"]) for name, worker in workers(farm).items()}


def test_workers_are_listed(farm):
    farm.start_coordinator()
    assert "no workers" in farm.ctl("workers").stdout
    farm.start_worker("--slots", 3, "--memory", "2G", name="box")
    farm.start_worker("--slots", 0, "--sandbox", "none", name="odd\x1b[31m")
    write_files(farm.work, {"a.cpp": "int a = 1;\n"})
    farm.run("g++ -c a.cpp")

    wanted = {"state": "ready", "slots": 3, "memory_bytes": 2 << 30, "steps_done": 1}
    assert wanted.items() <= workers(farm)["box"].items()
    table = farm.ctl("workers").stdout
    assert table.splitlines()[1].split()[:2] == ["box", "ready"]
    assert "0/3" in table and "has no sandbox" in table and "\x1b" not in table


@pytest.mark.parametrize("args", ["drain nobody", "remove", "resume a b", "dance"])
def test_bad_usage(farm, args):
    farm.start_coordinator()
    done = farm.ctl("workers", *args.split(), check=False)
    assert done.returncode == 2
    assert "hint:" in done.stderr


def test_a_drained_worker_ends_its_step_and_stays_drained_across_restarts(farm):
    coordinator = farm.start_coordinator()
    old = farm.start_worker("--slots", 8, name="old")
    write_files(farm.work, {"slow.cpp": SLOW_SOURCE, "a.cpp": "int a = 1;\n"})
    run = farm.spawn("farmctl", "run", "-q", "--", "sh", "-c", f"{slow_compile(1)} && g++ -c a.cpp")
    compilers = wait_until(lambda: compilers_of(farm, old), "the step to start")
    os.kill(compilers[0], signal.SIGSTOP)
    assert "draining" in farm.ctl("workers", "drain", "old").stdout
    os.kill(compilers[0], signal.SIGCONT)
    wait_until(lambda: workers(farm)["old"]["state"] == "drained", "its step to end")
    farm.start_worker("--slots", 1, name="new")
    assert run.wait(TIMEOUT) == 0
    assert [step["worker"] for step in step_events(farm, "step_finished")] == ["old", "new"]

    coordinator.kill()
    coordinator.wait()
    farm.start_coordinator(port=farm.port)
    after = {"old": ("drained", True), "new": ("ready", True)}
    wait_until(lambda: states(farm) == after, "both to join again")
    built = farm.submit(project(farm), *LIKE)
    assert farm.events(built["id"], "started")[0]["data"]["worker"] == "new"
    farm.ctl("workers", "resume", "old")
    assert states(farm)["old"] == ("ready", True)


def test_a_removed_worker_leaves_at_once_and_is_refused_until_it_is_resumed(farm):
    farm.start_coordinator()
    gone = farm.start_worker(name="gone")
    write_files(farm.work, {"slow.cpp": ENDLESS})
    farm.spawn("farmctl", "run", "-q", "--", *ENDLESS_COMPILE.split())
    compilers = wait_until(lambda: compilers_of(farm, gone), "the step to start")
    assert Path(f"/proc/{compilers[0]}/oom_score_adj").read_text() == "1000\n"

    farm.ctl("workers", "remove", "gone")
    assert gone.wait(TIMEOUT) == 3
    assert "farmctl workers resume gone" in (farm.root / "gone.log").read_text()
    assert states(farm) == {"gone": ("removed", False)}
    assert run_worker(farm, "--name", "gone").returncode == 3
    farm.ctl("workers", "resume", "gone")
    back = farm.start_worker(name="gone")
    wait_until(lambda: compilers_of(farm, back), "the step to start again")


def test_drivers_that_wait_take_no_slot_even_from_a_draining_worker(farm):
    farm.start_coordinator()
    farm.start_worker("--slots", 1, "--drivers", 3, name="only")
    builds = []
    for number in range(3):
        folder = project(farm, f"sleep 2; g++ -c {number}.cpp", name=f"p{number}")
        write_files(folder, {f"{number}.cpp": f"int a = {number};\n"})
        builds.append(farm.submit(folder, *LIKE, "--detach")["id"])
    farm.ctl("workers", "drain", "only")
    for build in builds:
        farm.ctl("watch", build)
        assert farm.events(build, "step_finished")
    assert workers(farm)["only"]["state"] == "drained"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is no core to leave")
def test_a_worker_leaves_cores_and_memory(farm):
    farm.start_coordinator()
    farm.start_worker(name="all")
    if workers(farm)["all"]["slots"] < 2:
        pytest.skip("the cgroup allows only one core")
    modest = farm.start_worker("--leave-cores", 1, "--leave-memory", "256M", name="modest")
    farm.start_worker(
        "--leave-cores", 1, "--slots", 999, "--leave-memory=1M", "--memory=1M", name="both"
    )
    found = workers(farm)
    assert found["modest"]["slots"] == found["both"]["slots"] == found["all"]["slots"] - 1
    assert found["modest"]["memory_bytes"] == found["all"]["memory_bytes"] - (256 << 20)
    assert found["both"]["memory_bytes"] == 1 << 20
    assert len(os.sched_getaffinity(modest.pid)) == found["modest"]["slots"]


@pytest.mark.parametrize("option", ["--leave-cores=4000", "--leave-memory=900T"])
def test_a_worker_cannot_leave_all_there_is(farm, option):
    done = run_worker(farm, option)
    assert done.returncode == 2
    assert "leaves nothing" in done.stderr
