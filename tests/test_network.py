"""A farm across two network namespaces, with TLS, on a line that delays, drops and breaks."""

import signal

import pytest
from gated_project import workers_of
from hosts import Line
from ready_project import read_until

from harness import send_signal, slow, wait_until


@pytest.fixture
def line(farm):
    with Line() as line:
        yield line
        line.loss = line.delay = 0
        farm.stop()


def start_coordinator(farm, line, *flags):
    socket = farm.home / "coordinator/socket"
    farm.env["FARM_COORDINATOR"] = f"unix:{socket}"
    farm.start_daemon(
        "farm-coordinator",
        "coordinator",
        ["--listen", f"tls:{line.NEAR}:7070", *flags],
        lambda: farm.ctl("status", check=False).returncode == 0,
        launcher=line.near,
    )


def spread(farm, line, *flags):
    """The coordinator on one side, and a worker on the other. Gives what a user there needs."""
    start_coordinator(farm, line, *flags)

    def token(role):
        return farm.ctl("token", "create", "--role", role).stdout.strip()

    remote = {"FARM_COORDINATOR": None}
    farm.start_worker(
        "--join", token("worker"), "--allow-like=/", name="far", env=remote, launcher=line.far
    )
    return {"env": remote | {"FARM_TOKEN": token("submit")}, "launcher": line.far}


def test_a_partition_heals(farm, gated, line):
    child = gated.hold(farm, **spread(farm, line, "--lease-ms", 2000))
    line.loss = 1
    wait_until(lambda: farm.info()["workers"] == 0, "the lease to expire", pause=0.1)
    line.loss = 0
    gated.assert_unharmed(farm, child)
    assert workers_of(farm, "started") == ["far", "far"]
    assert child.messages.count("| holding") == 2


@slow
def test_a_partition_outlasts_the_connections(farm, gated, line):
    child = gated.hold(farm, **spread(farm, line))
    line.loss = 1
    read_until(child, "trying again")
    line.loss = 0
    gated.assert_unharmed(farm, child)
    assert "connected again" in child.messages
    assert child.messages.count("| holding") == 1


@slow
@pytest.mark.parametrize("since", ["the gate", "the start"])
def test_delay_with_loss(farm, gated, line, since):
    """Before the gate, the compiler itself crosses the line, there and back."""
    user = spread(farm, line)
    child = gated.hold(farm, **user) if since == "the gate" else gated.submit(farm, **user)
    line.delay, line.loss = 0.1, 0.02
    gated.assert_unharmed(farm, child)
    assert line.dropped
    assert workers_of(farm, "started") == ["far"]
    assert not farm.events(1, "step_stopped")


@slow
def test_the_coordinator_restarts(farm, gated, line):
    child = gated.hold(farm, **spread(farm, line))
    send_signal(farm.daemon_pid("coordinator"), signal.SIGKILL)
    read_until(child, "trying again")
    start_coordinator(farm, line)
    gated.assert_unharmed(farm, child)
    assert child.messages.count("connected again") == 1
