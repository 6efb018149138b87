"""Times commands together with the daemons that they start.

The calling process becomes a subreaper, so a daemon stays its descendant. CPU time is then that of
the descendants already reaped, plus that of the living ones.
"""

import contextlib
import ctypes
import math
import os
import resource
import signal
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 10
PROBE_SECONDS = 10


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    status: int | None  # None: still running at the deadline
    probe_ms: float  # the mean while it ran


def become_subreaper() -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants() -> dict[int, float]:
    """Each one's CPU seconds, with those of the children that it has reaped."""
    children: dict[int, list[tuple[int, int]]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            ticks = sum(map(int, fields[11:15]))
            children.setdefault(int(fields[1]), []).append((int(path.name), ticks))
    found = {}
    parents = [os.getpid()]
    while parents:
        for pid, ticks in children.pop(parents.pop(), []):
            found[pid] = ticks / os.sysconf("SC_CLK_TCK")
            parents.append(pid)
    return found


def own_cpu_seconds_of(pid: int) -> float:
    """Without its children's."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")


def own_cpu_seconds() -> float:
    """That of the living descendants, without their children's."""
    seconds = 0.0
    for pid in descendants():
        with contextlib.suppress(OSError):
            seconds += own_cpu_seconds_of(pid)
    return seconds


def cpu_seconds() -> float:
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    return reaped.ru_utime + reaped.ru_stime + sum(descendants().values())


def probe() -> float:
    """The CPU milliseconds of a fixed loop. A virtual machine's speed can change during a run."""
    start = time.thread_time()
    sum(number * number for number in range(500_000))
    return (time.thread_time() - start) * 1000


def wait_until(process: subprocess.Popen[bytes], deadline: float | None) -> list[float]:
    """Probes meanwhile. Popen.wait() with a timeout polls, which would add up to 50 ms."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    probes: list[float] = []
    while True:
        left = math.inf if deadline is None else deadline - time.monotonic()
        waiter.join(min(max(0, left), PROBE_SECONDS))
        if not waiter.is_alive() or left <= PROBE_SECONDS:
            return probes
        probes.append(probe())


def timed(command: list[str], env: dict[str, str], log: Path, deadline: float | None) -> Timing:
    """Writes LOG.out and LOG.err. After the deadline, the caller must stop_descendants()."""
    with log.with_suffix(".out").open("wb") as out, log.with_suffix(".err").open("wb") as err:
        cpu, start = cpu_seconds(), time.monotonic()
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        probes = wait_until(process, deadline)
        status, wall, cpu = process.returncode, time.monotonic() - start, cpu_seconds() - cpu
        return Timing(wall, cpu, status, statistics.mean([*probes, probe()]))


def signal_descendants(number: int) -> None:
    for pid in descendants():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def stop_descendants() -> None:
    """Asks all to end, kills those that do not, and reaps them."""
    signal_descendants(signal.SIGTERM)
    patience = time.monotonic() + GRACE_SECONDS
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if time.monotonic() > patience:
                signal_descendants(signal.SIGKILL)
            time.sleep(0.02)
