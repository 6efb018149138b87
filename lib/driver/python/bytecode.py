"""Compiles the part of a new environment that builds import, which is a fraction of all of it.

bytecode.py list SITE     imports what builds do, and prints the files
bytecode.py compile SITE  compiles the files named on standard input; runs none of their code

Both run in the sandbox.
"""

from __future__ import annotations

import compileall
import contextlib
import importlib
import multiprocessing
import os
import sys

MODULES = (
    "setuptools.build_meta",
    "setuptools.command.bdist_wheel",
    "setuptools.command.build_ext",
    "setuptools.command.build_py",
    "setuptools.command.egg_info",
    "setuptools.command.install",
    "setuptools.config.pyprojecttoml",
    "setuptools.config._validate_pyproject",
    "setuptools_scm",
    "scikit_build_core.build.wheel",
    "mesonpy",
    "mesonbuild.mesonmain",
    "hatchling.build",
    "numpy",
    "torch.utils.cpp_extension",
)


def list_imported(site: str) -> None:
    for name in MODULES:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and path.endswith(".py"):
            print(os.path.relpath(os.path.realpath(path), site))


def compile_file(path: str) -> None:
    compileall.compile_file(path, quiet=2)


def compile_listed(site: str) -> None:
    paths = {os.path.realpath(os.path.join(site, line.rstrip("\n"))) for line in sys.stdin}
    with multiprocessing.get_context("fork").Pool(min(len(os.sched_getaffinity(0)), 16)) as pool:
        pool.map(compile_file, [path for path in paths if path.startswith(site + "/")], 8)


if __name__ == "__main__":
    {"list": list_imported, "compile": compile_listed}[sys.argv[1]](os.path.realpath(sys.argv[2]))
