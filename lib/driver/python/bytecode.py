"""Compiles the part of a new environment that builds import, which is a fraction of all of it.

bytecode.py list SITE     imports what builds do, and prints the bytecode that Python makes for it
bytecode.py compile SITE  writes the bytecode on standard input; runs no code of the packages

Both run in the sandbox. A package can make the first print anything, so the second writes only
what that package's wheel could have held anyway.
"""

from __future__ import annotations

import binascii
import contextlib
import importlib
import os
import sys
from importlib.machinery import SourceFileLoader

# meson imports these late, and anew in each of the processes that one build starts.
MESON_MODULES = """
    mesonmain mconf mdist mformat minstall mintro msetup msubprojects mtest rewriter
    backend.ninjabackend compilers.c compilers.cpp linkers.linkers modules.python scripts.depfixer
"""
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
    *(f"mesonbuild.{name}" for name in MESON_MODULES.split()),
    "hatchling.build",
    "Cython.Build",
    "Cython.Compiler.AutoDocTransforms",
    "Cython.Compiler.CythonScope",
    "Cython.Compiler.MemoryView",
    "Cython.Compiler.Optimize",
    "Cython.Compiler.Pipeline",
    "Cython.Compiler.TypeInference",
    "cffi.recompiler",
    "cffi.cparser",
    "numpy",
    "torch.utils.cpp_extension",
)


def list_imported(site: str) -> None:
    """One line for each file: its content in base64, a space, and its path within the site."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # for what the packages print

    def print_file(loader: object, path: str, data: bytes, **keywords: object) -> None:
        name = os.fsencode(os.path.relpath(os.path.realpath(path), site))
        out.write(b"\n%s %s\n" % (binascii.b2a_base64(data, newline=False), name))

    SourceFileLoader.set_data = print_file  # type: ignore[assignment, method-assign]
    sys.dont_write_bytecode = False
    for module in list(sys.modules.values()):  # those that .pth files have imported
        if isinstance(loader := getattr(module, "__loader__", None), SourceFileLoader):
            loader.get_code(loader.name)
    for name in MODULES:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    out.close()


def write_listed(site: str) -> None:
    """No file is overwritten, since it may be a hard link into uv's cache."""
    for line in sys.stdin.buffer:
        data, _, name = line.rstrip(b"\n").partition(b" ")
        with contextlib.suppress(OSError, ValueError):
            path = os.path.realpath(os.path.join(site, os.fsdecode(name)))
            if path.startswith(site + "/") and path.endswith(".pyc"):
                code = binascii.a2b_base64(data)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "xb") as file:
                    file.write(code)


if __name__ == "__main__":
    {"list": list_imported, "compile": write_listed}[sys.argv[1]](os.path.realpath(sys.argv[2]))
