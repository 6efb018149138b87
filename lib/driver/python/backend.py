"""Calls one PEP 517 hook of the project in the current folder. Its argument is a JSON request."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any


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


def load_backend(name: str, folders: list[str]) -> Any:
    ours = os.path.dirname(__file__)
    sys.path[:] = [*map(os.path.abspath, folders), *(path for path in sys.path if path != ours)]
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


def main() -> None:
    request = json.loads(sys.argv.pop())
    os.umask(0o022)
    sort_listings()
    backend = load_backend(request["backend"], request["backend_path"])
    settings = parse_settings(request["settings"]) or None
    if request["hook"] == "build_wheel":
        backend.build_wheel(request["out"], settings)
        return
    hook = getattr(backend, "get_requires_for_build_wheel", None)
    requirements = [str(text) for text in hook(settings)] if hook else []
    with open(os.path.join(request["out"], "requires.json"), "w", encoding="utf-8") as file:
        json.dump({"requires": requirements}, file)


if __name__ == "__main__":
    # Looking for garbage takes a quarter of `import torch`, and most of the exit after it.
    gc.set_threshold(200_000)
    main()
    gc.freeze()
