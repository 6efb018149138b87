"""Compares the coordinator with BuildGrid as a REAPI cache. The same client makes the same calls to
each in turn, over loopback without TLS; serving.c lists them.

BuildGrid keeps blobs on disk and results in memory, with no index, and logs only errors.
"""

import argparse
import json
import socket
import statistics
from collections.abc import Callable
from pathlib import Path

import cluster
import environment
import processes
from calls import count
from packages import ROOT

BGD = ROOT / "build/toolkits/peers/bin/bgd"
KINDS = {"lookups": "look-ups", "small": "small blobs", "large": "large streams", "mix": "the mix"}
CONFIG = """
server:
  - !channel {{address: "{address}", insecure-mode: true}}
storages:
  - !disk-storage &blobs {{path: "{folder}/blobs"}}
caches:
  - !lru-action-cache &results {{storage: *blobs, max-cached-refs: 1000000, allow-updates: true}}
instances:
  - name: ""
    services:
      - !action-cache {{cache: *results}}
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
thread-pool-size: 100
"""


def add_options(add: Callable[..., object]) -> None:
    add("--rounds", type=count, default=6, help="for each thread; default: %(default)s")
    add("--threads", type=count, default=16, help="of the client; default: %(default)s")
    add("--runs", type=count, default=3, help="the median is shown; default: %(default)s")
    add("--bgd", type=Path, default=BGD, help="BuildGrid's program; default: the tests' own")


def start_buildgrid(program: Path, farm: cluster.Cluster) -> tuple[str, int]:
    """Its address and its process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        place = probe.getsockname()
    address, config = f"{place[0]}:{place[1]}", farm.folder / "buildgrid.yml"
    config.write_text(CONFIG.format(address=address, folder=farm.folder))
    server = farm.start("buildgrid", [str(program), "server", "start", str(config)], [])

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(place) == 0

    cluster.wait_for(listening, "BuildGrid")
    return address, server.pid


def measure(options: argparse.Namespace, server: tuple[str, int], kind: str) -> tuple[float, float]:
    """Calls a second, and the server's microseconds of CPU for a call."""
    address, pid = server
    command = ["bench-serving", address, kind, str(options.rounds), str(options.threads)]
    cpu_s = processes.descendants()[pid]
    result = json.loads(environment.output_of(command, cluster.plain_variables(options.programs)))
    cpu_s = processes.descendants()[pid] - cpu_s
    return 1000 * result["calls"] / max(result["ms"], 1), 1e6 * cpu_s / result["calls"]


def run(options: argparse.Namespace, scratch: Path) -> int:
    print("| Calls | Wheelfarm, a second | BuildGrid | Ratio | CPU for a call | BuildGrid |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with cluster.running(scratch / "farm", cluster.plain_variables(options.programs)) as farm:
        servers = [(farm.address, farm.coordinator.pid), start_buildgrid(options.bgd, farm)]
        for kind, title in KINDS.items():
            runs = [[measure(options, s, kind) for s in servers] for _ in range(options.runs)]
            (ours, our_cpu), (theirs, their_cpu) = (
                [statistics.median(figures) for figures in zip(*server, strict=True)]
                for server in zip(*runs, strict=True)
            )
            rates = f"{ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}"
            print(f"| {title} | {rates} | {our_cpu:,.0f} µs | {their_cpu:,.0f} µs |", flush=True)
    print(f"\n{environment.hardware()}, which the client shares.")
    return 0
