"""Builds projects of many small C files, each on a new farm of one worker, and shows what the
daemons themselves spend on a file. It needs only a C compiler and uv. Exit status 1 if the worker
reached 200 threads, or spent over 1.3 times as much CPU on a file as in the first project.
"""

import argparse
import json
import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cluster
import environment
import processes
from calls import count
from packages import BenchError

THREAD_TARGET = 200
CPU_TARGET = 1.3
SAMPLE_SECONDS = 0.05

PYPROJECT = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "many"
version = "1.0"
"""
BACKEND = """\
import base64, glob, hashlib, os, subprocess, zipfile
from concurrent.futures import ThreadPoolExecutor

def compile_one(source):
    subprocess.run(["cc", "-O2", "-fPIC", "-c", source, "-o", source + ".o"], check=True)
    return source + ".o"

def record(name, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\\n"

def build_wheel(out, config_settings=None, metadata_directory=None):
    with ThreadPoolExecutor(JOBS or int(os.environ["MAX_JOBS"])) as pool:
        objects = list(pool.map(compile_one, sorted(glob.glob("src/*.c"))))
    subprocess.run(["cc", "-shared", *objects, "-o", "libmany.so"], check=True)
    tag, info = "py3-none-linux_" + os.uname().machine, "many-1.0.dist-info/"
    files = {
        "many/libmany.so": open("libmany.so", "rb").read(),
        info + "METADATA": b"Metadata-Version: 2.1\\nName: many\\nVersion: 1.0\\n",
        info + "WHEEL": f"Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: {tag}\\n".encode(),
    }
    files[info + "RECORD"] = "".join(map(record, files, files.values())) + info + "RECORD,,\\n"
    with zipfile.ZipFile(f"{out}/many-1.0-{tag}.whl", "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return f"many-1.0-{tag}.whl"
"""


@dataclass
class Figures:
    wall_s: float = 0
    threads: int = 0  # these three are the worker's peaks
    descriptors: int = 0
    peak_bytes: int = 0
    worker_ms: float = 0  # these two are CPU for a file, without that of child processes
    coordinator_ms: float = 0


def add_options(add: Callable[..., object]) -> None:
    add("sizes", type=int, nargs="*", default=[300, 10000], help="files; default: 300 10000")
    add("--slots", type=count, default=environment.cores(), help="default: one for each core")
    add("--jobs", type=count, default=0, help="the backend's; default: what the farm tells it")
    add("--descriptors", type=count, default=1024, help="ulimit -n; default: %(default)s")


def write_project(folder: Path, files: int, jobs: int) -> None:
    (folder / "src").mkdir(parents=True)
    (folder / "pyproject.toml").write_text(PYPROJECT)
    (folder / "backend.py").write_text(f"JOBS = {jobs}\n{BACKEND}")
    for i in range(files):
        (folder / f"src/f{i}.c").write_text(
            f"#include <stdint.h>\nint64_t f{i}(int64_t x) {{ return x * x ^ {i}; }}\n"
        )


def status_number(pid: int, name: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{name}:")[2].split()[0])


def measure(options: argparse.Namespace, folder: Path, files: int) -> Figures:
    env = cluster.plain_variables(options.programs) | {"FARM_INDEX": "none"}
    env["PATH"] += f":{environment.UV.parent}"
    figures = Figures()
    with cluster.running(folder, env) as farm:
        worker = farm.add_worker("worker", ["--slots", str(options.slots), "--gpus", "none"], [])
        write_project(folder / "many", files, options.jobs)
        daemons = [worker.pid, farm.coordinator.pid]
        before = [processes.own_cpu_seconds_of(pid) for pid in daemons]
        start = time.monotonic()
        submit = ["farmctl", "submit", str(folder / "many"), "--like", sys.executable]
        build = farm.start("build", [*submit, "--no-check", "--out", str(folder / "out")], [])
        while build.poll() is None:
            figures.threads = max(figures.threads, status_number(worker.pid, "Threads"))
            figures.descriptors = max(
                figures.descriptors, len(os.listdir(f"/proc/{worker.pid}/fd"))
            )
            time.sleep(SAMPLE_SECONDS)
        figures.wall_s = time.monotonic() - start
        if build.returncode:
            raise BenchError(f"the build failed: {(folder / 'build.log').read_text()[-2000:]}")
        figures.worker_ms, figures.coordinator_ms = (
            (processes.own_cpu_seconds_of(pid) - earlier) * 1000 / files
            for pid, earlier in zip(daemons, before, strict=True)
        )
        figures.peak_bytes = status_number(worker.pid, "VmHWM") * 1024
        compiles = farm.status()["builds"][0]["compiles"]
    if compiles["ran"] != files:
        raise BenchError(
            f"not every one of {files} compiles ran on the farm: {json.dumps(compiles)}"
        )
    shutil.rmtree(folder)
    return figures


def run(options: argparse.Namespace, scratch: Path) -> int:
    if min(options.sizes) < 1:
        raise BenchError("a project needs at least one file")
    resource.setrlimit(resource.RLIMIT_NOFILE, (options.descriptors, options.descriptors))
    print(
        "| Files | Wall | Worker's threads | Its descriptors | Its memory | Its CPU for a file"
        " | Coordinator's CPU for a file |\n" + "| ---: " * 7 + "|"
    )
    runs = []
    for files in options.sizes:
        f = measure(options, scratch / "farm", files)
        runs.append(f)
        print(
            f"| {files:,} | {f.wall_s:.1f} s | {f.threads} | {f.descriptors}"
            f" | {f.peak_bytes / 1e6:.0f} MB | {f.worker_ms:.1f} ms | {f.coordinator_ms:.1f} ms |",
            flush=True,
        )
    growth = max(f.worker_ms for f in runs[1:] or runs) / runs[0].worker_ms
    print(
        f"\nThe worker's CPU for a file was at most {growth:.2f} times that of the first project."
        f"\n{options.slots} slots and ulimit -n {options.descriptors};"
        f" {environment.hardware()}; load average {os.getloadavg()[0]:.1f}."
    )
    return int(growth > CPU_TARGET or max(f.threads for f in runs) >= THREAD_TARGET)
