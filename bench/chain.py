"""One tool's cases, run in turn by a process of their own."""

import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from builders import BUILDERS, Builder, Job, Tally
from packages import BenchError, edit_kernel, edit_readme, fresh_copy
from processes import become_subreaper, own_cpu_seconds, stop_descendants, timed

CASES = {
    "cold": "cold",
    "again": "the same submit again",
    "warm": "warm, from a fresh copy",
    "readme": "one edited README line",
    "edit": "one edited kernel line",
}


@dataclass(frozen=True)
class Chain:
    tool: str
    cases: list[str]


@dataclass
class Result:
    tool: str
    case: str
    state: str = "not run"  # or "done", "failed", or "stopped" by the time limit
    wall_s: float = 0
    cpu_s: float = 0
    tally: Tally | None = None
    error: str = ""
    daemons_cpu_s: float = 0  # their own, since they started


def chains_of(tool: str, wanted: list[str], split: bool) -> list[Chain]:
    """The cold case fills the cache, unless `split` gives the later cases a cache of their own.

    Split chains share the machine, so a tool with no cache does not repeat its one piece of work.
    """
    builder = BUILDERS[tool]
    cases = [case for case in builder.cases if case in wanted]
    if not builder.has_cache:
        return [Chain(tool, [case]) for case in (cases[:1] if split else cases)]
    if split:
        parts = ([case for case in cases if (case == "cold") == cold] for cold in (True, False))
        return [Chain(tool, part) for part in parts if part]
    return [Chain(tool, list(dict.fromkeys(["cold", *cases])))] if cases else []


def set_up(builder: Builder, case: str) -> None:
    if case == "again":
        return
    stop_descendants()
    fresh_copy(builder.job.source, builder.copy)
    builder.prepare()
    if case == "edit":
        edit_kernel(builder.job.package, builder.copy)
    if case == "readme":
        edit_readme(builder.copy)


def check_cache(case: str, tally: Tally) -> None:
    """Flags a case that did not measure what its name says."""
    ran, expected = tally.total - tally.cached, int(case == "edit")
    if case != "cold" and ran != expected and not tally.warning:
        tally.warning = f"{ran} compiles ran, where {expected} should have"


def fill_cache(builder: Builder, deadline: float | None) -> bool:
    """False if the time ran out."""
    set_up(builder, "cold")
    log = builder.job.out / f"{builder.program}-fill"
    command = builder.fill_command(builder.copy.with_name("wheels"))
    if status := timed(command, builder.env, log, deadline).status:
        raise BenchError(f"status {status} while filling the cache; see {log}.err")
    return status == 0


def run_case(builder: Builder, result: Result, deadline: float | None) -> None:
    set_up(builder, result.case)
    log = builder.job.out / f"{result.tool}-{result.case}"
    wheels = log if result.tool == "wheelfarm" else builder.copy.with_name("wheels")
    timing = timed(builder.command(wheels), builder.env, log, deadline)
    result.wall_s, result.cpu_s = round(timing.wall, 3), round(timing.cpu, 3)
    result.daemons_cpu_s = own_cpu_seconds()
    if timing.status is None:
        result.state = "stopped"
        return
    if timing.status:
        raise BenchError(f"status {timing.status}; see {log}.err and {log.name}.out")
    result.tally = builder.tally(log)
    if builder.has_cache:
        check_cache(result.case, result.tally)
    result.state = "done"


def results_of(chain: Chain, job: Job, folder: Path, deadline: float | None) -> Iterator[Result]:
    builder = BUILDERS[chain.tool](job, folder)
    filled = not builder.has_cache
    for case in chain.cases:
        if deadline is not None and time.monotonic() >= deadline:
            return
        result = Result(chain.tool, case)
        try:
            filled = filled or (case != "cold" and fill_cache(builder, deadline))
            if filled or case == "cold":
                run_case(builder, result, deadline)
        except (BenchError, OSError, subprocess.CalledProcessError) as error:
            result.state, result.error = "failed", str(error)
        yield result
        if not (filled := filled or result.state == "done"):
            return


def run_chain(
    chain: Chain, job: Job, folder: Path, deadline: float | None, parent: Connection
) -> None:
    """SIGTERM ends it, with everything that it started."""
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    become_subreaper()
    try:
        for result in results_of(chain, job, folder, deadline):
            parent.send(result)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stop_descendants()
