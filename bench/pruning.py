"""Compares the CPU time of a package's own build, for all the architectures that it hard-codes,
with Wheelfarm's for --arch alone. The two do not do equal work.

Exit status 1 if a build fails, or Wheelfarm's pruned nothing.
"""

import argparse
import dataclasses
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import environment
import processes
from builders import BUILDERS, Job
from chain import Result, run_case
from packages import BenchError, fresh_copy

TOOLS = {"wheelfarm": "Wheelfarm, pruned", "pip": "its own, by pip"}
# What the sample, which follows --arch, is made to hard-code.
SAMPLE_FLAGS = " ".join(f"-gencode=arch=compute_{n},code=sm_{n}" for n in (75, 80, 86, 89))


def add_options(add: Callable[..., object]) -> None:
    add("--only", choices=TOOLS, help="run one build; the other's result may be in --out")


def hard_code_sample(job: Job, source: Path) -> Job:
    fresh_copy(job.source, source)
    job.recipe.variables["NVCC_APPEND_FLAGS"] = SAMPLE_FLAGS
    recipe = {"source": {"path": "."}, "prune": True, "env": job.recipe.variables}
    (source / "recipe.yaml").write_text(json.dumps(recipe))
    return dataclasses.replace(job, source=source)


def measure(tool: str, job: Job, folder: Path, limit: float | None) -> dict[str, Any]:
    folder.mkdir()
    result = Result(tool, "cold")
    try:
        deadline = None if limit is None else time.monotonic() + limit
        run_case(BUILDERS[tool](job, folder), result, deadline)
    finally:
        processes.stop_descendants()
    return dataclasses.asdict(result)


def row(result: dict[str, Any]) -> str:
    over = "" if result["state"] == "done" else "over "
    return (
        f"| {TOOLS[result['tool']]} | {over}{result['wall_s']:,.1f} s "
        f"| {over}{result['cpu_s']:,.1f} s |"
    )


def conclude(results: dict[str, Any]) -> None:
    ours, theirs = results.get("wheelfarm"), results.get("pip")
    if not ours or ours["state"] != "done":
        return
    pruned = ours["tally"]["counters"].get("pruned")
    if not pruned or not pruned["calls"]:
        raise BenchError("Wheelfarm pruned no call")
    print(
        f"\nWheelfarm kept {' '.join(pruned['kept'])}, and dropped {' '.join(pruned['dropped'])}."
    )
    if theirs:
        least = "" if theirs["state"] == "done" else "at least "
        print(f"Its own build takes {least}{theirs['cpu_s'] / ours['cpu_s']:.1f} times the CPU.")


def run(options: argparse.Namespace, job: Job, scratch: Path) -> int:
    if job.package.folder:
        job = hard_code_sample(job, scratch / "sample")
    versions = environment.versions(job.package, job.python, [], job.env)
    setting = f'{job.package.name} for "{job.arch}", on {environment.hardware()}; ' + ", ".join(
        f"{name} {version}" for name, version in versions.items()
    )
    processes.become_subreaper()
    results = {}
    for tool in TOOLS:
        saved = job.out / f"pruning-{tool}.json"
        if options.only in (None, tool):
            result = measure(tool, job, scratch / tool, options.time_limit)
            saved.write_text(json.dumps({"setting": setting, "result": result}))
        if saved.exists() and (kept := json.loads(saved.read_text()))["setting"] == setting:
            results[tool] = kept["result"]

    print(f"{setting}\n\n| Build | Wall | CPU |\n| --- | ---: | ---: |")
    print(*map(row, results.values()), sep="\n")
    conclude(results)
    return 0
