"""A worker on a machine with no compiler, CUDA or Python.

The machine is a root under bubblewrap. It holds only glibc and libgcc_s, or is a copy of
FARM_TEST_ROOT: another distribution's files. A bundle in its /opt/wheelfarm is used.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from gated_project import workers_of

from harness import BIN, needs_nvcc, slow, write_files

SYSTEM = re.compile(r"/(ld-linux[^/]*|lib(c|dl|gcc_s|m|pthread|rt)\.so\.\d)$")
PROGRAMS = "/opt/wheelfarm/bin"
SOURCES = {
    "host.cpp": "#include <cmath>\ndouble f(double x) { return std::sin(x) * std::exp(1.5); }\n",
    "device.cu": "__global__ void k(float *p) { *p = sinf(*p) * expf(1.5f); }\n",
}


def libraries(*programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    return sorted(set(re.findall(r"(/\S+) \(0x", listing)))


def copy(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(file, path)


def add_worker(root):
    """With a glibc of its own, so that it starts whatever the root has."""
    folder, programs = root / PROGRAMS[1:], [BIN / "farm-worker", shutil.which("bwrap")]
    copy(BIN / "farm-init", folder / "farm-init")
    for library in libraries(*programs):
        copy(library, folder / "../lib" / Path(library).name)
    (loader,) = (path.name for path in folder.glob("../lib/ld-linux*"))
    for program in programs:
        flags = ["--force-rpath", "--set-rpath", "$ORIGIN/../lib"]
        path = copy(program, folder / Path(program).name)
        for change in [flags, ["--set-interpreter", f"{PROGRAMS}/../lib/{loader}"]]:
            subprocess.run(["patchelf", *change, path], check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("machine") / "root"
    if other := os.environ.get("FARM_TEST_ROOT"):
        shutil.copytree(other, root, symlinks=True)
    else:
        own = libraries(shutil.which("bwrap"))
        libc = next(Path(path) for path in own if "/libc.so" in path)
        for path in filter(SYSTEM.search, [*own, *map(str, libc.parent.iterdir())]):
            copy(path, root / path[1:])
    if not (root / PROGRAMS[1:]).exists():
        add_worker(root)
    tools = {"cc", "gcc", "g++", "cc1plus", "as", "nvcc", "cicc", "ptxas"}
    assert not [path for path in root.rglob("*") if path.name in tools]
    return root


def start_bare_worker(farm, root, *flags):
    launcher = ["bwrap", "--unshare-user", "--bind", root, "/", "--dev", "/dev", "--bind", "/proc"]
    launcher += ["/proc", "--bind", farm.root, farm.root, "--setenv", "PATH", "/usr/bin:/bin"]
    launcher += ["--unsetenv", "CUDA_HOME", "--die-with-parent"]
    before = farm.info()["workers"]
    args = ["--home", farm.root / "bare", "--name", "bare", "--gpus", "none", *flags]
    farm.start_daemon(
        f"{PROGRAMS}/farm-worker",
        "bare",
        args,
        lambda: farm.info()["workers"] > before,
        launcher=launcher,
    )


@needs_nvcc
def test_host_and_device_steps_give_the_same_bytes(farm, other_farm, root):
    write_files(farm.work, SOURCES)
    script = "g++ -O2 -c host.cpp & nvcc -arch=sm_90 -c device.cu && wait $!"
    objects = [farm.work / "host.o", farm.work / "device.o"]
    usual = other_farm.run(script, cwd=farm.work).report
    expected = [path.read_bytes() for path in objects]
    for path in objects:
        path.unlink()

    farm.start_coordinator()
    start_bare_worker(farm, root)
    report = farm.run(script).report
    assert [path.read_bytes() for path in objects] == expected
    assert report["steps"] == usual["steps"]
    assert {"g++", "cudafe++", "cicc", "ptxas"} <= set(report["steps"]["ran"])
    assert not any("whole" in event["data"] for event in farm.events(1, "compile"))


@slow
def test_a_build_is_driven_where_there_is_a_compiler(farm, gated, root):
    farm.start_coordinator()
    start_bare_worker(farm, root)
    farm.start_worker("--slots", 0, name="driver")
    gated.assert_unharmed(farm, gated.submit(farm))
    assert workers_of(farm, "started") == ["driver"]
    assert workers_of(farm, "step_finished") == ["bare", "bare"]
