"""Wheels to check, and workers whose GPUs are those of fake_driver.cpp."""

import json
import subprocess
from pathlib import Path

from native_project import MODULE, SUFFIX, TAGS, run, write_wheel

from harness import ROOT, write_files

PURE = "py3-none-any"


def wheel_of(farm, files, tags=PURE, metadata="", version="1.0"):
    """The path of a wheel of pkg. `files` maps names to text, bytes, or None for no file."""
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: pkg\nVersion: {version}\n{metadata}",
        "WHEEL": f"Wheel-Version: 1.0\nTag: {tags}\n",
    }
    members = {"pkg/__init__.py": ""} | files
    members |= {f"pkg-{version}.dist-info/{name}": text for name, text in info.items()}
    members = {name: data for name, data in members.items() if data is not None}
    folder = farm.work / f"wheel-{next(farm.serial)}"
    folder.mkdir()
    path = folder / f"pkg-{version}-{tags}.whl"
    write_wheel(path, {k: v if isinstance(v, bytes) else v.encode() for k, v in members.items()})
    return path


def kernel_module(farm, code):
    """A module that holds real GPU code, such as "sm_80" or "compute_90"."""
    number = code.partition("_")[2]
    folder = write_files(farm.work / code, {"k.cu": "__global__ void k() {}\n", "m.c": MODULE})
    run("nvcc", "-fatbin", f"-gencode=arch=compute_{number},code={code}", "k.cu", cwd=folder)
    holder = '.section .nv_fatbin, "a"\n.incbin "k.fatbin"\n.section .note.GNU-stack, ""\n'
    write_files(folder, {"k.s": holder})
    run("cc", "-shared", "-fPIC", "m.c", "k.s", "-o", "m.so", cwd=folder)
    return (folder / "m.so").read_bytes()


def kernel_wheel(farm, *codes):
    files = {f"pkg/{code}/m{SUFFIX}": kernel_module(farm, code) for code in codes}
    return wheel_of(farm, files, TAGS, version="1.0+cu130")


def script(farm, text):
    """The flags that make this text the check."""
    name = f"check-{next(farm.serial)}.py"
    return "--check", write_files(farm.work, {name: text}) / name


def check(farm, what, *flags, status=0, env=None):
    """The result of `farmctl check`, with the command's `report` and `stderr`."""
    done = farm.ctl("check", "--json", what, *flags, env=env, check=False)
    assert done.returncode == status, done.stderr
    report = json.loads(done.stdout)
    [wheel] = report["wheels"]
    assert wheel["checks"] == {name: wheel["check"][name] for name in ["imports", "kernels"]}
    return wheel["check"] | {"report": report, "stderr": done.stderr}


def states(result):
    return result["imports"], result["kernels"]


def cuda_headers():
    plan = subprocess.run(["nvcc", "--dryrun", "-E", "x.cu"], capture_output=True, text=True)
    top = next(line for line in plan.stderr.splitlines() if line.startswith("#$ TOP="))
    return Path(top.partition("=")[2], "include")


def fake_driver(folder, gpus, cuda=13000):
    """The variables that give a worker these GPUs, {name: capability}."""
    folder.mkdir()
    listed = ",".join(f'{{"{name}",{capability}}}' for name, capability in gpus.items())
    flags = [f"-DGPUS={listed}", f"-DNEWEST_CUDA={cuda}", "-I", cuda_headers(), "-shared", "-fPIC"]
    run("c++", *flags, ROOT / "tests/fake_driver.cpp", "-o", folder / "libcuda.so.580.1.2")
    (folder / "libcuda.so.1").symlink_to("libcuda.so.580.1.2")
    return {"LD_LIBRARY_PATH": folder, "CUDA_VISIBLE_DEVICES": None}
