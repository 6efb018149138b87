"""Settings that give ccache and sccache a folder of their own, and their counters."""

import json
import os
from pathlib import Path
from typing import Any

from environment import output_of


def ccache_variables(folder: Path) -> dict[str, str]:
    return {"CCACHE_DIR": str(folder / "cache"), "CCACHE_CONFIGPATH": os.devnull}


def ccache_stats(env: dict[str, str]) -> dict[str, int]:
    rows = map(str.split, output_of(["ccache", "--print-stats"], env).splitlines())
    return {name: int(value) for name, value in rows}


def sccache_variables(folder: Path) -> dict[str, str]:
    (folder / "config").touch()
    return {
        "SCCACHE_DIR": str(folder / "cache"),
        "SCCACHE_CONF": str(folder / "config"),
        "SCCACHE_SERVER_UDS": str(folder / "socket"),
        "SCCACHE_IDLE_TIMEOUT": "0",
    }


def sccache_counters(env: dict[str, str]) -> tuple[int, int, dict[str, Any]]:
    """The hits and misses among whole compiles, and all of its counters."""
    text = output_of(["sccache", "--show-stats", "--stats-format=json"], env)
    stats = json.loads(text)["stats"]
    # nvcc's inner steps are counted too, under other names.
    hits, misses = (
        sum(stats[kind]["counts"].get(language, 0) for language in ("C/C++", "CUDA"))
        for kind in ("cache_hits", "cache_misses")
    )
    return hits, misses, stats
