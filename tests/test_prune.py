"""`prune: true` cuts nvcc's targets down to --arch, on record."""

import hashlib
import json
import os
import re
import subprocess
import sys
import zipfile

import pytest
import toolkits
from ready_project import PYPROJECT

from harness import BIN, ROOT, TIMEOUT, needs_nvcc, slow, write_files

pytestmark = needs_nvcc

# Runs task.sh, and makes a wheel of the folder `out`.
BACKEND = """
import base64, hashlib, pathlib, subprocess, zipfile

def build_wheel(folder, settings):
    subprocess.run("mkdir out; sh -e task.sh", shell=True, check=True)
    files = {f"pkg/{path.name}": path.read_bytes() for path in pathlib.Path("out").iterdir()}
    info, name = "pkg-1.0.dist-info/", "pkg-1.0-py3-none-linux_x86_64.whl"
    files[info + "METADATA"] = b"Metadata-Version: 2.1\\nName: pkg\\nVersion: 1.0\\n"
    files[info + "WHEEL"] = b"Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n"
    record = info + "RECORD,,\\n"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        for member, data in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{member},sha256={digest},{len(data)}\\n"
            wheel.writestr(member, data)
        wheel.writestr(info + "RECORD", record)
    return name
"""
KERNEL = "__global__ void {}(int *p) {{ *p = 7; }}\n"


def gencode(*numbers):
    return " ".join(f"-gencode arch=compute_{number},code=sm_{number}" for number in numbers)


def submit(farm, task, arch, files, prune=True, env=None):
    recipe = json.dumps({"source": {"path": "."}, "prune": prune})
    own = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "recipe.yaml": recipe}
    folder = write_files(farm.work / "pkg", own | {"task.sh": task} | files)
    flags = ["--like", sys.executable, "--arch", arch, "--no-check", "--json"]
    done = farm.ctl("submit", folder, *flags, env=env)
    return json.loads(done.stdout), done.stderr


def test_targets_are_cut_on_every_route_and_on_record(farm):
    files = {f"{name}.cu": KERNEL.format(name) for name in ("k", "hopper")}
    files["options"] = f'"-DX=a b" {gencode(53, 80)}\r\n'
    files["setup.py"] = ""  # so that there is a scout
    pinned = "-Xcompiler -fPIC --frandom-seed=1"
    task = f"""
        export NVCC_APPEND_FLAGS="{gencode(90)}"
        nvcc {pinned} -optf options -c k.cu -o out/k.o
        mkdir .wheelfarm
        nvcc {pinned} -optf options -c k.cu -o out/passed.o --keep --keep-dir .wheelfarm
        unset NVCC_APPEND_FLAGS
        FARM_CC_DRIVER= nvcc {pinned} "-DX=a b" {gencode(80)} -c k.cu -o out/plain.o \
            --keep --keep-dir .wheelfarm
        nvcc -Xcompiler -fPIC {gencode("90a", "100a")} -c hopper.cu
        nvcc -shared {gencode(75, 80, 90)} out/k.o hopper.o -o out/libk.so
    """
    report, _ = submit(farm, task, "8.6", files)
    (wheel,) = report["wheels"]
    with zipfile.ZipFile(farm.work / wheel["path"]) as zipped:
        objects = [zipped.read(f"pkg/{name}.o") for name in ("k", "passed", "plain")]
    assert len({hashlib.sha256(data).digest() for data in objects}) == 1
    assert wheel["audit"]["arch"] == ["8.0", "9.0a"]

    calls = [event["data"] for event in farm.events(report["id"], "compile")]
    assert [(call["result"], call["pruned"]["kept"]) for call in calls] == [
        ("ran", ["sm_80"]),
        ("passed_through", ["sm_80"]),
        ("ran", ["sm_90a"]),
        ("ran", ["sm_80"]),
    ]
    started = {event["data"]["arch"] for event in farm.events(report["id"], "step_started")}
    assert {re.sub(r"\D*_", "", arch) for arch in started if arch} == {"80", "90a"}
    record = {
        "calls": 4,
        "kept": ["sm_80", "sm_90a"],
        "dropped": ["sm_53", "sm_75", "sm_90", "sm_100a"],
        "not_understood": 0,
    }
    assert report["pruned"] == wheel["audit"]["pruned"] == record


@slow
def test_a_device_link_finds_its_code_and_an_unpruned_build_gets_a_hint(farm):
    files = {"k.cu": KERNEL.format("k")}
    task = f"""
        nvcc -Xcompiler -fPIC {gencode(75, 80, 86, 90)} -dc k.cu
        nvcc -Xcompiler -fPIC {gencode(75, 80, 90)} -dlink k.o -o linked.o
        c++ -shared k.o linked.o -o out/libk.so -L$CUDA_HOME/lib64 -L$CUDA_HOME/lib -lcudart_static
    """
    report, _ = submit(farm, task, "8.6", files)
    assert report["wheels"][0]["audit"]["arch"] == ["8.0"]
    assert report["pruned"]["kept"] == ["sm_80", "sm_86"]

    task = task.replace(gencode(75, 80, 90), gencode(75, 80, 86, 90))
    report, printed = submit(farm, task, "8.6", files, prune=False)
    assert "pruned" not in report
    assert "code for 7.5;8.0;9.0, which was not asked for; with `prune: true`" in printed


@pytest.mark.skipif("FARM_TEST_SLOW" not in os.environ, reason="FARM_TEST_SLOW is not set")
@pytest.mark.parametrize("toolkit", [None, *toolkits.HOMES])
def test_all_means_what_it_means_to_nvcc(farm, toolkit):
    task = """
        for all in all all-major; do
            nvcc --dryrun -arch=$all -c k.cu 2> out/$all
            nvcc -arch=$all -c k.cu
        done
    """
    env = toolkits.variables(toolkit) if toolkit else None
    report, _ = submit(farm, task, "9.0", {"k.cu": KERNEL.format("k")}, env=env)
    calls = [event["data"]["pruned"] for event in farm.events(report["id"], "compile")]
    with zipfile.ZipFile(farm.work / report["wheels"][0]["path"]) as zipped:
        for name, pruned in zip(["all", "all-major"], calls, strict=True):
            images = re.findall(r"kind=(elf|ptx),sm=(\w+)", zipped.read(f"pkg/{name}").decode())
            made = {("sm_" if kind == "elf" else "compute_") + number for kind, number in images}
            assert (pruned["kept"], set(pruned["dropped"])) == (["sm_90"], made - {"sm_90"})


@pytest.mark.skipif("FARM_TEST_BENCH" not in os.environ, reason="FARM_TEST_BENCH is not set")
def test_the_benchmark_joins_two_runs(farm):
    command = [sys.executable, ROOT / "bench/bench.py", "pruning", "--package=sample"]
    command += ["--python", sys.executable, "--programs", BIN, "--out", farm.work]
    env = farm.environment({"PYTHONDONTWRITEBYTECODE": "1"})
    for tool in ("pip", "wheelfarm"):
        table = subprocess.check_output([*command, "--only", tool], env=env, timeout=TIMEOUT)
    assert b"kept sm_90, and dropped sm_75 sm_80 sm_86 sm_89." in table
    assert b"times the CPU" in table
