"""Builds one package cold on several small workers that join over TLS, and on one worker with all
their cores on a Unix socket. Each worker is pinned to its cores, and starts with an empty home.
"""

import argparse
import collections
import itertools
import json
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import cluster
import environment
import processes
from builders import Job, Wheelfarm
from calls import count
from packages import BenchError, fresh_copy


def add_options(add: Callable[..., object]) -> None:
    add("--workers", type=count, default=4, help="default: %(default)s")
    add("--cores", type=count, default=4, help="of each; default: %(default)s")
    add("--runs", type=count, default=1, help="the two farms take turns; default: %(default)s")


def core_groups(workers: int, cores: int) -> list[list[int]]:
    """Threads of one core stay together, as they would on machines of their own."""

    def siblings(cpu: int) -> str:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")
        return path.read_text() if path.exists() else ""

    cpus = sorted(os.sched_getaffinity(0), key=lambda cpu: (siblings(cpu), cpu))
    if len(cpus) < workers * cores:
        raise BenchError(f"{workers} workers of {cores} cores need more than these {len(cpus)}")
    return [cpus[i * cores : (i + 1) * cores] for i in range(workers)]


def build(
    job: Job, folder: Path, groups: list[list[int]], tls: bool
) -> tuple[processes.Timing, str]:
    """Gives the wheel's sha256 too."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // len(groups) >> 20
    every_core = [*itertools.chain(*groups)]
    with cluster.running(folder, job.env, tls, every_core) as farm:
        for number, group in enumerate(groups, 1):
            farm.add_worker(f"worker-{number}", ["--memory", f"{memory}M"], group)
        builder = Wheelfarm(job, folder)
        builder.env = farm.env
        fresh_copy(job.source, builder.copy)
        log = job.out / folder.name
        timing = processes.timed(builder.command(log), builder.env, log, None)
        if timing.status:
            raise BenchError(f"status {timing.status}; see {log}.err")
        tally = builder.tally(log)
        if tally.warning:
            raise BenchError(tally.warning)
        events = farm.events(tally.counters["id"])
    ran = [event["data"].get("worker") for event in events if event["type"] == "step_finished"]
    steps = json.dumps(collections.Counter(filter(None, ran)))
    print(f"{folder.name}: {timing.wall:.1f} s; steps by worker: {steps}", file=sys.stderr)
    return timing, tally.counters["wheels"][0]["sha256"]


def run(options: argparse.Namespace, job: Job, scratch: Path) -> int:
    groups = core_groups(options.workers, options.cores)
    farms = {
        f"1 of {options.workers * options.cores}, Unix socket": (
            [[*itertools.chain(*groups)]],
            False,
        ),
        f"{options.workers} of {options.cores}, TLS": (groups, True),
    }
    timings = collections.defaultdict(list)
    wheels = set()
    for number in range(1, options.runs + 1):
        for name, (its_groups, tls) in farms.items():
            folder = scratch / f"{'spread' if tls else 'single'}-{number}"
            timing, wheel = build(job, folder, its_groups, tls)
            timings[name].append(timing)
            wheels.add(wheel)
    print("| Workers and their cores | Wall | CPU | Each run's wall |\n| --- | ---: | ---: | --- |")
    walls = []
    for name, runs in timings.items():
        walls.append(statistics.median(run.wall for run in runs))
        cpu = statistics.median(run.cpu for run in runs)
        each = ", ".join(f"{run.wall:.1f} s" for run in runs)
        print(f"| {name} | {walls[-1]:.1f} s | {cpu:.1f} s | {each} |")
    print(
        f"\nThe small workers took {walls[1] / walls[0] - 1:+.0%} against the large one."
        f" The wheels {'are equal' if len(wheels) == 1 else 'differ'}."
        f"\n{job.package.name} for {job.arch}; {environment.hardware()};"
        f" load average {os.getloadavg()[0]:.1f}. Event logs are in {job.out}."
    )
    return int(len(wheels) != 1)
