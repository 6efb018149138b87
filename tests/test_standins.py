"""Compilers that a build reaches by way of variables, launchers and scripts."""

import shutil

import pytest

from harness import needs_nvcc, slow, write_files


@slow
@pytest.mark.parametrize("before", ["", "env ", "/usr/bin/env  A=b\t"])
def test_a_compiler_is_cached_behind_a_launcher_too(farm, before):
    write_files(farm.work, {"a.c": "int a(void) { return V; }\n"})
    env = {"CC": f"{before}{shutil.which('gcc')} -DV=1"}
    counts = [farm.run("$CC -c a.c", env=env).report["compiles"] for _ in range(2)]
    assert [(count["ran"], count["cached"]) for count in counts] == [(1, 0), (0, 1)]


def behind_script(farm, name, text):
    script = write_files(farm.root / "wrappers", {name: text}) / name
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{farm.env['PATH']}"}


@pytest.mark.parametrize(
    ("text", "cached"),
    [
        ('#!/bin/sh\nexec GCC "$@"\n', True),
        ('#!/usr/bin/env bash\n\n# The real one.\nexec "GCC" "$@"', True),
        ('#!/bin/sh\nexec GCC -DV=2 "$@"\n', False),
        ('#!/bin/sh\nexport CPATH=include\nexec GCC "$@"\n', False),
        ('#!/bin/sh\nGCC "$@"\ntouch ran\n', False),
    ],
)
def test_only_a_script_that_just_hands_the_call_on_is_its_compiler(farm, text, cached):
    write_files(farm.work, {"a.c": "int a(void) { return 1; }\n"})
    env = behind_script(farm, "gcc", text.replace("GCC", shutil.which("gcc")))
    counts = [farm.run("gcc -c a.c", env=env).report["compiles"] for _ in range(2)]
    assert counts[1]["cached" if cached else "passed_through"] == 1


@slow
@needs_nvcc
def test_an_nvcc_behind_a_script_is_split_and_leads_to_its_toolkit(farm, sample):
    env = behind_script(farm, "nvcc", f'#!/bin/sh\nexec {shutil.which("nvcc")} "$@"\n')
    env |= {"CUDA_HOME": None, "CUDA_PATH": None}
    write_files(farm.work, {"k.cu": "__global__ void k(int *x) { *x = 1; }\n"})
    report = farm.run("nvcc -arch=sm_80 -c k.cu", env=env).report
    assert report["steps"]["ran"]["ptxas"] == 1
    assert farm.submit(sample, "--arch", "8.0", env=env)["compiles"]["ran"] == 3
