"""Calls one PEP 517 hook of the project in the current folder. Its argument is a JSON request."""

from __future__ import annotations

import functools
import gc
import importlib
import importlib.machinery
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

import witness


class SortedScan:
    """What os.scandir() returns, but in the order of the names."""

    def __init__(self, entries: Iterable[os.DirEntry[str]]) -> None:
        self.entries = iter(sorted(entries, key=lambda entry: entry.name))

    def __iter__(self) -> SortedScan:
        return self

    def __next__(self) -> os.DirEntry[str]:
        return next(self.entries)

    def __enter__(self) -> SortedScan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.entries = iter(())


class Sorting:
    """No function, since pathlib stores these in a class, where one would become a method."""

    def __init__(self, call: Callable[..., Any], sort: Callable[[Any], Any]) -> None:
        self.call, self.sort = call, sort

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.sort(self.call(*arguments, **keywords))


def sort_listings() -> None:
    """The order of a folder's names differs between disks, and globs carry it into wheels."""
    for name, sort in (("listdir", sorted), ("scandir", SortedScan)):
        replacement = Sorting(getattr(os, name), sort)
        os.supports_fd.add(replacement)
        setattr(os, name, replacement)


class AfterImport:
    """An import hook that hands a module to a function once it has run."""

    def __init__(self, name: str, adjust: Callable[[ModuleType], None]) -> None:
        self.name, self.adjust = name, adjust

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = name == self.name and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec or not spec.loader:
            return None
        run = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            run(module)
            self.adjust(module)

        spec.loader.exec_module = exec_module
        return spec


def assume_gpus(cuda: ModuleType, source: str) -> None:
    """The project's own files see one GPU of each architecture. torch itself sees the truth."""
    found = re.findall(r"(\d+)\.(\d)", os.environ["TORCH_CUDA_ARCH_LIST"])
    gpus = [(int(major), int(minor)) for major, minor in dict.fromkeys(found)]

    def capability(device: object = None) -> tuple[int, int]:
        return gpus[device if isinstance(device, int) else 0]

    def properties(device: object = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(name=f"sm_{major}{minor}", major=major, minor=minor)

    def replace(name: str, assumed: Callable[..., object]) -> None:
        real = getattr(cuda, name)

        @functools.wraps(real)
        def answer(*arguments: Any, **keywords: Any) -> object:
            caller = sys._getframe(1).f_globals.get("__file__") or "/"
            return (assumed if witness.is_within(caller, source) else real)(*arguments, **keywords)

        setattr(cuda, name, answer)

    replace("is_available", lambda: True)
    replace("device_count", lambda: len(gpus))
    replace("current_device", lambda: 0)
    replace("get_device_capability", capability)
    replace("get_device_properties", properties)
    replace("get_device_name", lambda device=None: properties(device).name)


def skip_deflating(out: str) -> None:
    """The packer writes the wheel anew, on all cores. Other archives may be shipped inside it."""
    zipfile = importlib.import_module("zipfile")  # not at the top: it may import pathlib
    real = zipfile.ZipFile.open

    @functools.wraps(real)
    def open_member(archive: Any, name: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
        path = str(archive.filename)
        is_ours = mode == "w" and path.endswith(".whl") and witness.is_within(path, out)
        if is_ours and isinstance(name, zipfile.ZipInfo):
            name.compress_type = zipfile.ZIP_STORED
        return real(archive, name, mode, *more, **keywords)

    zipfile.ZipFile.open = open_member


def install_hooks(source: str, out: str, offline: bool) -> None:
    sort_listings()
    skip_deflating(out)
    if offline:
        witness.watch_network()
    for name in ("distutils.command.build_ext", "setuptools._distutils.command.build_ext"):
        sys.meta_path.insert(0, AfterImport(name, lambda m: witness.check_sources_first(m, source)))
    if os.environ.get("FARM_ASSUME_GPU") == "1":
        sys.meta_path.insert(0, AfterImport("torch.cuda", lambda m: assume_gpus(m, source)))


def load_backend(name: str, folders: list[str]) -> Any:
    ours = os.path.dirname(__file__)
    sys.path[:] = [*map(os.path.abspath, folders), *(path for path in sys.path if path != ours)]
    del sys.modules["witness"]  # the name is the project's to use
    module, _, attributes = name.partition(":")
    backend = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    return backend


def parse_settings(pairs: list[str]) -> dict[str, str | list[str]]:
    """A key that is given several times becomes a list, as with pip."""
    lists: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        lists.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in lists.items()}


def ask_requirements(backend: Any, settings: object) -> list[str]:
    hook = getattr(backend, "get_requires_for_build_wheel", None)
    return [str(text) for text in hook(settings)] if hook else []


def write_requirements(out: str, requirements: list[str]) -> None:
    with open(os.path.join(out, "requires.json"), "w", encoding="utf-8") as file:
        json.dump({"requires": requirements}, file)


def ask_without_setup_py(backend: Any, settings: object) -> Any:
    """In a child process, so that the hook leaves the backend as it was. None if it fails."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            build_meta = sys.modules.get("setuptools.build_meta")
            if build_meta:
                build_meta._BuildMetaBackend.run_setup = lambda *arguments, **keywords: None
            os.write(writer, json.dumps(ask_requirements(backend, settings)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer) if answer else None


def build_noting_requirements(backend: Any, out: str, settings: object) -> None:
    """Running setup.py twice could take seconds, so its requirements are taken from the build.

    If any are not seen, none are written, and the driver asks for them.
    """
    of_hook = ask_without_setup_py(backend, settings)
    seen = of_hook
    if of_hook is not None and "setuptools.build_meta" in sys.modules:
        seen = None
        distribution = sys.modules["setuptools"].Distribution
        run_commands = distribution.run_commands

        def note_and_run(dist: Any) -> None:
            nonlocal seen
            given = getattr(dist, "setup_requires", None) or []
            seen = [*of_hook, *(given.splitlines() if isinstance(given, str) else map(str, given))]
            run_commands(dist)

        distribution.run_commands = note_and_run
    try:
        backend.build_wheel(out, settings)
    finally:
        if seen is not None:
            write_requirements(out, seen)


def call_hook(request: dict[str, Any]) -> None:
    backend = load_backend(request["backend"], request["backend_path"])
    settings = parse_settings(request["settings"]) or None
    if request["hook"] == "build_wheel":
        backend.build_wheel(request["out"], settings)
    elif request["hook"] == "build_wheel_noting_requires":
        build_noting_requirements(backend, request["out"], settings)
    else:
        write_requirements(request["out"], ask_requirements(backend, settings))


def main() -> None:
    request = json.loads(sys.argv.pop())
    os.umask(0o022)
    install_hooks(request["source"], request["out"], request["offline"])
    try:
        call_hook(request)
    except BaseException as error:
        witness.tell_failure(error, request["source"])
        raise


if __name__ == "__main__":
    # Looking for garbage takes a quarter of `import torch`, and most of the exit after it.
    gc.set_threshold(200_000)
    main()
    gc.freeze()
