"""The scout starts compiles early, and nothing that it guesses wrongly reaches the build."""

import json
import venv

import pytest
from comparison import ENDLESS, ENDLESS_FLAGS
from ready_project import finish, project

from harness import wait_until, write_files

MAIN = r"""
#include <stdio.h>
#include "v.h"
int a(void);
int main() { printf("is %d\n", V + a()); }
"""
FINISH = "cc -c main.c; cc a.o main.o -o program; ./program"


@pytest.fixture
def build(farm, tmp_path):
    """Runs a script as the backend. Its real pass goes on once the scout has started `awaited`."""
    venv.create(tmp_path / "env")
    go = tmp_path / "env/go"  # the sandbox shows this folder
    opening = f"""
        cc -c a.c
        if grep -q placeholder a.o; then pass=scout; else pass=real; fi
        until [ $pass = scout -o -e {go} ]; do sleep 0.05; done
    """

    def run(script, awaited, files=None):
        folder = project(farm, opening + script)
        write_files(folder, {"main.c": MAIN, "setup.py": ""} | (files or {}))
        like = tmp_path / "env/bin/python"
        child = farm.spawn("farmctl", "submit", "--json", "--like", like, folder)

        def started():
            assert child.poll() is None, child.stderr.read()
            steps = farm.events(1, "step_started") if farm.info()["builds"] else []
            return awaited in [step["data"]["source"] for step in steps]

        wait_until(started, f"the scout to start {awaited}")
        go.touch()
        report = json.loads(finish(child, 0)[0])
        events = [event["data"] for event in farm.events(1, "compile")]
        return report, {event["source"]: event for event in events}, farm.ctl("logs", 1).stdout

    return run


def test_the_real_pass_takes_over_what_the_scout_started(build):
    report, compiles, log = build(f"echo '#define V 41' > v.h; {FINISH}", "main.c")
    assert "is 42" in log
    assert (compiles["main.c"]["scouted"], compiles["main.c"]["result"]) == (True, "ran")
    assert report["compiles"] == {"total": 2, "cached": 0, "ran": 2, "passed_through": 0}
    assert report["steps"]["ran"] == {"g++": 2}


def test_the_scout_also_catches_a_compiler_that_is_named_by_its_path(build):
    _, compiles, _ = build("echo '#define V 41' > v.h; /usr/bin/cc -c main.c", "main.c")
    assert compiles["main.c"]["scouted"]


def test_a_guess_from_other_inputs_is_not_used(build):
    header = "[ $pass = real ] && echo '#define V 41' > v.h || echo '#define V 6' > v.h"
    report, compiles, log = build(f"{header}; {FINISH}", "main.c")
    assert "is 42" in log
    assert not compiles["main.c"]["scouted"]
    assert report["compiles"]["total"] == 2


def test_a_guess_that_nobody_claims_ends_with_the_build(farm, build):
    farm.start_coordinator()
    farm.start_worker("--slots", "2")
    guess = f"[ $pass = real ] || c++ {ENDLESS_FLAGS} -c endless.cpp"
    files = {"endless.cpp": ENDLESS, "v.h": "#define V 41\n"}
    _, compiles, log = build(f"{guess}; {FINISH}", "endless.cpp", files)
    assert "is 42" in log
    assert "endless.cpp" not in compiles
    wait_until(lambda: "endless.cpp" not in str(farm.processes()), "the guess to end")
