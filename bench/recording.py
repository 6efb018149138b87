"""The steps of a build, from its event log."""

import json
from pathlib import Path
from typing import Any

from packages import BenchError

Step = dict[str, Any]


def read_steps(log: Path) -> list[Step]:
    """Those that ran, each after its `links`, which become positions in the list."""
    try:
        lines = log.read_text(encoding="utf-8-sig").splitlines()
        events = [json.loads(line) for line in lines if line.strip()]
        ended = [event["data"] for event in events if event["type"] == "step_finished"]
        ran = {(step["plan"], step["step"]): step for step in ended if not step["cached"]}
        positions = {key: position for position, key in enumerate(sorted(ran))}
        steps = []
        for plan, index in positions:
            step = ran[plan, index]
            links = [positions[plan, link] for link in step["links"] if (plan, link) in ran]
            steps.append(step | {"links": links, "wall_ms": max(1, step["wall_ms"])})
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{log} is not what `farmctl logs --json` prints: {error!r}") from error
    if not steps:
        raise BenchError(f"no step ran in {log}; record a build with an empty cache")
    return steps


def longest_chain(steps: list[Step]) -> int:
    ends: list[int] = []
    for step in steps:
        ends.append(step["wall_ms"] + max((ends[link] for link in step["links"]), default=0))
    return max(ends)
