"""Kills or freezes a worker in the middle of a step, and times how long the step takes to start on
another. The coordinator has its default lease.
"""

import argparse
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

import cluster
import environment
from calls import count
from packages import BenchError

# g++ takes some seconds to evaluate it.
SOURCE = """
constexpr long sum(long n) { long s = 0; for (long i = 0; i < n; i++) s += i; return s; }
constexpr long work() { long s = 0; for (long i = 0; i < 100; i++) s += sum(20000 + i); return s; }
static_assert(work() > 0);
"""
COMPILE = ["g++", "-std=c++17", "-fconstexpr-ops-limit=1000000000", "-c"]
FAULTS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
STARTS = ("step_started", "step_doubled")


def add_options(add: Callable[..., object]) -> None:
    add("--runs", type=count, default=3, help="of each fault; default: %(default)s")


def measure(options: argparse.Namespace, folder: Path, fault: signal.Signals) -> float:
    with cluster.running(folder, cluster.plain_variables(options.programs)) as farm:
        workers = {name: farm.add_worker(name, ["--slots", "1"], []) for name in ("a", "b")}
        (folder / "slow.cpp").write_text(SOURCE)
        words = [*COMPILE, str(folder / "slow.cpp"), "-o", str(folder / "slow.o")]
        build = farm.start("build", ["farmctl", "run", "--require-farm", "--", *words], [])
        cluster.wait_for(lambda: farm.status()["builds"], "the build")

        def starts() -> list[tuple[str, int]]:
            events = [event for event in farm.events(1) if event["type"] in STARTS]
            return [(event["data"]["worker"], event["time_ms"]) for event in events]

        first, _ = cluster.wait_for(starts, "the step")[0]
        workers[first].send_signal(fault)
        fault_ms = time.time() * 1000
        status = build.wait(cluster.PATIENCE_SECONDS)
        workers[first].kill()
        later = [time_ms for worker, time_ms in starts() if worker != first]
    if status or not later:
        raise BenchError(f"the build ended with status {status}, and {len(later)} later starts")
    return max(0.0, later[0] - fault_ms) / 1000


def run(options: argparse.Namespace, scratch: Path) -> int:
    print("| The worker is | Its step starts elsewhere after |\n| --- | --- |")
    for name, fault in FAULTS.items():
        times = [measure(options, scratch / f"{name}-{i}", fault) for i in range(options.runs)]
        print(f"| {name} ({fault.name}) | {', '.join(f'{s:.2f} s' for s in times)} |", flush=True)
    print(f"\n{environment.hardware()}; load average {os.getloadavg()[0]:.1f}.")
    return 0
