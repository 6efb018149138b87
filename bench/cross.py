"""Builds a recipe for x86_64 and then for aarch64 on this x86_64 machine, and compares the times.
Both start with their environment installed and no compile cached. The checks are timed apart.

Exit status 1 if a build or its imports fail, or a step came from the cache.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import environment
import processes
from cluster import install_environment, plain_variables
from environment import output_of
from packages import BenchError

PLATFORMS = ("x86_64", "aarch64")


def add_options(add: Callable[..., object]) -> None:
    add("--recipe", default="causal-conv1d-1.7.0", help="default: %(default)s")
    add("--arch", default="9.0", help="default: %(default)s")
    add("--home", type=Path, help="a FARM_HOME, whose cache is emptied; default: a new one")


def timed(command: list[str], env: dict[str, str]) -> tuple[float, Any]:
    start = time.monotonic()
    done = subprocess.run([*command, "--json"], env=env, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise BenchError(f"{' '.join(command)} failed")
    return time.monotonic() - start, json.loads(done.stdout)


def measure(submit: list[str], env: dict[str, str]) -> tuple[float, float]:
    """The seconds of the build, and of its check."""
    output_of(["farmctl", "cache", "gc", "--to", "1K"], env)  # or the two would share some steps
    install_environment(submit, env)
    build_s, report = timed(submit, env)
    if report["cached"] or report["compiles"]["cached"] or report["steps"]["cached"]:
        raise BenchError(f"build {report['id']} was not cold")
    check_s, checked = timed(["farmctl", "check", str(report["id"])], env)
    if checked["wheels"][0]["checks"]["imports"] != "passed":
        raise BenchError(f"the imports of build {report['id']} were not checked")
    return build_s, check_s


def run(options: argparse.Namespace, scratch: Path) -> int:
    env = plain_variables(options.programs)
    env["FARM_HOME"] = str((options.home or scratch / "home").absolute())
    submit = ["farmctl", "submit", options.recipe, "--arch", options.arch, "--no-check"]
    submit += ["--out", str(scratch), "--platform"]
    processes.become_subreaper()
    try:
        times = [measure([*submit, platform], env) for platform in PLATFORMS]
    finally:
        processes.stop_descendants()
    print(f'{options.recipe} for "{options.arch}", on {environment.hardware()}\n')
    print("| Platform | Build | Check, with installing for it |\n| --- | ---: | ---: |")
    for platform, (build_s, check_s) in zip(PLATFORMS, times, strict=True):
        print(f"| {platform} | {build_s:,.0f} s | {check_s:,.0f} s |")
    print(f"\nThe cross build takes {times[1][0] / times[0][0]:.2f} times as long.")
    return 0
