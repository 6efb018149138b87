"""Times single compiler calls inside a running `farmctl run`: hits beside ccache's and sccache's,
and misses, with the headers already stored, beside the plain compiler.

The tools take turns, so that a busy machine slows them alike.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import environment
import peers
import processes
from environment import output_of
from packages import PACKAGES, BenchError
from processes import Timing
from recording import events_of

TOOLS = ("wheelfarm", "ccache", "sccache")
HEADERS = {"torch/extension.h": "torch-scatter-2.1.2", "vector": "sample"}  # whose environment
TORCH_INCLUDES = """
import json, sysconfig
from torch.utils.cpp_extension import include_paths
print(json.dumps([*include_paths(), sysconfig.get_path("include")]))
"""
# Hands over its variables, and keeps `farmctl run` going until its input ends.
HOLDER = "import json, os; print(json.dumps(dict(os.environ)), flush=True); os.read(0, 1)"


@dataclass(frozen=True)
class Compiler:
    name: str
    source: str
    flags: str
    qualifier: str


COMPILERS = (
    Compiler("g++", "a.cpp", "-fPIC", ""),
    Compiler("nvcc", "a.cu", "-Xcompiler -fPIC --expt-relaxed-constexpr -arch=sm_90", "__global__"),
)


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 9999")
    return int(text)


def add_options(add: Callable[..., object]) -> None:
    add("--header", choices=HEADERS, default="torch/extension.h", help="default: %(default)s")
    add("--hits", type=count, default=20, help="for each tool and compiler; default: %(default)s")
    add("--misses", type=count, default=3, help="likewise; default: %(default)s")


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.package = PACKAGES[HEADERS[options.header]]
        self.python = options.python or environment.make_python(self.package)
        self.env = environment.common_variables(self.python, options.programs)
        environment.need_peers(options.tools, self.env)
        for name in ("ccache", "sccache"):
            (scratch / name).mkdir()
        self.env |= peers.ccache_variables(scratch / "ccache")
        self.env |= peers.sccache_variables(scratch / "sccache")
        self.env["FARM_HOME"] = str(scratch / "home")
        self.run_env: dict[str, str] = {}
        self.includes: list[str] = []
        if self.package.needs_torch:
            self.includes = json.loads(
                output_of([str(self.python), "-c", TORCH_INCLUDES], self.env)
            )
        self.timings: dict[tuple[str, str, str], list[Timing]] = defaultdict(list)
        self.edits = 0

    def edit(self, compiler: Compiler) -> None:
        """The new code reaches every step."""
        self.edits += 1
        code = f"{compiler.qualifier} void set(int *x) {{ *x = {self.edits}; }}"
        (self.scratch / compiler.source).write_text(f"#include <{self.options.header}>\n{code}\n")

    def call(self, case: str, compiler: Compiler, tool: str) -> None:
        output, log = self.scratch / "a.o", self.scratch / "call"
        output.unlink(missing_ok=True)
        command = [tool] if tool in ("ccache", "sccache") else []
        command += [compiler.name, "-O2", "-std=c++17", *compiler.flags.split()]
        command += [f"-I{folder}" for folder in self.includes]
        command += ["-c", str(self.scratch / compiler.source), "-o", str(output)]
        timing = processes.timed(
            command, self.run_env if tool == "wheelfarm" else self.env, log, None
        )
        if timing.status or not output.exists():
            messages = log.with_suffix(".err").read_text(errors="replace")[-1000:]
            raise BenchError(f"{compiler.name} failed under {tool}: {messages}")
        self.timings[case, compiler.name, tool].append(timing)
        if case != "hit":
            print(f"{case}, {compiler.name}, {tool}: {timing.wall:.1f} s", file=sys.stderr)

    def take_turns(self, compiler: Compiler) -> None:
        self.edit(compiler)
        for case, repeats in (("first", 1), ("hit", self.options.hits)):
            for tool in self.options.tools * repeats:
                self.call(case, compiler, tool)
        for turn in range(self.options.misses):
            self.edit(compiler)
            for tool in ("plain", "wheelfarm")[:: -1 if turn % 2 else 1]:
                self.call("miss", compiler, tool)

    def measure(self) -> list[dict[str, Any]]:
        """Returns the events of the run."""
        if "sccache" in self.options.tools:
            output_of(["sccache", "--start-server"], self.env)
        hold = ["farmctl", "run", "--quiet", sys.executable, "-c", HOLDER]
        pipe = subprocess.PIPE
        with subprocess.Popen(hold, env=self.env, stdin=pipe, stdout=pipe) as run:
            if not run.stdout or not (line := run.stdout.readline()):
                raise BenchError("farmctl run did not start")
            self.run_env = json.loads(line)
            for compiler in COMPILERS:
                self.take_turns(compiler)
        return events_of(1, self.env)

    def check_hits(self, events: list[dict[str, Any]]) -> None:
        """By each tool's own counters."""
        results = [event["data"]["result"] for event in events if event["type"] == "compile"]
        hits = {"wheelfarm": results.count("cached")}
        if "ccache" in self.options.tools:
            hits["ccache"] = peers.ccache_stats(self.env)["direct_cache_hit"]
        if "sccache" in self.options.tools:
            hits["sccache"] = peers.sccache_counters(self.env)[0]
        expected = len(COMPILERS) * self.options.hits
        if set(hits.values()) != {expected} or "passed_through" in results:
            raise BenchError(f"each tool should have had {expected} hits, but they count {hits}")

    def table(self) -> list[str]:
        """Daemons' CPU time comes in ticks of 10 ms, so it is averaged."""
        lines = [
            "| Case | Compiler | Tool | Calls | Wall, ms: median (range) | CPU, ms: mean"
            " | Wheelfarm's share: wall | CPU |",
            "| --- | --- | --- | --- | --- | --- | --- | --- |",
        ]
        walls = {key: [1000 * t.wall for t in timings] for key, timings in self.timings.items()}
        cpu = {key: 1000 * statistics.mean(t.cpu for t in ts) for key, ts in self.timings.items()}
        for key in sorted(key for key in walls if key[0] != "first"):
            ours, wall = (*key[:2], "wheelfarm"), statistics.median(walls[key])
            spread = f"{wall:.0f} ({min(walls[key]):.0f}-{max(walls[key]):.0f})"
            shares = statistics.median(walls[ours]) / wall, cpu[ours] / (cpu[key] or float("nan"))
            cells = [*key, str(len(walls[key])), spread, f"{cpu[key]:.0f}"]
            cells += ["" if key == ours else f"{share:.3f}" for share in shares]
            lines.append(f"| {' | '.join(cells)} |")
        return lines


