"""Builds one package cold for several Pythons. Wheelfarm gets one submit. Each other tool builds
for one Python after another, in one folder and with one cache. All environments are ready before.
"""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import environment
import processes
from builders import BUILDERS, Job
from chain import Result, run_case
from cluster import install_environment
from packages import BenchError
from report import TITLES


def add_options(add: Callable[..., object]) -> None:
    add("--versions", nargs="+", default=["3.11", "3.12", "3.13"], help="default: 3.11 3.12 3.13")


def time_wheelfarm(job: Job, versions: list[str], folder: Path) -> list[processes.Timing]:
    env = job.env | {"FARM_HOME": str(folder / "home")}
    what = [str(job.source)] if job.package.folder else [job.package.name]
    submit = ["farmctl", "submit", *what, "--arch", job.arch, "--no-check", "--python"]
    for version in versions:
        install_environment([*submit, version], env)
    log = job.out / "wheelfarm"
    command = [*submit, ",".join(versions), "--json", "--out", str(log)]
    timing = processes.timed(command, env, log, None)
    if timing.status or len(json.loads(log.with_suffix(".out").read_text())["wheels"]) != len(
        versions
    ):
        raise BenchError(f"Wheelfarm did not make every wheel; see {log}.err")
    return [timing]


def time_peer(tool: str, jobs: list[Job], folder: Path) -> list[processes.Timing]:
    timings = []
    for job in jobs:
        result = Result(tool, "cold")
        run_case(BUILDERS[tool](job, folder), result, None)
        if result.tally and result.tally.warning:
            raise BenchError(result.tally.warning)
        timings.append(processes.Timing(result.wall_s, result.cpu_s, 0))
    return timings


def job_for(job: Job, version: str, programs: Path) -> Job:
    python = environment.make_python(job.package, version)
    env = environment.common_variables(python, programs)
    environment.versions(job.package, python, [], env)  # which writes its bytecode
    (job.out / version).mkdir(exist_ok=True)
    return dataclasses.replace(job, python=python, env=env, out=job.out / version, equal_work=True)


def run(options: argparse.Namespace, job: Job, scratch: Path) -> int:
    jobs = [job_for(job, version, options.programs) for version in options.versions]
    print(f'{job.package.name} for "{job.arch}" and Python {", ".join(options.versions)},')
    print(f"on {environment.hardware()}\n")
    print("| Tool | Wall | CPU | Each Python's wall |\n| --- | ---: | ---: | --- |", flush=True)
    processes.become_subreaper()
    for tool in options.tools:
        folder = scratch / tool
        folder.mkdir()
        try:
            if tool == "wheelfarm":
                timings = time_wheelfarm(job, options.versions, folder)
            else:
                timings = time_peer(tool, jobs, folder)
        finally:
            processes.stop_descendants()
        wall, cpu = sum(t.wall for t in timings), sum(t.cpu for t in timings)
        each = ", ".join(f"{t.wall:,.0f} s" for t in timings) * (len(timings) > 1)
        print(f"| {TITLES[tool]} | {wall:,.0f} s | {cpu:,.0f} s | {each} |", flush=True)
    return 0
