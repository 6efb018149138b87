"""What stands in for an aarch64 machine: qemu, the cross compilers, and what `./dev` installs."""

import os
import shutil
import zipfile

import pytest
from native_project import MODULE
from toolkits import HOME

from harness import ROOT, write_files

PROGRAMS = ROOT / "build/aarch64/emulated/bin"
PYTHON = HOME / "python-aarch64"
CUDA = HOME / "aarch64/nvidia/cu13"
QEMU = "qemu-aarch64 -cpu max,pauth=off -L /usr/aarch64-linux-gnu -U LD_PRELOAD"
ELF_MACHINES = {62: "x86_64", 183: "aarch64"}

needs_cross_tools = pytest.mark.skipif(
    not all(map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64", "micromamba"])),
    reason="needs g++-aarch64-linux-gnu, qemu-user and micromamba",
)
needs_programs = pytest.mark.skipif(
    not (PROGRAMS.exists() and PYTHON.exists()), reason="needs ./dev test --aarch64"
)
needs_cuda = pytest.mark.skipif(not CUDA.exists(), reason="needs ./dev test --aarch64 --all")

SETUP = """
import os
from setuptools import Extension, setup

os.environ["CC"] = "cc"
setup(name="plain", version="1.0", packages=[], ext_modules=[Extension("m", ["m.c"])])
"""


def plain_project(folder, first=""):
    """One C module, with a setup.py that starts with `first`."""
    return write_files(folder, {"setup.py": first + SETUP, "m.c": MODULE})


def write_script(path, command):
    path.unlink(missing_ok=True)
    write_files(path.parent, {path.name: f'#!/bin/sh\nexec {command} "$@"\n'})
    path.chmod(0o755)
    return path


def machine(folder):
    """Variables under which python3 and the compilers are those of an aarch64 machine."""
    write_script(folder / "bin/python3", f'{QEMU} -0 "$0" {PYTHON}/bin/python3')
    for name, tool in {"cc": "gcc", "c++": "g++", "gcc": "gcc", "g++": "g++"}.items():
        (folder / "bin" / name).symlink_to(shutil.which(f"aarch64-linux-gnu-{tool}"))
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def cpus_in(wheel):
    """The CPU type of each ELF file in a wheel."""
    with zipfile.ZipFile(wheel["path"]) as archive:
        files = map(archive.read, archive.namelist())
        return [ELF_MACHINES[data[18]] for data in files if data.startswith(b"\x7fELF")]
