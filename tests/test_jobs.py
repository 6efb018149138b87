"""Build systems are told the farm's width, and what runs on the driver keeps to its cores."""

import os

import pytest
from ready_project import LIKE, project

from harness import write_files

WIDTH = 23
NAMES = ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "MAKEFLAGS", "FARM_JOBS"]
UNSET = dict.fromkeys([*NAMES, "GNUMAKEFLAGS"])


def meeting(count):
    """A ninja file whose jobs end only if all of them run at once."""
    wait = f"until [ $$(ls met-* | wc -l) -ge {count} ]; do sleep 0.1; done"
    jobs = "".join(f"build met-{n}: meet\n" for n in range(count))
    return f"rule meet\n  command = touch $out; timeout 120 sh -c '{wait}'\n{jobs}"


@pytest.fixture(scope="module")
def wide_farm(module_farm):
    module_farm.start_coordinator()
    module_farm.start_worker("--slots", WIDTH)
    return module_farm


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "23|23|-j23|23"),
        ({"MAX_JOBS": 3, "CMAKE_BUILD_PARALLEL_LEVEL": 4, "FARM_JOBS": 5}, "3|4|-j23|5"),
        ({"MAKEFLAGS": "ks -Ijam -- A=-j"}, "23|23|ks -Ijam -j23  -- A=-j|23"),
        ({"MAKEFLAGS": "-kj2"}, "23||-kj2|23"),
        ({"MAKEFLAGS": "--jobs=2"}, "23||--jobs=2|23"),
        ({"GNUMAKEFLAGS": "-j 2"}, "23|||23"),
        ({"MAKEFLAGS": "-j2 --jobserver-auth=3,4"}, "23||-j2 --jobserver-auth=3,4|"),
    ],
)
def test_job_counts_are_the_width_unless_the_user_chose(wide_farm, given, expected):
    script = 'echo "' + "|".join(f"${name}" for name in NAMES) + '"'
    assert wide_farm.run(script, env=UNSET | given).stdout == expected + "\n"


def test_make_and_ninja_take_the_width(wide_farm, tmp_path):
    write_files(tmp_path, {"Makefile": "all:\n\t@echo $(MAKEFLAGS)\n"})
    assert f"-j{WIDTH} " in wide_farm.run("make", tmp_path, UNSET).stdout
    assert "-j2 " in wide_farm.run("make -j2", tmp_path, UNSET).stdout

    write_files(tmp_path, {"build.ninja": meeting(WIDTH)})
    wide_farm.run("ninja", tmp_path, UNSET)
    wide_farm.run(f"rm met-*; ninja -j{WIDTH}", tmp_path, UNSET | {"FARM_JOBS": 1})
    assert len(list(tmp_path.glob("met-*"))) == WIDTH

    folder = write_files(project(wide_farm, "ninja"), {"build.ninja": meeting(WIDTH)})
    assert wide_farm.submit(folder, *LIKE)["state"] == "succeeded"


# Notes how many of its kind are running, and stays long enough to be seen by the others.
COUNTING_COMPILER = """#!/bin/sh
touch running/$$; sleep 0.05; ls running | wc -l >>counts; rm running/$$
"""


@pytest.mark.parametrize("call", ["-c a.c", "a.o -o a", "-E a.c -o a.i", "-M a.c >a.d"])
def test_local_work_keeps_to_the_drivers_cores(wide_farm, tmp_path, monkeypatch, call):
    write_files(tmp_path, {"bin/gcc": COUNTING_COMPILER})
    (tmp_path / "bin/gcc").chmod(0o755)
    (tmp_path / "running").mkdir()
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    monkeypatch.setattr(wide_farm, "launcher", one_core)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    wide_farm.run(f"for n in 1 2 3 4 5 6; do gcc {call} & done; wait", tmp_path, env)
    assert (tmp_path / "counts").read_text().split() == ["1"] * 6


def test_both_ends_of_a_pipe_run_on_one_core(wide_farm, tmp_path, monkeypatch):
    write_files(tmp_path, {"a.c": "".join(f"int n{n};\n" for n in range(20000)), "b.c": "int b;\n"})
    monkeypatch.setattr(wide_farm, "launcher", ["taskset", "-c", min(os.sched_getaffinity(0))])
    wide_farm.run("cc -E a.c | { sleep 0.1; cc -c b.c; cc -x c -c - -o a.o; }", tmp_path)
    assert b"n19999" in (tmp_path / "a.o").read_bytes()
