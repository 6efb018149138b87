"""Builds one package cold for several Pythons. Wheelfarm gets one submit. Each other tool builds
for one Python after another, in one folder and with one cache. All environments are ready before.
"""

import argparse
import dataclasses
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import environment
import processes
from builders import BUILDERS, Job, tally_of
from chain import Result, run_case
from cluster import install_environment
from packages import BenchError
from recording import events_of
from report import TITLES, number, summary

HEADER = """\
| Tool | Wall | CPU | Each Python's wall | Probe | Compiles that ran |
| --- | ---: | ---: | --- | ---: | ---: |"""


def add_options(add: Callable[..., object]) -> None:
    add("--versions", nargs="+", default=["3.11", "3.12", "3.13"], help="default: 3.11 3.12 3.13")


def time_wheelfarm(job: Job, versions: list[str], folder: Path) -> list[Result]:
    env = job.env | {"FARM_HOME": str(folder / "home")}
    what = [str(job.source)] if job.package.folder else [job.package.name]
    submit = ["farmctl", "submit", *what, "--arch", job.arch, "--no-check", "--python"]
    for version in versions:
        install_environment([*submit, version], env)
    log = job.out / "wheelfarm"
    command = [*submit, ",".join(versions), "--json", "--out", str(log)]
    timing = processes.timed(command, env, log, None)
    report = json.loads(log.with_suffix(".out").read_text()) if timing.status == 0 else {}
    if len(report.get("wheels", [])) != len(versions):
        raise BenchError(f"Wheelfarm did not make every wheel; see {log}.err")
    for version, build in zip(versions, report.get("builds", [report]), strict=True):
        events_of(build["id"], env, save_as=job.out / version / "wheelfarm.events")
    tally = tally_of(report)
    if tally.warning:
        raise BenchError(tally.warning)
    return [
        Result(
            "wheelfarm", "cold", "done", timing.wall, timing.cpu, tally, probe_ms=timing.probe_ms
        )
    ]


def time_peer(tool: str, jobs: list[Job], folder: Path) -> list[Result]:
    results = [Result(tool, "cold") for _ in jobs]
    for job, result in zip(jobs, results, strict=True):
        run_case(BUILDERS[tool](job, folder), result, None)
        if result.tally and result.tally.warning:
            raise BenchError(result.tally.warning)
        print(f"{job.out.name}: {summary(result)}", file=sys.stderr, flush=True)
    return results


def row(results: list[Result]) -> str:
    tallies = [result.tally for result in results if result.tally]
    total, cached = sum(t.total for t in tallies), sum(t.cached for t in tallies)
    cells = [
        TITLES[results[0].tool],
        f"{number(sum(result.wall_s for result in results))} s",
        f"{number(sum(result.cpu_s for result in results))} s",
        ", ".join(f"{number(result.wall_s)} s" for result in results if len(results) > 1),
        f"{number(statistics.mean(result.probe_ms for result in results))} ms",
        f"{total - cached} of {total}",
    ]
    if steps := tallies[0].counters.get("steps"):
        ran, shared = (sum(steps[kind].values()) for kind in ("ran", "cached"))
        cells[-1] += f", with {ran} of their {ran + shared} steps"
    return f"| {' | '.join(cells)} |"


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
    print(HEADER, flush=True)
    processes.become_subreaper()
    for tool in options.tools:
        folder = scratch / tool
        folder.mkdir()
        try:
            if tool == "wheelfarm":
                results = time_wheelfarm(job, options.versions, folder)
            else:
                results = time_peer(tool, jobs, folder)
        finally:
            processes.stop_descendants()
        print(row(results), flush=True)
    return 0
