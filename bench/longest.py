"""Compiles one file of a package, alone: with `nvcc --threads 0`, and through `farmctl run` with an
empty home. The command is the one that the package's own build makes. The two take turns.
"""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

import environment
import fill
import processes
from builders import Job, Launcher
from calls import count
from packages import BenchError, fresh_copy


class NoteTaker(Launcher):
    program = "env"


def add_options(add: Callable[..., object]) -> None:
    add("--file", help="the source's name; default: that of the package's longest compile")
    add("--runs", type=count, default=1, help="the median is shown; default: %(default)s")


def find_compile(job: Job, name: str, folder: Path) -> tuple[str, list[str]]:
    """Its working folder, and nvcc's arguments."""
    folder.mkdir()
    builder = NoteTaker(job, folder)
    fresh_copy(job.source, builder.copy)
    builder.prepare()
    for cwd, _, _, compiler, *words in fill.read_notes(builder.take_notes(folder / "wheels")):
        if compiler.endswith("nvcc") and any(Path(word).name == name for word in words):
            return cwd, words
    raise BenchError(f"nvcc compiles no {name} in {job.package.name}")


def measure(command: list[str], env: dict[str, str], log: Path) -> float:
    try:
        timing = processes.timed(command, env, log, None)
    finally:
        processes.stop_descendants()
    if timing.status:
        raise BenchError(f"status {timing.status}; see {log}.err")
    return timing.wall


def run(options: argparse.Namespace, job: Job, scratch: Path) -> int:
    name = options.file or job.package.longest
    cwd, words = find_compile(job, name, scratch / "notes")
    launchers = {"nvcc --threads 0": [], "Wheelfarm": ["farmctl", "run", "--require-farm", "--"]}
    walls: dict[str, list[float]] = {title: [] for title in launchers}
    processes.become_subreaper()
    for number in range(options.runs):
        env = job.env | {"FARM_HOME": str(scratch / f"home-{number}")}
        for title, launcher in launchers.items():
            command = ["env", "-C", cwd, *launcher, "nvcc", *words, "--threads", "0"]
            walls[title].append(measure(command, env, job.out / f"{title.split()[0]}-{number}"))

    print(f'{name} for "{job.arch}", on {environment.hardware()}\n')
    print("| Compiler | Wall | Each run |\n| --- | ---: | --- |")
    for title, runs in walls.items():
        each = ", ".join(f"{wall:.1f} s" for wall in runs)
        print(f"| {title} | {statistics.median(runs):.1f} s | {each} |")
    theirs, ours = map(statistics.median, walls.values())
    print(f"\nWheelfarm is {theirs / ours:.2f} times as fast.")
    return 0
