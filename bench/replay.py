"""Runs the steps of real builds through the real scheduler, on a simulated farm, and compares the
time with the least that any scheduler could take: the longest chain, or the work over the cores.

The recorded builds are repeated until the work is some multiple of the longest chain on every core.
The copies are either one large build, or each a build of its own that gets a fair share.

Steps cannot be split, so that least time may be out of reach. The reference shows how near one gets
by knowing every time in advance: it starts the longest remaining chain first, whatever its build.
"""

import argparse
import heapq
import json
import math
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from calls import count
from packages import ROOT, BenchError

Step = dict[str, Any]
LOADS = (0.5, 1, 2, 4)
COLUMNS = (
    "Steps",
    "Work / cores",
    "Reference",
    "One build, guessed",
    "learned",
    "Many, guessed",
    "learned",
)
RECORDED = ROOT / "bench/steps"


def add_options(add: Callable[..., object]) -> None:
    add(
        "logs",
        type=Path,
        nargs="*",
        metavar="LOG",
        help="a cold build's `farmctl logs --json`; default: those in bench/steps",
    )
    add("--workers", type=count, default=1000, help="default: %(default)s")
    add("--cores", type=count, default=16, help="of each, with 4 GiB a core; default: %(default)s")


def read_steps(log: Path) -> list[Step]:
    """Those that ran, each after its `links`, which become positions in the list."""
    try:
        lines = log.read_text(encoding="utf-8-sig").splitlines()
        events = [json.loads(line) for line in lines if line.strip()]
        ended = [event["data"] for event in events if event["type"] == "step_finished"]
        ran = {(step["plan"], step["step"]): step for step in ended if not step["cached"]}
        positions = {key: position for position, key in enumerate(sorted(ran))}
        steps = []
        for plan, index in positions:
            step = ran[plan, index]
            links = [positions[plan, link] for link in step["links"] if (plan, link) in ran]
            steps.append(step | {"links": links, "wall_ms": max(1, step["wall_ms"])})
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{log} is not what `farmctl logs --json` prints: {error!r}") from error
    if not steps:
        raise BenchError(f"no step ran in {log}; record a build with an empty cache")
    return steps


def longest_chain(steps: list[Step]) -> int:
    ends: list[int] = []
    for step in steps:
        ends.append(step["wall_ms"] + max((ends[link] for link in step["links"]), default=0))
    return max(ends)


def reference(recordings: list[list[Step]], rounds: int, cores: int) -> int:
    """List scheduling of `rounds` copies with the true times. Memory and transfers are free."""
    steps = [step for recording in recordings for step in recording]
    dependents: list[list[int]] = []
    for recording in recordings:
        first = len(dependents)
        dependents += [[] for _ in recording]
        for position, step in enumerate(recording, first):
            for link in step["links"]:
                dependents[first + link].append(position)
    chains = [0] * len(steps)
    for i in reversed(range(len(steps))):
        chains[i] = steps[i]["wall_ms"] + max((chains[j] for j in dependents[i]), default=0)

    missing = [[len(step["links"]) for step in steps] for _ in range(rounds)]
    firsts = [i for i, step in enumerate(steps) if not step["links"]]
    ready = sorted((-chains[i], copy, i) for copy in range(rounds) for i in firsts)
    running: list[tuple[int, int, int]] = []
    now = 0
    while ready or running:
        while ready and len(running) < cores:
            _, copy, i = heapq.heappop(ready)
            heapq.heappush(running, (now + steps[i]["wall_ms"], copy, i))
        now = running[0][0]
        while running and running[0][0] == now:
            _, copy, i = heapq.heappop(running)
            for j in dependents[i]:
                missing[copy][j] -= 1
                if not missing[copy][j]:
                    heapq.heappush(ready, (-chains[j], copy, j))
    return now


def simulate(options: argparse.Namespace, farm: dict[str, Any], steps: int) -> int:
    done = subprocess.run(
        [options.programs / "bench-replay"],
        input=json.dumps(farm),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    result = json.loads(done.stdout)
    if result["done"] != steps:
        raise BenchError(f"only {result['done']} of {steps} steps were done")
    return int(result["ms"])


def run(options: argparse.Namespace, _scratch: Path) -> int:
    logs = options.logs or sorted(RECORDED.glob("*.events"))
    recordings = [read_steps(log) for log in logs]
    chain = max(map(longest_chain, recordings))
    work = sum(step["wall_ms"] for steps in recordings for step in steps)
    cores = options.workers * options.cores
    farm = {"workers": options.workers, "slots": options.cores, "memory_bytes": options.cores << 32}
    print(f"{options.workers:,} workers of {options.cores} cores.")
    print(f"The longest chain is {chain / 1000:.1f} s.\n")
    print(f"| {' | '.join(COLUMNS)} |\n|{' ---: |' * len(COLUMNS)}")
    for load in LOADS:
        rounds = math.ceil(load * chain * cores / work)
        steps, copies = rounds * sum(map(len, recordings)), rounds * len(recordings)
        least = max(chain, rounds * work / cores)
        cells = [f"{steps:,}", f"{rounds * work / cores / 1000:.1f} s"]
        cells.append(f"{reference(recordings, rounds, cores) / least - 1:+.1%}")
        for builds in (1, copies):
            for learned in (False, True):
                case = {"recordings": recordings, "copies": copies, "builds": builds}
                took = simulate(options, farm | case | {"learned": learned}, steps)
                cells.append(f"{took / least - 1:+.1%}")
        print(f"| {' | '.join(cells)} |", flush=True)
    return 0
