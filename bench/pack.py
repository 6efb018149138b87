"""Submits a wheel of the largest libraries of a torch environment, and watches the worker pack it:
unpack, audit, strip, deflate and upload.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import environment
import processes
from calls import count
from environment import output_of
from packages import PACKAGES, BenchError
from recording import events_of

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import base64, hashlib, json, zipfile

def build_wheel(folder, settings):
    name, info = "large-1-py3-none-any.whl", "large-1.dist-info/"
    with zipfile.ZipFile(f"{folder}/{name}", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: large\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\n")
        for member, path in json.load(open("libraries.json")).items():
            wheel.write(path, member)
        record = info + "RECORD,,\\n"
        for member in wheel.infolist():
            digest = base64.urlsafe_b64encode(hashlib.sha256(wheel.read(member)).digest())
            text = digest.decode().rstrip("=")
            record += f"{member.filename},sha256={text},{member.file_size}\\n"
        wheel.writestr(info + "RECORD", record)
    return name
"""


def add_options(add: Callable[..., object]) -> None:
    add("--megabytes", type=count, default=1000, help="at least; default: %(default)s")


def choose_libraries(site: Path, megabytes: int) -> list[Path]:
    chosen: list[Path] = []
    for path in sorted(site.rglob("*.so*"), key=lambda path: -path.stat().st_size):
        chosen.append(path)
        if sum(path.stat().st_size for path in chosen) >= megabytes * 10**6:
            return chosen
    raise BenchError(f"{site} has less than {megabytes} MB of libraries")


def fields_of(stat: Path) -> list[str]:
    return stat.read_text().rpartition(")")[2].split()


def watch(submit: subprocess.Popen[bytes], home: Path) -> list[tuple[float, int, float]]:
    """Samples of the time in ms, the worker's threads that run or wait for a core, and its CPU."""
    samples = []
    while submit.poll() is None:
        time.sleep(0.02)
        with contextlib.suppress(OSError, ValueError, IndexError):
            worker = Path("/proc", str(int((home / "worker/lock").read_text())))
            busy = sum(fields_of(path)[0] == "R" for path in worker.glob("task/*/stat"))
            ticks = sum(map(int, fields_of(worker / "stat")[11:13]))
            samples.append((time.time() * 1000, busy, ticks / os.sysconf("SC_CLK_TCK")))
    return samples


def peak_bytes(home: Path) -> int:
    status = Path("/proc", (home / "worker/lock").read_text().strip(), "status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def run(options: argparse.Namespace, scratch: Path) -> int:
    python = options.python or environment.make_python(PACKAGES["torch-scatter-2.1.2"])
    home, project = scratch / "home", scratch / "project"
    env = environment.common_variables(python, options.programs) | {"FARM_HOME": str(home)}
    ask = "import sysconfig; print(sysconfig.get_path('platlib'))"
    site = Path(output_of([str(python), "-c", ask], env).strip())
    libraries = choose_libraries(site, options.megabytes)
    members = {f"large/{path.relative_to(site)}": str(path) for path in libraries}
    project.mkdir()
    (project / "pyproject.toml").write_text(PYPROJECT)
    (project / "backend.py").write_text(BACKEND)
    (project / "libraries.json").write_text(json.dumps(members))

    processes.become_subreaper()
    try:
        command = ["farmctl", "submit", project, "--like", python, "--arch", "8.0", "--no-check"]
        with subprocess.Popen(command, env=env, cwd=scratch, stdout=2) as submit:
            samples = watch(submit, home)
        if submit.returncode:
            raise BenchError("the build failed")
        peak = peak_bytes(home)
        events = events_of(1, env)
    finally:
        processes.stop_descendants()

    start = next(
        e["time_ms"] for e in events if e["type"] == "phase" and "pack" in e["data"].values()
    )
    end = next(e["time_ms"] for e in events if e["type"] == "audit")
    within = [sample for sample in samples if start <= sample[0] <= end] or samples[-1:]
    sizes = [path.stat().st_size / 10**6 for path in libraries]
    wheel = next(scratch.glob("dist/*.whl")).stat().st_size / 10**6
    print(f"{len(sizes)} libraries, the largest {sizes[0]:.0f} MB, on {environment.hardware()}.\n")
    print("| Binaries | Wheel | Wall | CPU | Threads at work, mean | The worker's peak memory |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    print(
        f"| {sum(sizes):.0f} MB | {wheel:.0f} MB | {(end - start) / 1000:.1f} s"
        f" | {within[-1][2] - within[0][2]:.1f} s | {statistics.mean(s[1] for s in within):.2f}"
        f" | {peak / 10**6:.0f} MB |"
    )
    return 0
