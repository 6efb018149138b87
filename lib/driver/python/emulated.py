"""The sitecustomize of a Python under qemu, which cannot load the tracer itself."""

from __future__ import annotations

import os
import sys
from typing import Any

# The letters of shim/trace_format.h. The tracer within qemu sees stat(), but not these.
RECORDS = {"open": b"k", "os.listdir": b"d", "os.scandir": b"d"}


def trace_reads(log: str) -> None:
    fd = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in RECORDS or isinstance(arguments[0], int):
            return
        path = os.path.join(os.getcwdb(), os.fsencode(arguments[0] or "."))
        letter = RECORDS[event] if os.path.isdir(path) else RECORDS["open"]
        os.write(fd, letter + b" " + path + b"\0")

    sys.addaudithook(note)


if preload := os.environ.pop("FARM_PRELOAD", ""):
    os.environ["LD_PRELOAD"] = preload  # for the programs that it starts
if preload and "FARM_TRACE" in os.environ:
    trace_reads(os.environ["FARM_TRACE"])
