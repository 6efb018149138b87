"""Compilers that a build's variables name by their paths."""

import shutil

import pytest

from harness import write_files


@pytest.mark.parametrize("before", ["", "env ", "/usr/bin/env  A=b\t"])
def test_a_compiler_is_cached_behind_a_launcher_too(farm, before):
    write_files(farm.work, {"a.c": "int a(void) { return V; }\n"})
    env = {"CC": f"{before}{shutil.which('gcc')} -DV=1"}
    counts = [farm.run("$CC -c a.c", env=env).report["compiles"] for _ in range(2)]
    assert [(count["ran"], count["cached"]) for count in counts] == [(1, 0), (0, 1)]
