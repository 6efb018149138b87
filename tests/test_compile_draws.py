"""Random calls and edits, each compared with the plain compiler.

FARM_TEST_WALKS=FIRST:END chooses the seeds; docs/development.md has the long run.
"""

import os
import shlex
import shutil

import pytest
import toolkits
from comparison import run_on_farm, run_plainly
from draws import Walk

from harness import slow_case

DRAWS_IN_A_WALK = 10

# A walk's seed chooses among these: (compiler, release of CUDA).
COMPILERS = [
    *[("gcc", None), ("g++", None), ("clang++", None), ("nvcc", None)],
    *[("gcc", None), ("g++", None), ("clang", None), ("nvcc", "newer")],
    *[("gcc", None), ("g++", None), ("clang++", None), ("nvcc", "older")],
    *[("gcc", None), ("g++", None), ("nvcc", None), ("nvcc -ccbin clang++", None)],
]
WALKS = os.environ.get("FARM_TEST_WALKS")
SEEDS = range(*map(int, WALKS.split(":"))) if WALKS else [0, 1, 2, slow_case(3)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_walk(shared_farm, tmp_path, seed, record_property):
    compiler, release = COMPILERS[seed % len(COMPILERS)]
    toolkit = toolkits.variables(release) if release else {}
    for program in compiler.split()[::2]:
        if not shutil.which(program, path=toolkit.get("PATH")):
            pytest.skip(f"there is no {program}")

    walk = Walk(seed, compiler, tmp_path)
    for _ in range(DRAWS_IN_A_WALK):
        command, variables = walk.draw()
        env = toolkit | variables
        print(command, variables, repr(walk.state.tail))
        expected = run_plainly(shlex.split(command), tmp_path, shared_farm.environment(env), "")
        call = run_on_farm(
            shared_farm, command, tmp_path, env, flags=["--verify"] * (seed % 3 == 0)
        )
        record_property("draw", f"{call.route} {'failed' if expected.status else 'succeeded'}")
        # clang 14 ignores SOURCE_DATE_EPOCH.
        dated = "clang" in compiler and "__DATE__" in walk.state.tail
        if walk.cuda and call.route == "passed_through":
            # nvcc itself ran, with temporary names of its own.
            assert (
                dated or call.event["reason"] == "relocatable device code, and nvcc takes no seed"
            )
            assert call.outcome.status == expected.status
        else:
            assert call.outcome == expected, call.event
            assert dated or call.route != "passed_through", call.event
        for name in call.outcome.files:
            (tmp_path / name).unlink()
