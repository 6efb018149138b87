"""Builds vLLM's `core` profile cold, then again, then from a copy with one kernel line changed.

Exit status 1 if the last build ran a step of any other file.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import environment
import processes
from packages import (
    HOME,
    PACKAGES,
    BenchError,
    Package,
    download_sdist,
    edit_kernel,
    fresh_copy,
    read_recipe,
    unpack_sdist,
)
from recording import Step, events_of, longest_chain, read_steps

VLLM = Package(
    "vllm-0.24.0",
    "csrc/libtorch_stable/pos_encoding_kernels.cu",
    "arr[x_index] = static_cast<scalar_t>(x_f * cos_f - y_f * sin_f);",
    "arr[x_index] = static_cast<scalar_t>(__fmul_rn(x_f, cos_f) - __fmul_rn(y_f, sin_f));",
)


@dataclass
class Case:
    title: str
    timing: processes.Timing
    steps: list[Step]

    def chain_s(self) -> float:
        return longest_chain(self.steps) / 1000 if self.steps else 0

    def row(self) -> str:
        return (
            f"| {self.title} | {self.timing.wall:,.2f} s | {self.timing.cpu:,.1f} s "
            f"| {len(self.steps)} | {self.chain_s():,.1f} s |"
        )


def add_options(add: Callable[..., object]) -> None:
    add("--arch", default="9.0", help="default: %(default)s")
    add("--like", type=Path, help="an interpreter with the build requirements; needs no network")
    add("--sdist", type=Path, help="default: from the index")
    add("--tree", action="append", default=[], metavar="DEST=PATH", help="as for farmctl submit")
    add("--home", type=Path, help="a FARM_HOME to keep, so that a stopped run goes on")
    add("--out", type=Path, default=HOME / "vllm", help="for the wheels and logs")
    add("--sample", action="store_true", help="try all this on kernels/sample, in seconds")


def submit(title: str, words: list[str], env: dict[str, str], out: Path) -> Case:
    log = out / title.replace(" ", "-")
    command = ["farmctl", "submit", *words, "--no-check", "--json", "--out", str(log)]
    timing = processes.timed(command, env, log, None)
    if timing.status:
        raise BenchError(f"the case '{title}' failed; see {log}.err")
    report = json.loads(log.with_suffix(".out").read_text())
    events = log.with_suffix(".events")
    events_of(report["id"], env, save_as=events)
    if title == "cold" and (report["compiles"]["cached"] or report["cached"]):
        title = f"cold, but for {report['compiles']['cached']} compiles"
    case = Case(title, timing, read_steps(events) if report["steps"]["ran"] else [])
    print(case.row(), flush=True)
    return case


def prepare(options: argparse.Namespace, package: Package, copy: Path) -> list[str]:
    """Fills `copy` with the source, and gives what to submit."""
    if package.folder:
        fresh_copy(package.folder, copy)
        return [str(copy)]
    sdist = options.sdist or download_sdist(package, options.like or Path(sys.executable))
    unpack_sdist(sdist, read_recipe(package), copy)
    time.sleep(2)  # farmctl remembers no digest of a newer file, and a user's fork is older
    trees = [f"--tree={tree}" for tree in options.tree]
    return [package.name, "--profile", "core", "--source", str(copy), *trees]


def run(options: argparse.Namespace, scratch: Path) -> int:
    package = PACKAGES["sample"] if options.sample else VLLM
    env = environment.common_variables(Path(sys.executable), options.programs)
    env["FARM_HOME"] = str(options.home or scratch / "home")
    words = [*prepare(options, package, scratch / "source"), "--arch", options.arch]
    if options.like:
        words += ["--like", str(options.like)]
    options.out.mkdir(parents=True, exist_ok=True)

    print("| Case | Wall | CPU | Steps that ran | Their longest chain |")
    print("| --- | ---: | ---: | ---: | ---: |", flush=True)
    processes.become_subreaper()
    try:
        submit("cold", words, env, options.out)
        submit("again", words, env, options.out)
        edit_kernel(package, scratch / "source")
        edited = submit("one kernel line", words, env, options.out)
    finally:
        processes.stop_descendants()

    files = sorted({Path(step["source"]).name for step in edited.steps})
    rest = edited.timing.wall - edited.chain_s()
    print(f"\nThe edit ran steps of {', '.join(files) or 'no file'}; the rest took {rest:.1f} s.")
    return int(files != [Path(package.kernel).name])
