"""Runs a compiler call twice in one folder, plainly and on a farm, and compares the results."""

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

from harness import TIMEOUT

KEEP_DIR = ".wheelfarm"

KERNEL = """\
#include "factor.h"
__global__ void scale(float *x) { x[threadIdx.x] *= FACTOR; }
int launch(float *x) { scale<<<1, 32>>>(x); return 1; }
"""
TWO_TARGETS = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"

# A C++ compile that does not end by itself in the time that a test takes.
ENDLESS = """
constexpr int spin() { for (int n = 0; n < 1 << 30;) n++; return 1; }
constexpr int result = spin();
"""
ENDLESS_FLAGS = "-fconstexpr-loop-limit=2147483647 -fconstexpr-ops-limit=1000000000000"


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    files: dict  # of those that the call wrote: {relative path: sha256}


@functools.cache
def takes_seed(nvcc):
    return b"--frandom-seed" in subprocess.check_output([nvcc, "--help"])


def pinned(words, folder, env):
    """The command whose result the farm promises: docs/caching.md gives the rule."""
    sources = [word for word in words if word.endswith((".cu", ".cpp"))]
    if not words[0].endswith("nvcc") or len(sources) != 1 or "-o" not in words:
        return words
    text = os.path.join(folder, sources[0])
    if {"-dc", "-rdc=true", "-dlto"} & set(words) or "lto_" in "".join(words):
        text += "\n" + os.path.join(folder, words[words.index("-o") + 1])
    seed = int(hashlib.sha256(text.encode()).hexdigest()[:8], 16) >> 1
    seeded = takes_seed(shutil.which(words[0], path=env["PATH"]))
    return [*words, "--keep", "--keep-dir", KEEP_DIR, *[f"--frandom-seed={seed}"] * seeded]


def stamps(folder):
    return {path: path.stat().st_ctime_ns for path in folder.rglob("*") if path.is_file()}


def outcome_of(done, folder, before):
    written = [path for path, stamp in stamps(folder).items() if before.get(path) != stamp]
    files = {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in written
    }
    messages = re.sub(r"Compile time = [\d.]+ ms", "", done.stderr)  # of ptxas -v
    return Outcome(done.returncode, done.stdout, messages, files)


def run_plainly(words, folder, env, input):
    before = stamps(folder)
    (folder / KEEP_DIR).mkdir()
    done = subprocess.run(
        pinned(words, folder, env),
        cwd=folder,
        env=env,
        input=input,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    shutil.rmtree(folder / KEEP_DIR)
    outcome = outcome_of(done, folder, before)
    for name in outcome.files:
        (folder / name).unlink()
    return outcome


@dataclass
class Call:
    """What the farm made of one call."""

    outcome: Outcome
    report: dict
    event: dict  # its `compile` event; empty for a probe

    @property
    def route(self):
        """One of "steps", "whole", "cached" and "passed_through"."""
        if self.event["result"] != "ran":
            return self.event["result"]
        return "whole" if "whole" in self.event or self.event["kind"] == "link" else "steps"

    @property
    def ran(self):
        return self.report["steps"]["ran"]


def run_on_farm(farm, command, folder, env=None, input="", flags=()):
    before = stamps(folder)
    done = farm.run(shlex.split(command), folder, env, check=False, input=input, flags=flags)
    assert done.report, done.stderr
    events = [event["data"] for event in farm.events(done.report["id"], "compile")]
    assert len(events) <= 1, events
    return Call(outcome_of(done, folder, before), done.report, events[0] if events else {})


def compare(farm, command, folder, *routes, env=None, input=""):
    """Runs the call on the farm once for each expected route. Returns the first of those runs."""
    expected = run_plainly(shlex.split(command), folder, farm.environment(env), input)
    calls = []
    for route in routes:
        for name in expected.files:
            (folder / name).unlink(missing_ok=True)
        calls.append(run_on_farm(farm, command, folder, env, input))
        assert calls[-1].outcome == expected, f"{calls[-1].outcome}\n{expected}"
        assert calls[-1].route == route, calls[-1].event
    return calls[0]
