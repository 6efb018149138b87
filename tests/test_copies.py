"""Copies are trimmed while jobs run, and those that the jobs use stay."""

import os
import subprocess

from cache_project import cache, compile_all, write_source
from gated_project import GATE, gates, open_gates
from package_index import PackageIndex
from ready_project import finish, only_index, project, read_until

from harness import wait_until, write_files

MIB = 1 << 20


def large_blobs(folder):
    return [path for path in folder.glob("store/blobs/*/*") if path.stat().st_size // MIB == 3]


def needing(farm, tool, task=""):
    folder = project(farm, task, tool)
    text = (folder / "pyproject.toml").read_text()
    return write_files(folder, {"pyproject.toml": text.replace("[]", f'["{tool}"]')})


def test_a_long_build_does_not_stop_its_worker_from_trimming(farm):
    worker = farm.root / "worker"

    def tools():
        return sorted(path.stem for path in worker.glob("driver/environments/**/tool_*.py"))

    with PackageIndex() as index:
        for tool in ["tool_held", "tool_old", "tool_last"]:
            index.add(tool, "1.0", {f"{tool}.py": "#" * MIB})
        farm.env = farm.environment(only_index(farm, index.url))
        farm.start_coordinator("--lease-ms", 2000)
        farm.start_worker("--copies", "1M", "--slots", 2, name="worker")
        task = f"{GATE} || true; python -c 'import tool_held'"
        held = farm.spawn("farmctl", "submit", "--no-check", needing(farm, "tool_held", task))
        wait_until(lambda: gates(farm), "the long build to start")
        for tool in ["tool_old", "tool_last"]:
            farm.submit("--no-check", needing(farm, tool))
    write_source(farm.work, "a", 3 * MIB)
    compile_all(farm, "a")
    assert large_blobs(worker) and len(tools()) == 3

    os.utime(worker / "copies.lock", (0, 0))
    wait_until(lambda: (worker / "copies.lock").stat().st_mtime, "the worker to trim")
    assert (large_blobs(worker), tools()) == ([], ["tool_held", "tool_last"])
    open_gates(farm)
    finish(held, 0)


def test_a_long_run_keeps_only_its_own_copies(farm):
    for name in ["own", "other"]:
        write_source(farm.work, name, 3 * MIB)
    script = "cc -c own.c; echo holding >&2; read _"
    run = farm.spawn("farmctl", "run", "sh", "-ec", script, stdin=subprocess.PIPE)
    read_until(run, "holding")
    compile_all(farm, "other")
    assert len(large_blobs(farm.home / "client")) == 2
    assert cache(farm, "gc", "--to", "0")["copies"]["busy"]
    kept = [path.read_bytes() for path in large_blobs(farm.home / "client")]
    assert kept == [(farm.work / "own.o").read_bytes()]
    run.stdin.write("\n")
    finish(run, 0)