def phases(events: list[dict[str, Any]]) -> list[str]:
    """Where the time of Wheelfarm's misses went, by its own event log."""
    rows: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    steps = []
    for event in events:
        if event["type"] in ("step_started", "step_finished"):
            steps.append(event)
        if event["type"] == "compile" and steps:
            start, end = event["time_ms"] - event["data"]["wall_ms"], event["time_ms"]
            first, last = steps[0]["time_ms"], steps[-1]["time_ms"]
            tools = [sum(s["data"].get(name, 0) for s in steps) for name in ("wall_ms", "cpu_ms")]
            row = (first - start, last - first, end - last, *tools)
            rows[Path(event["data"]["source"]).name].append(row)
            steps = []
    lines = [
        "| Miss, median ms | Before the first step | Steps | After the last"
        " | Tools within the steps: wall | CPU |",
        "| --- | --- | --- | --- | --- | --- |",
    ]
    for compiler in COMPILERS:
        columns = zip(*rows[compiler.source][1:], strict=True)
        cells = [compiler.name, *(f"{statistics.median(column):.0f}" for column in columns)]
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def run(options: argparse.Namespace, scratch: Path) -> int:
    bench = Bench(options, scratch)
    programs = ["farmctl" if tool == "wheelfarm" else tool for tool in options.tools]
    versions = environment.versions(bench.package, bench.python, programs, bench.env)
    processes.become_subreaper()
    try:
        events = bench.measure()
        bench.check_hits(events)
    finally:
        processes.stop_descendants()
    setting = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"One file that includes {options.header}, on {environment.hardware()}; {setting}.")
    print("", *bench.table(), "", *phases(events), sep="\n")
    return 0
