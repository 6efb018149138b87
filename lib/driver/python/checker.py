"""Tries the wheel that is installed in the folder PYTHONPATH.

checker.py imports   reads a task as JSON, and ends its output with an answer
checker.py script    reads a Python script, and runs it

Each import has a process of its own: one may crash, and some modules exclude each other, as
those for the CPU and for CUDA do that register the same torch operators.
"""

from __future__ import annotations

import fnmatch
import importlib
import importlib.util
import json
import os
import re
import runpy
import signal
import site
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

SITE = os.environ["PYTHONPATH"]
ANSWER_MARK = "\nwheelfarm-answer: "
SKIPPED = 77
MOST_NOTES = 10
MOST_TEXT = 400

# Wheels carry these by accident.
STRAYS = {"bench", "benchmark", "benchmarks", "build", "conftest", "doc", "docs", "example"}
STRAYS |= {"examples", "scripts", "setup", "test", "testing", "tests", "tools"}
# What a good wheel says on a machine that lacks something.
NO_GPU = re.compile(r"(NVIDIA|CUDA) driver|[Nn]o CUDA|CUDA-capable|active drivers|CUDA is not avai")
NOT_FOUND = re.compile(r"([^\s:]+): cannot open shared object|undefined symbol: ([^\s,]+)")
NVIDIAS_LIBRARY = re.compile(r"lib(cu|nv|nccl|npp)")
OLD_SYSTEM = re.compile(r"version `(GLIBC|GLIBCXX|CXXABI)_[\d.]+' not found")
# These come after the library was loaded whole. It is one that only registers torch operators.
NO_ENTRY = re.compile(r"does not define module export|failed without raising an exception")


@dataclass
class Fault:
    text: str
    missing: str | None = None  # the module that was not found, if that is the fault


def attempt(action: Callable[[], object]) -> Fault | None:
    with tempfile.TemporaryFile("w+") as note:
        if not (child := os.fork()):
            fault = None
            try:
                action()
            except BaseException as error:
                traceback.print_exc()
                missing = error.name if isinstance(error, ModuleNotFoundError) else None
                fault = [f"{type(error).__name__}: {error}"[:MOST_TEXT], missing]
            json.dump(fault, note)
            note.flush()
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        note.seek(0)
        if text := note.read():
            return Fault(*fields) if (fields := json.loads(text)) else None
    return Fault(signal.strsignal(-status) or "" if status < 0 else f"exit with status {status}")


def load(name: str, path: str, *, by_package: bool) -> None:
    try:
        if by_package:
            importlib.import_module(name)
        elif (spec := importlib.util.spec_from_file_location(name, path)) and spec.loader:
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            raise ImportError(f"this Python does not import {os.path.basename(path)}")
    except (ImportError, SystemError) as error:
        if "torch" not in sys.modules or not NO_ENTRY.search(str(error)):
            raise


def try_module(name: str, path: str) -> Fault | None:
    """Alone, which needs none of the package's requirements; else as its package prepares it."""
    path = os.path.join(SITE, path)
    alone = attempt(partial(load, name, path, by_package=False))
    return alone and attempt(partial(load, name, path, by_package=True))


def own_names() -> set[str]:
    names = set()
    for entry in os.scandir(SITE):
        if not entry.is_symlink() and (entry.is_dir() or entry.name.endswith((".py", ".so"))):
            names.add(entry.name if entry.is_dir() else entry.name.partition(".")[0])
    return set(filter(str.isidentifier, names))


def packages(project: str, modules: dict[str, str]) -> list[str]:
    names = own_names() - set(modules)
    roots = {name.partition(".")[0] for name in modules}
    main = {name for name in names if name in roots or name.lower() == project.lower()}
    return sorted(main or {name for name in names - STRAYS if not name.startswith("_")})


def is_foreign(module: str | None) -> bool:
    return module is not None and module.partition(".")[0] not in own_names()


def is_machines(fault: Fault, task: dict[str, Any]) -> bool:
    """Whether the machine lacks something that the wheel may expect of its user's."""
    found = NOT_FOUND.search(fault.text)
    library, symbol = found.groups(default="") if found else ("", "")
    return bool(
        is_foreign(fault.missing)
        or OLD_SYSTEM.search(fault.text)
        or NVIDIAS_LIBRARY.match(library)
        or (found and any(fnmatch.fnmatchcase(library or symbol, p) for p in task["external"]))
        or (not task["gpu"] and NO_GPU.search(fault.text))
    )


def use_gpu() -> None:
    importlib.import_module("torch").ones(1, device="cuda").add(1).item()


def try_imports(task: dict[str, Any]) -> dict[str, object]:
    if task["torch"] or task["try_gpu"]:
        importlib.import_module("torch")  # once, for every child
    if task["try_gpu"] and (fault := attempt(use_gpu)):
        return {"unfit": f"torch cannot use the GPU: {fault.text}"}

    modules = task["modules"]
    faults = {name: try_module(name, path) for name, path in modules.items()}
    for name in packages(task["project"], modules):
        faults[name] = attempt(partial(importlib.import_module, name))

    lines = {name: f"import {name}: {fault.text}" for name, fault in faults.items() if fault}
    for name, fault in faults.items():
        if fault and not is_machines(fault, task):
            return {"state": "failed", "reason": lines[name]}
    for name in modules or faults:
        if name in lines:
            return {"state": "not checked", "reason": lines[name]}
    if not faults:
        return {"state": "not checked", "reason": "the wheel holds nothing to import"}
    return {"state": "passed", "notes": list(lines.values())[:MOST_NOTES]}


def run_script() -> None:
    path = os.path.abspath("check.py")
    with open(path, "wb") as file:
        file.write(sys.stdin.buffer.read())
    sys.argv = [path]
    try:
        runpy.run_path(path, run_name="__main__")
    except ModuleNotFoundError as error:
        if not is_foreign(error.name):
            raise
        print(f"it needs the module {error.name}, which is not installed")
        sys.exit(SKIPPED)


def main(mode: str) -> None:
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    site.setquit()
    site.addsitedir(SITE)
    if mode == "script":
        run_script()
    else:
        print(ANSWER_MARK + json.dumps(try_imports(json.load(sys.stdin))))


if __name__ == "__main__":
    main(*sys.argv[1:])
