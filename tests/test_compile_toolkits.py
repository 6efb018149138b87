"""Other releases of nvcc, and clang, against themselves."""

import os
import shutil

import pytest
import toolkits
from comparison import KERNEL, TWO_TARGETS, compare, run_on_farm

from harness import needs_nvcc, slow, slow_case, write_files

needs_clang = pytest.mark.skipif(not shutil.which("clang++"), reason="there is no clang++")


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, {"k.cu": KERNEL, "factor.h": "#define FACTOR 2\n"})


@pytest.mark.parametrize("release", toolkits.HOMES)
@pytest.mark.parametrize(
    ("options", "route"),
    [
        slow_case(f"-c {TWO_TARGETS} -MD -MF deps.d -g -lineinfo", "steps"),
        ("-c -gencode arch=compute_90,code=compute_90", "steps"),
        slow_case("-c -arch=sm_80 -src-in-ptx", "whole"),
    ],
)
def test_another_release(shared_farm, folder, release, options, route):
    env = toolkits.variables(release)
    call = compare(shared_farm, f"nvcc {options} k.cu -o k.o", folder, route, "cached", env=env)
    assert "k.o" in call.outcome.files


@needs_nvcc
@pytest.mark.parametrize("release", [None, *map(slow_case, toolkits.HOMES)])
def test_one_file_of_static_symbols_built_twice_links(shared_farm, tmp_path, release):
    env = release and toolkits.variables(release)
    write_files(tmp_path, {"s.cu": "static __global__ void k(int *x) { *x = N; }\n"})
    for n in (1, 2):
        call = run_on_farm(
            shared_farm, f"nvcc -arch=sm_80 -w -dc -DN={n} s.cu -o {n}.o", tmp_path, env
        )
        assert call.route == ("passed_through" if release == "older" else "steps")
    link = run_on_farm(shared_farm, "nvcc -arch=sm_80 -dlink 1.o 2.o -o both.o", tmp_path, env)
    assert (link.outcome.status, link.outcome.err) == (0, "")


@slow
@needs_nvcc
@needs_clang
def test_clang_as_nvccs_host_compiler(shared_farm, folder):
    command = "nvcc -ccbin clang++ -arch=sm_80 -g -MD -MF deps.d -c k.cu -o k.o"
    assert "k.o" in compare(shared_farm, command, folder, "steps", "cached").outcome.files


@needs_clang
@pytest.mark.parametrize("options", ["-O2 -g -Wall", "-MD -MP -fPIC"])
def test_clang_itself(shared_farm, tmp_path, options):
    write_files(tmp_path, {"a.cpp": "#include <vector>\nint f() { int unused; return 1; }\n"})
    call = compare(shared_farm, f"clang++ {options} -c a.cpp", tmp_path, "steps", "cached")
    assert "a.o" in call.outcome.files


@needs_clang
def test_equal_headers_are_one_to_clang_only_if_they_are_one_file(shared_farm, tmp_path):
    header = "#pragma once\n+ 1\n"
    source = 'int v = 0\n#include "x/h.h"\n#include "y/h.h"\n;\n'
    write_files(tmp_path, {"a.c": source, "x/h.h": header, "y/h.h": header})
    for name in ("x/h.h", "y/h.h"):
        os.utime(tmp_path / name, (1000, 1000))
    apart = compare(shared_farm, "clang -c a.c", tmp_path, "steps", "cached")
    (tmp_path / "y/h.h").unlink()
    (tmp_path / "y/h.h").hardlink_to(tmp_path / "x/h.h")
    linked = compare(shared_farm, "clang -c a.c", tmp_path, "whole", "cached")
    assert apart.outcome.files != linked.outcome.files


@needs_clang
@pytest.mark.parametrize("text", [b"\xef\xbb\xbfa.c\r\n", "a.c".encode("utf-16"), b"'' a.c"])
def test_files_of_options_that_clang_reads_in_its_own_way(shared_farm, tmp_path, text):
    write_files(tmp_path, {"a.c": "int v;\n"})
    (tmp_path / "options").write_bytes(text)
    call = compare(shared_farm, "clang -c @options -o a.o", tmp_path, "passed_through")
    assert call.outcome.status == 0
