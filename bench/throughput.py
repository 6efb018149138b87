"""Queues trivial steps on a coordinator that has two cores, and lets workers that do no work answer
them. Every step misses the cache, and is committed. For comparison it queues a tenth of the steps:
once, and ten times in a row, which leaves the databases as large as the whole queue does.
"""

import argparse
import json
import os
import re
import shutil
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cluster
import environment
import processes
from calls import count
from packages import BenchError

COORDINATOR_CORES = 2


def add_options(add: Callable[..., object]) -> None:
    add("--thousands", type=count, default=100, help="of steps; default: %(default)s")
    add("--plan-steps", type=count, default=10, help="steps to a compile; default: %(default)s")
    add("--workers", type=count, default=16, help="of 16 slots each; default: %(default)s")
    add("--runs", type=count, default=3, help="the median is shown; default: %(default)s")


@dataclass(frozen=True)
class Figures:
    wall_s: float
    cpu_s: float
    peak_bytes: int


def measure(options: argparse.Namespace, folder: Path, queues: int, steps: int) -> Figures:
    env = cluster.plain_variables(options.programs)
    cores = sorted(os.sched_getaffinity(0))[:COORDINATOR_CORES]
    wall_ms = 0
    with cluster.running(folder, env, cores=cores) as farm:
        for number in range(queues):
            shape = map(str, [1 + number * steps, steps, options.plan_steps, options.workers, 16])
            command = ["bench-load", farm.address, str(folder / "store"), *shape]
            result = json.loads(environment.output_of(command, env))
            if result["ran"] != steps:
                raise BenchError(f"{result['ran']} of {steps} steps ran")
            wall_ms += result["queue_ms"] + result["run_ms"]
        cpu_s = processes.descendants()[farm.coordinator.pid]
        status = Path(f"/proc/{farm.coordinator.pid}/status").read_text()
    shutil.rmtree(folder)
    return Figures(wall_ms / 1000, cpu_s, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024)


def run(options: argparse.Namespace, scratch: Path) -> int:
    whole = options.thousands * 1000
    runs: dict[tuple[int, int], list[Figures]] = {
        case: [] for case in [(1, whole // 10), (10, whole // 10), (1, whole)]
    }
    for _ in range(options.runs):
        for case, figures in runs.items():
            figures.append(measure(options, scratch / "farm", *case))
    print("| Steps queued | Wall | Steps a second | Coordinator's CPU | Its peak memory |")
    print("| ---: | ---: | ---: | ---: | ---: |")
    walls = []
    for (queues, steps), figures in runs.items():
        wall = statistics.median(f.wall_s for f in figures)
        walls.append(wall / queues)
        print(
            f"| {f'{queues} times ' if queues > 1 else ''}{steps:,} | {wall:.1f} s"
            f" | {queues * steps / wall:,.0f} | {statistics.median(f.cpu_s for f in figures):.1f} s"
            f" | {max(f.peak_bytes for f in figures) / 1e6:.0f} MB |"
        )
    print(
        f"\nThe whole queue took {walls[2] / walls[1]:.1f} times as long as one of the ten, and"
        f" {walls[2] / walls[0]:.1f} times as long as a tenth on an empty store."
        f"\n{environment.hardware()}; load average {os.getloadavg()[0]:.1f}."
    )
    return 0
