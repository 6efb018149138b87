"""Our own aarch64 programs, under qemu, in a farm with an x86_64 coordinator."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from emulation import (
    CUDA,
    PROGRAMS,
    QEMU,
    cpus_in,
    machine,
    needs_cuda,
    needs_programs,
    plain_project,
)
from ready_project import failure, project

from harness import needs_nvcc, slow

pytestmark = needs_programs
ARM = ("--platform", "aarch64")


def start_arm_worker(farm, env):
    own, farm.bin = farm.bin, PROGRAMS
    farm.start_worker(name="arm", env=env)
    farm.bin = own


def workers_of(farm, report, type):
    return [event["data"].get("worker") for event in farm.events(report["id"], type)]


def test_a_worker_joins_and_gets_the_work_of_its_type(farm, tmp_path):
    farm.start_coordinator()
    start_arm_worker(farm, machine(tmp_path / "machine"))
    [listed] = json.loads(farm.ctl("workers", "--json").stdout)["workers"]
    assert listed["cpu"] == "aarch64"
    assert "no worker can build for x86_64" in failure(farm, 2, "submit", project(farm))

    farm.start_worker("--slots", 8, name="x86")
    report = farm.submit(plain_project(tmp_path / "plain"), *ARM)
    [wheel] = report["wheels"]
    for type in "started", "step_finished", "check_started":
        assert workers_of(farm, report, type) == ["arm"]
    assert not report["environment"]["cross"] and cpus_in(wheel) == ["aarch64"]
    assert (wheel["checks"]["imports"], wheel["check"]["notes"]) == ("passed", [])


def test_the_tracer_sees_what_an_aarch64_program_reads(tmp_path):
    source = b'#include <stdio.h>\nint main(void) { return !fopen("in", "r") || fopen("no", "r"); }'
    subprocess.run(["aarch64-linux-gnu-gcc", "-xc", "-"], input=source, cwd=tmp_path, check=True)
    (tmp_path / "in").touch()
    variables = f"FARM_TRACE=log,LD_PRELOAD={PROGRAMS.parent.parent}/bin/farm-trace.so"
    subprocess.run([*QEMU.split(), "-E", variables, "a.out"], cwd=tmp_path, check=True)
    records = [record.partition(" ") for record in (tmp_path / "log").read_text().split("\0")]
    kinds = {path: kind[:1] for kind, _, path in records}
    assert (kinds[f"{tmp_path}/in"], kinds[f"{tmp_path}/no"]) == ("r", "m")


@pytest.fixture
def arm_machine(tmp_path):
    """With an x86_64 nvcc, since an aarch64 one could start none of its tools."""
    home = shutil.copytree(CUDA, tmp_path / "cuda", symlinks=True)
    for part in "bin", "nvvm":
        own = Path(shutil.which("nvcc")).resolve().parent.parent / part
        shutil.copytree(own, home / part, dirs_exist_ok=True)
    return machine(tmp_path / "machine") | {"CUDA_HOME": home}


@slow
@needs_cuda
@needs_nvcc
def test_its_device_steps_run_on_x86_64_workers(farm, other_farm, arm_machine, sample):
    setup = (sample / "setup.py").read_text()
    lines = '*(["-lineinfo", source.resolve()] if source.stem == "sum" else [source])'
    (sample / "setup.py").write_text(setup.replace('"-c", source,', f'"-c", {lines},'))
    reports = []
    for one in farm, other_farm:
        one.start_coordinator()
        start_arm_worker(one, arm_machine)
        if one is farm:
            one.start_worker(name="x86")
        flags = [*ARM, "--arch", "9.0"]
        reports.append(one.submit(sample, *flags, env={"CUDA_HOME": arm_machine["CUDA_HOME"]}))

    steps = [event["data"] for event in farm.events(reports[0]["id"], "step_finished")]
    moved = {(Path(step["source"]).stem, step["tool"]) for step in steps if step["worker"] == "x86"}
    assert moved == {
        *(("saxpy", tool) for tool in ["cicc", "ptxas", "fatbinary"]),
        *(("sum", tool) for tool in ["cicc", "fatbinary"]),
    }
    assert set(workers_of(other_farm, reports[1], "step_finished")) == {"arm"}
    assert reports[0]["wheels"][0]["sha256"] == reports[1]["wheels"][0]["sha256"]
