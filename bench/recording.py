"""A build's event log, and the steps in it."""

import json
from pathlib import Path
from typing import Any

from environment import output_of
from packages import BenchError

Event = dict[str, Any]
Step = dict[str, Any]


def events_of(build: int, env: dict[str, str], save_as: Path | None = None) -> list[Event]:
    log = output_of(["farmctl", "logs", "--json", str(build)], env)
    if save_as:
        save_as.write_text(log)
    return parse_events(log)


def parse_events(log: str) -> list[Event]:
    return [json.loads(line) for line in log.split("\n") if line.strip()]


def read_steps(log: Path) -> list[Step]:
    """Those that ran, each after its `links`, which become positions in the list."""
    try:
        events = parse_events(log.read_text(encoding="utf-8-sig"))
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
