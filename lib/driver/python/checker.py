"""Tries the wheel that install.py has installed in this Python's environment.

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
import importlib.util
import io
import json
import os
import re
import runpy
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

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
NO_DRIVER = re.compile(r"lib(cuda|nvidia-[\w-]+)\.so")
NOT_IN_STUB = re.compile(r"undefined symbol: cu[A-Z]")
NOT_FOUND = re.compile(r"([^\s:]+): cannot open shared object|undefined symbol: ([^\s,]+)")
NVIDIAS_LIBRARY = re.compile(
    r"lib(cuda\.|cu(dart|blas|dnn|fft|file|pti|rand|solver|sparse)|nccl|npp"
    r"|nv(idia-|rtc|JitLink|jpeg|shmem|ToolsExt|fatbin|vm))"
)
OLD_SYSTEM = re.compile(r"version `(GLIBC|GLIBCXX|CXXABI)_[\d.]+' not found")
SANDBOXED = re.compile(r"Network is unreachable|in name resolution|Read-only file system")
EXHAUSTED = re.compile(r"^MemoryError|No space left on device|Cannot allocate memory")
NO_NAME = re.compile(r"cannot import name \S+ from '([\w.]+)'")
NO_ENTRY = "does not define module export function"
EMPTY_ENTRY = "failed without raising an exception"  # as some torch libraries' is
# What neither a driver nor another order of imports would mend.
BROKEN = re.compile(
    rf"{NOT_FOUND.pattern}|cannot import name|{NO_ENTRY}|this Python does not import"
    r"|^(Syntax|Indentation|Tab)Error"
)

# A user's import: nothing else has been imported before it.
USERS_IMPORT = """
import os, sys
checker, note, name, *hidden = sys.argv[1:]
del sys.argv[1:]
sys.modules.update({name: None for name in hidden if name not in sys.modules})
try:
    __import__(name)
except BaseException as error:
    __import__("runpy").run_path(checker)["leave"](int(note), error)
os.write(int(note), b"null")
os._exit(0)
"""


@dataclass
class Fault:
    text: str
    missing: str | None = None  # the module that was not found, if that is the fault
    crashed: bool = False


class Exhausted(Exception):
    """The machine has run out of memory or disk."""


@cache
def facts() -> dict[str, Any]:
    """See install.py."""
    return dict(json.loads(Path(sys.prefix, "wheelfarm.json").read_text()))


def top_of(name: str) -> str:
    return name.partition(".")[0]


def missing_module(error: BaseException | None) -> str | None:
    """Also if the package has put it into words of its own."""
    while isinstance(error, ImportError) and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return error.name if isinstance(error, ModuleNotFoundError) else None


def leave(note: int, error: BaseException | None) -> NoReturn:
    """Ends a child of in_child()."""
    fault = None
    if error is not None:
        traceback.print_exception(type(error), error, error.__traceback__)
        fault = [f"{type(error).__name__}: {error}"[:MOST_TEXT], missing_module(error)]
    os.write(note, json.dumps(fault).encode())
    os._exit(0)


def in_child(action: Callable[[int], object]) -> Fault | None:
    """The action is given the descriptor to which its outcome is written."""
    with tempfile.TemporaryFile("w+") as note:
        if not (child := os.fork()):
            try:
                action(note.fileno())
            except BaseException as error:
                leave(note.fileno(), error)
            leave(note.fileno(), None)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        note.seek(0)
        text = note.readline()
    if status == -signal.SIGKILL:
        raise Exhausted("an import was killed, most likely for memory")
    if not text:
        end = signal.strsignal(-status) or "" if status < 0 else f"exit with status {status}"
        return Fault(end, crashed=True)
    fields = json.JSONDecoder().raw_decode(text)[0]
    if fields and EXHAUSTED.search(fields[0]):
        raise Exhausted(fields[0])
    return Fault(*fields) if fields else None


def attempt(action: Callable[[], object]) -> Fault | None:
    return in_child(lambda _: action())


def import_as_user(name: str, note: int) -> None:
    os.set_inheritable(note, True)
    arguments = ["-c", USERS_IMPORT, __file__, str(note), name, *facts()["undeclared"]]
    os.execv(sys.executable, [sys.executable, *arguments])


def load(name: str, module: dict[str, Any], *, by_package: bool) -> None:
    path = os.path.join(facts()["site"], module["path"])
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


def load_after(others: list[str], name: str, module: dict[str, Any]) -> None:
    for other in others:
        with contextlib.suppress(Exception):
            importlib.import_module(other)
    load(name, module, by_package=True)


def try_modules(modules: dict[str, Any], packages: list[str]) -> dict[str, Fault]:
    """One that does not load by itself gets another try after all the rest, as its package may."""
    faults = {name: fault for name in modules if (fault := try_module(name, modules[name]))}
    others = [name for name in [*packages, *modules] if name not in faults]
    with contextlib.redirect_stderr(io.StringIO()):  # their tracebacks have been shown
        failing = [n for n in faults if attempt(partial(load_after, others, n, modules[n]))]
    return {name: faults[name] for name in failing}


def is_stray(name: str) -> bool:
    return top_of(name) in STRAYS - {facts()["project"]}


def list_packages(modules: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The names that users import, and the wheel's other packages, which may be leftovers."""
    names = [name for name in facts()["names"] if not is_stray(name)]
    python = [name for name in names if name not in modules]
    project = facts()["project"].replace("-", "_")
    wanted = {top_of(name).lower() for name in modules} | {project}
    main = [name for name in python if top_of(name).lower() in wanted]
    main = main or [name for name in python if not name.startswith("_")]
    native = [name for name in names if modules.get(name, {}).get("for_python")]
    main = main + [name for name in native if name.lower() == project] if main else native
    return main, [name for name in python if facts()["names"][name] and name not in main]


