"""The Python environment, toolkit and machine that every tool is given."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from packages import HOME, ROOT, BenchError, Package

UV = ROOT / "build/tools/bin/uv"
TORCH = "torch==2.11.0"
REQUIREMENTS = ["build", "ninja", "packaging", "pip", "setuptools>=70.1", "wheel"]

# Settings of the caller's that would reach some tools and not others.
DROPPED = re.compile(r"(S?CCACHE|FARM|NVCC|PYTORCH)_.*|CC|CXX|(C|CXX|CPP|LD|PTXAS_)FLAGS")

# Importing also writes the bytecode, which the first tool would otherwise pay for.
DESCRIBE = """
import importlib, json, platform, sys
versions = {"Python": platform.python_version()}
for name in sys.argv[1:]:
    importlib.import_module(name)
    top = name.partition(".")[0]
    versions[top] = str(sys.modules[top].__version__)
print(json.dumps(versions))
"""


def output_of(command: list[str], env: dict[str, str]) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{command[0]} ended with status {done.returncode}: {done.stderr[-1000:]}")
    return done.stdout


def make_python(package: Package, version: str = "") -> Path:
    folder = HOME / f"{'env-torch' if package.needs_torch else 'env'}{version}"
    python = folder / "bin/python"
    if not python.exists():
        base = version or sys.executable
        subprocess.run([UV, "venv", "--quiet", "--python", base, folder], check=True)
    wanted = [*REQUIREMENTS, TORCH] if package.needs_torch else REQUIREMENTS
    subprocess.run([UV, "pip", "install", "--quiet", "--python", python, *wanted], check=True)
    return python


def find_cuda() -> Path:
    nvcc = shutil.which("nvcc")
    beside_nvcc = str(Path(nvcc).resolve().parent.parent) if nvcc else None
    for home in (os.environ.get("CUDA_HOME"), beside_nvcc, "/usr/local/cuda"):
        if home and Path(home, "bin/nvcc").exists() and Path(home, "include").exists():
            return Path(home).absolute()
    raise BenchError("no CUDA toolkit was found; set CUDA_HOME")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def common_variables(python: Path, programs: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not DROPPED.fullmatch(name)}
    cuda = find_cuda()
    first = [python.parent, cuda / "bin", programs.absolute(), HOME / "tools/bin"]
    search = ":".join(map(str, [*first, env["PATH"], UV.parent]))
    return env | {"CUDA_HOME": str(cuda), "PATH": search}


def need_peers(tools: list[str], env: dict[str, str]) -> None:
    if not all(shutil.which(name, path=env["PATH"]) for name in {"ccache", "sccache"} & set(tools)):
        subprocess.run([ROOT / "bench/tools.sh"], env=env, check=True)


def version_of(program: str, env: dict[str, str]) -> str:
    if not shutil.which(program, path=env["PATH"]):
        raise BenchError(f"{program} is not on PATH")
    text = output_of([program, "-dumpfullversion" if program == "g++" else "--version"], env)
    found = re.search(r"\bV([\d.]+)", text) or re.search(r"(\d+(\.\d+)+)", text)
    return found[1] if found else text.strip()


def versions(
    package: Package, python: Path, programs: list[str], env: dict[str, str]
) -> dict[str, str]:
    modules = ["setuptools.build_meta", "pip"]
    if package.needs_torch:
        modules.append("torch.utils.cpp_extension")
    found: dict[str, str] = json.loads(output_of([str(python), "-c", DESCRIBE, *modules], env))
    return found | {name: version_of(name, env) for name in ["nvcc", "g++", "ninja", *programs]}


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{cores()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB"
