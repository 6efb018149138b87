"""The sitecustomize of a Python under qemu, which cannot load the tracer itself."""

from __future__ import annotations

import os
import sys
from typing import Any

# The letters of shim/trace_format.h. The tracer within qemu sees stat(), but not these.
RECORDS = {"open": b"k", "os.listdir": b"d", "os.scandir": b"d"}


def trace_reads(log: str) -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in RECORDS or isinstance(arguments[0], int) or arguments[0] == log:
            return
        path = os.fsencode(arguments[0] or ".")
        path = path if os.path.isabs(path) else os.path.join(os.getcwdb(), path)
        letter = RECORDS[event] if os.path.isdir(path) else RECORDS["open"]
        # Opened each time, since the backend may close descriptors that it does not know.
        with open(log, "ab", buffering=0) as file:
            file.write(letter + b" " + path + b"\0")

    sys.addaudithook(note)


if preload := os.environ.pop("FARM_PRELOAD", ""):
    os.environ["LD_PRELOAD"] = preload  # for the programs that it starts
if preload and "FARM_TRACE" in os.environ:
    trace_reads(os.environ["FARM_TRACE"])
