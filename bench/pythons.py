"""Builds a recipe for one Python version and then for another, with an empty cache, and counts
each file's device steps that the second build had to run. Exit status 1 if there were any.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import environment
import processes
from packages import BenchError
from recording import events_of

DEVICE_TOOLS = {"cudafe++", "cicc", "ptxas", "fatbinary"}


def add_options(add: Callable[..., object]) -> None:
    add("--recipe", default="causal-conv1d-1.7.0", help="default: %(default)s")
    add("--versions", nargs=2, default=["3.11", "3.12"], help="default: 3.11 3.12")
    add("--arch", default="9.0", help="default: %(default)s")


def build(
    options: argparse.Namespace, version: str, env: dict[str, str], out: Path
) -> Counter[str]:
    """How many device steps ran for each file that has any."""
    command = ["farmctl", "submit", options.recipe, "--python", version, "--arch", options.arch]
    done = subprocess.run(
        [*command, "--json", "--out", out], env=env, stdout=subprocess.PIPE, check=False
    )
    if done.returncode:
        raise BenchError(f"the build for Python {version} failed")
    ran: Counter[str] = Counter()
    for event in events_of(json.loads(done.stdout)["id"], env):
        if event["type"] == "step_finished" and event["data"]["tool"] in DEVICE_TOOLS:
            ran[Path(event["data"]["source"]).name] += not event["data"]["cached"]
    return ran


def run(options: argparse.Namespace, scratch: Path) -> int:
    env = environment.common_variables(Path(sys.executable), options.programs)
    env["FARM_HOME"] = str(scratch / "home")
    processes.become_subreaper()
    try:
        first, second = (build(options, version, env, scratch) for version in options.versions)
    finally:
        processes.stop_descendants()
    if not first:
        raise BenchError(f"{options.recipe} has no device steps")
    print("| File | Device steps that ran for Python {} | Then for {} |".format(*options.versions))
    print("| --- | ---: | ---: |")
    for name in sorted(first):
        print(f"| `{name}` | {first[name]} | {second[name]} |")
    return int(any(second.values()))
