"""Ctrl-C and its kin: the build is cancelled, no process stays, and finished work is kept."""

import json
import os
import pty
import signal
import socket

import pytest
from ready_project import (
    HOLD,
    LIKE,
    PYPROJECT,
    finish,
    holding_run,
    holding_submit,
    only_daemons_remain,
    only_index,
    project,
    read_until,
    state_of,
    without_daemons,
)

from harness import BIN, TIMEOUT, is_alive, needs_nvcc, wait_until, write_files


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_cancels_and_keeps_finished_work(farm, number):
    child = holding_submit(farm, f"cc -c a.c; {HOLD}")
    os.killpg(child.pid, number)
    assert json.loads(finish(child, 130)[0])["state"] == "cancelled"
    wait_until(lambda: only_daemons_remain(farm), "the build's processes to end")
    report = farm.submit(project(farm, "cc -c a.c"), *LIKE)
    assert report["compiles"] == {"total": 1, "cached": 1, "ran": 0, "passed_through": 0}


@needs_nvcc
def test_interrupt_in_mid_compile_keeps_its_finished_steps(farm):
    def steps_that_ran(build):
        steps = [event["data"] for event in farm.events(build, "step_finished")]
        return {step["action"] for step in steps if not step["cached"]}

    daemons = [farm.start_coordinator(), farm.start_worker("--slots", 1)]
    compile = "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c k.cu"
    folder = project(farm, f"{compile}; {HOLD}")
    write_files(folder, {"k.cu": "__global__ void k(int *p) { *p = 7; }\n"})
    child = farm.spawn("farmctl", "submit", *LIKE, folder)
    read_until(child, "submitted")
    wait_until(lambda: steps_that_ran(1), "a step to end")
    os.killpg(child.pid, signal.SIGINT)
    finish(child, 130)
    assert set(farm.processes()) == {daemon.pid for daemon in daemons}

    report = farm.submit(project(farm, compile), *LIKE)
    assert not steps_that_ran(1) & steps_that_ran(report["id"])


@pytest.mark.parametrize("flags", [[], ["--sandbox", "none"]], ids=["bwrap", "none"])
def test_interrupt_ends_jobs_in_process_groups_of_their_own(farm, flags):
    """As ninja's are."""
    folder = project(farm, f"bash -c 'set -m; sleep 654 & {HOLD}'")
    child = farm.spawn("farmctl", "submit", "-v", *flags, *LIKE, folder)
    read_until(child, "| holding")
    started = without_daemons(farm)
    child.send_signal(signal.SIGINT)
    finish(child, 130)
    assert not [command for pid, command in started.items() if is_alive(pid)]


@pytest.mark.parametrize("waiter", ["farmctl", "git", "uv"])
def test_interrupt_ends_a_wait_for_a_server(farm, waiter):
    if waiter == "uv" and not (BIN / "uv").exists():
        pytest.skip("uv is not beside farm-worker")
    folder = project(farm)
    write_files(folder, {"pyproject.toml": PYPROJECT.replace("[]", '["tool"]')})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(TIMEOUT)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/silent"
        what = {"farmctl": "ready==1.0", "git": f"git+{url}@main", "uv": folder}[waiter]
        child = farm.spawn("farmctl", "submit", "--json", what, env=only_index(farm, url))
        with silent.accept()[0]:
            started = without_daemons(farm)
            os.killpg(child.pid, signal.SIGINT)
            assert json.loads(finish(child, 130)[0])["state"] == "cancelled"
            assert not [command for pid, command in started.items() if is_alive(pid)]


def test_a_second_interrupt_leaves_a_farm_that_hangs(farm):
    child = holding_submit(farm)
    coordinator = farm.daemon_pid("coordinator")
    os.kill(coordinator, signal.SIGSTOP)
    child.send_signal(signal.SIGINT)
    read_until(child, "cancelling")
    child.send_signal(signal.SIGINT)
    finish(child, 130)
    os.kill(coordinator, signal.SIGCONT)


def test_run_ends_its_command_on_a_signal_or_cancel(farm):
    child = holding_run(farm, "--report", "report.json")
    child.terminate()
    finish(child, 128 + signal.SIGTERM)
    assert json.loads((farm.work / "report.json").read_text())["state"] == "cancelled"

    child = holding_run(farm)
    farm.ctl("cancel", 2)
    finish(child, 130)
    assert only_daemons_remain(farm)

    child = holding_run(farm, "--require-farm")
    os.kill(farm.daemon_pid("coordinator"), signal.SIGKILL)
    assert "the farm was lost" in finish(child, 3)[1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_for_run_alone_reaches_its_commands_children(farm, number):
    script = "sh -c 'echo holding >&2; exec sleep 654'; true"
    child = farm.spawn("farmctl", "run", "sh", "-c", script)
    read_until(child, "holding")
    child.send_signal(number)
    assert child.wait(TIMEOUT) == 128 + number
    wait_until(lambda: only_daemons_remain(farm), "the command's processes to end")


def test_ctrl_c_at_a_terminal_reaches_the_command_of_run(farm):
    keyboard, terminal = pty.openpty()
    script = "trap 'kill $!; exit 9' INT; sleep 654 & echo holding >&2; wait"

    def take_terminal():
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    args = ["run", "sh", "-c", script]
    child = farm.spawn("farmctl", *args, stdin=terminal, preexec_fn=take_terminal)
    read_until(child, "holding")
    os.write(keyboard, b"\x03")
    finish(child, 9)
    assert state_of(farm, 1) == "cancelled"
    wait_until(lambda: only_daemons_remain(farm), "the command's processes to end")
    os.close(keyboard)
    os.close(terminal)
