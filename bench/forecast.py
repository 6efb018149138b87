"""Builds something twice, with every compile forgotten in between, and compares the end that the
second build forecast with its true one. Words after `--` go to `farmctl submit`.

Exit status 1 if a build fails, or the second was not cold.
"""

import argparse
import json
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import environment
import processes
from cluster import plain_variables
from environment import output_of
from packages import BenchError

SHARES = (0.1, 0.25, 0.5, 0.75)


def add_options(add: Callable[..., object]) -> None:
    add("words", nargs="*", default=["causal-conv1d-1.7.0", "--arch", "9.0"], metavar="WORD")


def follow(words: list[str], env: dict[str, str]) -> list[Any]:
    """What the page is told, twice a second, to the end."""
    build = output_of(["farmctl", "submit", *words, "--detach"], env).strip()
    page = json.loads(output_of(["farmctl", "ui", "--json"], env))["url"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    polls: list[Any] = []
    while not polls or not polls[-1]["build"]["finished_ms"]:
        time.sleep(0.5)
        with opener.open(f"{page}builds/{build}/since/{2**53}") as answer:
            polls.append(json.load(answer))
    report = polls[-1]["build"]
    if report["state"] != "succeeded" or report["compiles"]["cached"]:
        raise BenchError(f"build {build} {report['state']}, with {report['compiles']}")
    return polls


def forget(report: Any, env: dict[str, str]) -> None:
    explained = json.loads(output_of(["farmctl", "explain", str(report["id"]), "--json"], env))
    keys = {call["key"] for call in explained["compiles"] if call["key"]}
    for name in [report["name"], *keys]:
        output_of(["farmctl", "cache", "forget", name], env)


def run(options: argparse.Namespace, scratch: Path) -> int:
    env = plain_variables(options.programs) | {"FARM_HOME": str(scratch / "home")}
    processes.become_subreaper()
    try:
        first = follow(options.words, env)[-1]
        forget(first["build"], env)
        polls = follow(options.words, env)
    finally:
        processes.stop_descendants()
    true_ms = polls[-1]["time"]["wall_ms"]
    print(f"{' '.join(options.words)}, on {environment.hardware()}")
    print(
        f"The two builds took {first['time']['wall_ms'] / 1000:.0f} and {true_ms / 1000:.0f} s.\n"
    )
    print("| At | Forecast end | Off by |\n| ---: | ---: | ---: |")
    for share in SHARES:
        poll = next(poll for poll in polls if poll["time"]["wall_ms"] >= share * true_ms)
        end_ms = poll["time"]["wall_ms"] + poll["left_ms"]
        print(f"| {share:.0%} | {end_ms / 1000:.0f} s | {end_ms / true_ms - 1:+.0%} |")
    return 0
