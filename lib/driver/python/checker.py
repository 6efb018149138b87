"""Tries the wheel that is installed in the folder PYTHONPATH.

checker.py imports   reads a task as JSON, and ends its output with an answer
checker.py script    reads a Python script, and runs it

Each import has a process of its own: one may crash, and some modules exclude each other, as
those for the CPU and for CUDA do that register the same torch operators.
"""

from __future__ import annotations

import ast
import contextlib
import fnmatch
import importlib
import importlib.metadata
import importlib.util
import io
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
from pathlib import Path
from typing import Any

SITE = os.environ["PYTHONPATH"]
ANSWER_MARK = "\nwheelfarm-answer: "
TORCH_MARK = "starting torch"
SKIPPED = 77
MOST_NOTES = 10
MOST_TEXT = 400
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

# Wheels carry these by accident.
STRAYS = {"bench", "benchmark", "benchmarks", "build", "conftest", "doc", "docs", "example"}
STRAYS |= {"examples", "scripts", "setup", "test", "testing", "tests", "tools"}
# What a good wheel says on a machine that lacks something.
NO_GPU = re.compile(r"(NVIDIA|CUDA) driver|[Nn]o CUDA|CUDA-capable|active drivers|CUDA is not avai")
NOT_FOUND = re.compile(r"([^\s:]+): cannot open shared object|undefined symbol: ([^\s,]+)")
NVIDIAS_LIBRARY = re.compile(
    r"lib(cuda\.|cu(dart|blas|dnn|fft|file|pti|rand|solver|sparse)|nccl|npp"
    r"|nv(idia-|rtc|JitLink|jpeg|shmem|ToolsExt|fatbin|vm))"
)
OLD_SYSTEM = re.compile(r"version `(GLIBC|GLIBCXX|CXXABI)_[\d.]+' not found")
NO_ENTRY = "does not define module export function"
EMPTY_ENTRY = "failed without raising an exception"  # as some torch libraries' is


@dataclass
class Fault:
    text: str
    missing: str | None = None  # the module that was not found, if that is the fault


class Killed(Exception):
    """By the system, which has run out of memory."""


def missing_module(error: BaseException | None) -> str | None:
    """Also if the package has put it into words of its own."""
    while isinstance(error, ImportError) and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return error.name if isinstance(error, ModuleNotFoundError) else None


def attempt(action: Callable[[], object]) -> Fault | None:
    with tempfile.TemporaryFile("w+") as note:
        if not (child := os.fork()):
            fault = None
            try:
                action()
            except BaseException as error:
                traceback.print_exc()
                fault = [f"{type(error).__name__}: {error}"[:MOST_TEXT], missing_module(error)]
            json.dump(fault, note)
            note.flush()
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        note.seek(0)
        if text := note.read():
            return Fault(*fields) if (fields := json.loads(text)) else None
    if status == -signal.SIGKILL:
        raise Killed
    return Fault(signal.strsignal(-status) or "" if status < 0 else f"exit with status {status}")


def load(name: str, module: dict[str, Any], *, by_package: bool) -> None:
    path = os.path.join(SITE, module["path"])
    try:
        if by_package:
            importlib.import_module(name)
        elif (spec := importlib.util.spec_from_file_location(name, path)) and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        else:
            raise ImportError(f"this Python does not import {os.path.basename(path)}")
    except ImportError as error:
        if module["for_python"] or error.name != name or NO_ENTRY not in str(error):
            raise
    except SystemError as error:
        if "torch" not in sys.modules or EMPTY_ENTRY not in str(error):
            raise


def try_module(name: str, module: dict[str, Any]) -> Fault | None:
    """Alone, which needs none of the package's requirements; else as its package prepares it."""
    alone = attempt(partial(load, name, module, by_package=False))
    fault = alone and attempt(partial(load, name, module, by_package=True))
    if alone and fault and fault.missing and not alone.missing:
        fault.text += f"; alone: {alone.text}"
    return fault


def importable(folder: Path) -> list[str]:
    """Its packages and modules; of a namespace package, those within."""
    names = []
    for path in sorted(folder.iterdir()):
        name = path.name if path.is_dir() else path.name.partition(".")[0]
        if path.is_symlink() or not name.isidentifier():
            continue
        if path.suffix in (".py", ".so") or any(path.glob("__init__.*")):
            names.append(name)
        elif path.is_dir():
            names += [f"{name}.{inner}" for inner in importable(path)]
    return names


def project() -> str:
    return next(Path(SITE).glob("*.dist-info")).name.partition("-")[0]


def hide_installed_copy() -> None:
    """What the wheel lacks must not come from another version of it."""
    own = {name.partition(".")[0] for name in importable(Path(SITE))}
    for other in importlib.metadata.distributions(name=project()):
        for file in other.files or []:
            name = file.parts[0].partition(".")[0]
            whole = file.name == "__init__.py" if len(file.parts) == 2 else len(file.parts) == 1
            if whole and name.isidentifier() and name not in own:
                sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def packages(modules: dict[str, Any]) -> list[str]:
    names = [name for name in importable(Path(SITE)) if name not in modules]
    wanted = {name.partition(".")[0] for name in modules} | {project().lower()}
    main = [name for name in names if name.partition(".")[0].lower() in wanted]
    return main or [n for n in names if n.partition(".")[0] not in STRAYS and n[0] != "_"]


def is_foreign(module: str | None) -> bool:
    if module is None or sys.modules.get(module.partition(".")[0], "") is None:
        return False
    return not any(f"{module}.".startswith(f"{name}.") for name in importable(Path(SITE)))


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
        print(TORCH_MARK)
        with contextlib.redirect_stderr(io.StringIO()):
            importlib.import_module("torch")  # once, for every child
            if task["try_gpu"] and (fault := attempt(use_gpu)):
                return {"unfit": f"torch cannot use the GPU: {fault.text}"}
        print("torch has started")

    modules = task["modules"]
    faults = {name: try_module(name, module) for name, module in modules.items()}
    for name in packages(modules):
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


def is_inert(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(node, (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign))


def only_defines(source: bytes) -> bool:
    """As a file for pytest does, or one that forgets to call its main(): it could not fail."""
    body = ast.parse(source, "check.py").body
    defined = {node.name for node in body if isinstance(node, DEFINITIONS)}
    rest = [node for node in body if not isinstance(node, DEFINITIONS)]
    used = {name.id for node in rest for name in ast.walk(node) if isinstance(name, ast.Name)}
    return bool(defined) and all(map(is_inert, rest)) and not defined & used


def run_script() -> None:
    path = os.path.abspath("check.py")
    source = sys.stdin.buffer.read()
    Path(path).write_bytes(source)
    try:
        compile(source, "check.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        print(f"this Python cannot read it: {error}")
        sys.exit(SKIPPED)
    if only_defines(source):
        print("it defines functions or classes, and calls none of them")
        sys.exit(SKIPPED)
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
    hide_installed_copy()
    if mode == "script":
        run_script()
        return
    try:
        answer = try_imports(json.load(sys.stdin))
    except Killed:
        answer = {"unfit": "an import was killed, most likely for memory"}
    print(ANSWER_MARK + json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