def is_own(module: str) -> bool:
    return top_of(module) in facts()["dropped"] or any(
        f"{module}.".startswith(f"{name}.") for name in facts()["names"]
    )


def is_named_after_own(module: str) -> bool:
    """As `_pkg` and `pkg_cuda` are, which the backend has left out of the wheel of pkg."""
    stem = top_of(module).strip("_")
    return any(f"{stem}_".startswith(f"{name}_") for name in facts()["names"])


def needs_driver(fault: Fault, task: dict[str, Any]) -> bool:
    if task["gpu"]:
        return False
    if task["stub"] and not fault.missing and not BROKEN.search(fault.text):
        return True  # a call of the driver may have led to it
    signs = [NO_GPU, NO_DRIVER, NOT_IN_STUB] if task["stub"] else [NO_GPU, NO_DRIVER]
    return any(sign.search(fault.text) for sign in signs)


def is_defect(fault: Fault, task: dict[str, Any]) -> bool:
    """Whether the wheel is to blame, and not something that its users have and this check lacks."""
    complete = not task["unmet"] and not facts()["absent"]
    if fault.missing:
        return is_own(fault.missing) or (complete and is_named_after_own(fault.missing))
    if other := NO_NAME.search(fault.text):  # the other package may be of the wrong version
        return is_own(other[1]) or (complete and not task["like"])
    found = NOT_FOUND.search(fault.text)
    library, symbol = found.groups(default="") if found else ("", "")
    return not (
        needs_driver(fault, task)
        or OLD_SYSTEM.search(fault.text)
        or SANDBOXED.search(fault.text)
        or NVIDIAS_LIBRARY.match(library)
        or (library and not complete)
        or (found and any(fnmatch.fnmatchcase(library or symbol, p) for p in task["external"]))
    )


def use_gpu() -> None:
    importlib.import_module("torch").ones(1, device="cuda").add(1).item()


def start_torch(task: dict[str, Any]) -> Fault | None:
    """Once, for every child. It gives what keeps torch from using the GPU."""
    if not task["torch"] and not task["try_gpu"]:
        return None
    print(TORCH_MARK)
    with contextlib.redirect_stderr(io.StringIO()):
        importlib.import_module("torch")
        fault = attempt(use_gpu) if task["try_gpu"] else None
    print("torch has started")
    return fault


def try_packages(names: list[str], task: dict[str, Any]) -> tuple[dict[str, Fault], list[str]]:
    """The faults, and a line for each package that works only with more than a user has."""
    faults, doubts = {}, []
    for name in names:
        if not (fault := in_child(partial(import_as_user, name))):
            continue
        helped = task["torch"] or facts()["undeclared"]
        if again := attempt(partial(importlib.import_module, name)) if helped else fault:
            faults[name] = again
        elif fault.missing:
            doubts.append(f"import {name} needs {fault.missing}, which the wheel does not require")
        else:
            more = "`import torch` before it, or " if task["torch"] else ""
            doubts.append(f"import {name} needs {more}more than the wheel requires: {fault.text}")
    return faults, doubts


def describe(name: str, fault: Fault) -> str:
    return f"import {name}: {fault.text}"


def try_imports(task: dict[str, Any]) -> dict[str, object]:
    if fault := start_torch(task):
        return {"unfit": f"torch cannot use the GPU: {fault.text}"}
    modules = {name: module for name, module in task["modules"].items() if not is_stray(name)}
    main, others = list_packages(modules)
    faults, doubts = try_packages(main + others, task)
    module_faults = try_modules(modules, main)

    # A module that raises may just not be meant for this use, unless the recipe expects it.
    grave = {
        name: fault
        for name, fault in module_faults.items()
        if fault.crashed or fault.missing or BROKEN.search(fault.text) or name in task["expected"]
    }
    grave |= {name: faults[name] for name in main if name in faults}
    for name, fault in grave.items():
        if is_defect(fault, task):
            return {"state": "failed", "reasons": [describe(name, fault)]}

    faults = module_faults | faults
    reasons = [task["unmet"]] if task["unmet"] else []
    reasons += [describe(name, fault) for name, fault in faults.items()] + doubts
    if not main and not modules:
        reasons.append("the wheel holds nothing to import")
    return {
        "state": "not checked" if reasons else "passed",
        "reasons": reasons[:MOST_NOTES],
        "absent": ", ".join(facts()["absent"]) or None,
        "loads": not module_faults if modules else bool(main) and not faults.keys() & main,
        "needs_driver": any(needs_driver(fault, task) for fault in faults.values()),
    }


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
        if not error.name or is_own(error.name):
            raise
        print(f"it needs the module {error.name}, which is not installed")
        sys.exit(SKIPPED)


def main(mode: str) -> None:
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    if mode == "script":
        run_script()
        return
    try:
        answer = try_imports(json.load(sys.stdin))
    except Exhausted as error:
        answer = {"unfit": str(error)}
    print(ANSWER_MARK + json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
