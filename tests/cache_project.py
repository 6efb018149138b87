"""Small C files with objects of a chosen size, and ways to look at and into a farm's cache."""

import contextlib
import json
import random
import signal
import sqlite3
import subprocess

from harness import ended_within, send_signal, write_files


def cache(farm, *args, check=True):
    return json.loads(farm.ctl("cache", *args, "--json", check=check).stdout)


def write_source(folder, name, size=8):
    """NAME.c, whose object has about `size` bytes and is unlike any other."""
    text = random.Random(name).randbytes(8).hex()
    write_files(folder, {f"{name}.c": f'const char {name}[{max(size, 17)}] = "{text}";\n'})


def compile_all(farm, *names, cwd=None):
    """Checks the objects against the compiler's own. Returns the names of those that ran."""
    folder = cwd or farm.work
    script = " && ".join(f"cc -c {name}.c" for name in names)
    objects = [folder / f"{name}.o" for name in names]
    subprocess.run(script, shell=True, cwd=folder, check=True)
    plain = [path.read_bytes() for path in objects]
    for path in objects:
        path.unlink()
    report = farm.run(script, cwd=folder).report
    assert [path.read_bytes() for path in objects] == plain
    assert report["compiles"]["total"] == len(names)
    compiles = [event["data"] for event in farm.events(report["id"], "compile")]
    return [data["source"].removesuffix(".c") for data in compiles if data["result"] != "cached"]


def last_steps(farm):
    return farm.info()["builds"][0]["steps"]


def reasons(farm, *args):
    """Of the one compile that `farmctl explain` has to show."""
    (compile,) = json.loads(farm.ctl("explain", "--json", *args).stdout)["compiles"]
    return compile["reasons"]


def stop_daemons(farm):
    pids = list(filter(None, map(farm.daemon_pid, ["worker", "coordinator"])))
    for pid in pids:
        send_signal(pid, signal.SIGTERM)
    assert ended_within(pids, 60)


def query(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def disk_usage(folder):
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total
