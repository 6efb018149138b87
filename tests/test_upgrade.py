"""Homes and programs of earlier releases."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path

import pytest
from cache_project import compile_all, last_steps, query, reasons, stop_daemons, write_source
from ready_project import LIKE, project

from harness import BIN

FORMATS = Path(__file__).parent / "formats"
OLD_BIN = os.environ.get("FARM_TEST_OLD_BIN")
needs_old = pytest.mark.skipif(not OLD_BIN, reason="FARM_TEST_OLD_BIN names no earlier build/bin")


def rewind(state, version, counters):
    """Moves the rows into a file that has only the tables and columns of that format."""
    new = state.rename(state.with_name("new"))
    with contextlib.closing(sqlite3.connect(state, isolation_level=None)) as old:
        old.executescript((FORMATS / f"{version}.sql").read_text())
        old.execute("ATTACH ? AS new", [str(new)])
        tables = (
            "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        )
        for (table,) in old.execute(tables).fetchall():
            names = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({table})"))
            old.execute(f"INSERT INTO main.{table} ({names}) SELECT {names} FROM new.{table}")
        old.execute(f"DELETE FROM main.counters WHERE name NOT IN ({counters})")
    new.unlink()


def test_a_home_of_the_first_format_keeps_its_cache(farm):
    write_source(farm.work, "big", 2_000_000)
    write_source(farm.work, "small")
    compile_all(farm, "big", "small")
    stop_daemons(farm)
    databases = [farm.home / "coordinator" / name for name in ["state.db", "store/small.db"]]
    rewind(databases[0], 1, "'epoch'")
    query(
        databases[0],
        "UPDATE events SET data = json_remove(data, '$.key', '$.ingredients', '$.observed')",
    )
    with contextlib.closing(sqlite3.connect(databases[1])) as database:
        database.executescript("PRAGMA auto_vacuum = NONE; VACUUM")

    assert compile_all(farm, "big", "small") == []
    assert reasons(farm, 1, "big.c") == [{"kind": "unknown"}]
    farm.run("cc -c small.c -o other.o")
    assert last_steps(farm)["cached"] == {"g++": 1}
    assert reasons(farm) == [{"kind": "flags", "removed": [], "added": ["-o other.o"]}]
    farm.ctl("cache", "verify")
    stop_daemons(farm)
    assert [query(path, "PRAGMA auto_vacuum") for path in databases] == [[(1,)], [(1,)]]


@pytest.mark.parametrize("writer", ["rewound", pytest.param("old programs", marks=needs_old)])
def test_a_home_of_the_third_format_opens_whole(farm, writer):
    def contents():
        stats = json.loads(farm.ctl("cache", "stats", "--json").stdout)
        index = json.loads(farm.ctl("index", "--json").stdout)
        wheels = [(wheel["name"], wheel["sha256"]) for wheel in index["wheels"]]
        return farm.info()["builds"], farm.events(2), stats["entries"], stats["limit"], wheels

    farm.bin = BIN if writer == "rewound" else Path(OLD_BIN)
    farm.ctl("cache", "gc", "--limit", "7G")
    write_source(farm.work, "big", 2_000_000)
    compile_all(farm, "big")
    wheel = Path(farm.submit(project(farm), *LIKE)["wheels"][0]["path"])
    farm.ctl("publish", 2)
    before = contents()
    assert before[-1]
    stop_daemons(farm)
    if writer == "rewound":
        rewind(farm.home / "coordinator/state.db", 3, "'epoch', 'limit', 'blob_bytes'")

    farm.bin = BIN
    assert contents() == before
    farm.ctl("download", 2, "--out", "again")
    assert (farm.work / "again" / wheel.name).read_bytes() == wheel.read_bytes()
    assert compile_all(farm, "big") == []
    farm.ctl("cache", "verify")


@needs_old
@pytest.mark.parametrize("old", ["coordinator", "worker", "farmctl"])
def test_one_program_is_older(farm, old):
    def use(program):
        farm.bin = Path(OLD_BIN) if program == old else BIN

    use("coordinator")
    farm.start_coordinator()
    use("worker")
    farm.start_worker()
    use("farmctl")
    write_source(farm.work, "big", 2_000_000)
    assert compile_all(farm, "big") == ["big"]
    assert last_steps(farm)["ran"] == {"g++": 1}
