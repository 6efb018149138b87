"""Inputs that a compiler cache easily overlooks. Each is changed, and the change must be seen."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from comparison import compare, run_on_farm

from harness import needs_nvcc, slow, write_files

GCC, NVCC = "g++ -x c++", "nvcc -arch=sm_80"
each_compiler = pytest.mark.parametrize("compiler", [GCC, pytest.param(NVCC, marks=needs_nvcc)])
nvcc_is_slow = pytest.mark.parametrize(
    "compiler", [GCC, pytest.param(NVCC, marks=[needs_nvcc, slow])]
)


def assert_seen(farm, command, folder, change, route="steps"):
    first = compare(farm, command, folder, route, "cached")
    second = compare(farm, command, write_files(folder, change), route)
    assert first.outcome.status == second.outcome.status == 0
    assert first.outcome.files != second.outcome.files
    return second


@each_compiler
def test_a_header_earlier_on_the_path(shared_farm, tmp_path, compiler):
    write_files(tmp_path, {"a.cu": "#include <v.h>\nint v = V;\n", "i2/v.h": "#define V 2\n"})
    command = f"{compiler} -Ii1 -Ii2 -c a.cu -o a.o"
    call = assert_seen(shared_farm, command, tmp_path, {"i1/v.h": "#define V 1\n"})
    assert call.event["changed"] == str(tmp_path / "i1")


@nvcc_is_slow
def test_a_header_that_is_only_asked_after(shared_farm, tmp_path, compiler):
    write_files(tmp_path, {"a.cu": '#if __has_include("opt.h")\nint has;\n#endif\nint v;\n'})
    assert_seen(shared_farm, f"{compiler} -c a.cu -o a.o", tmp_path, {"opt.h": ""})


@pytest.mark.parametrize(
    ("source", "text", "compiler"),
    [
        ("a.s", '.include "data"\n', "gcc"),
        ("a.S", '.incbin "data"\n', "gcc"),
        ("a.c", 'asm(".incbin \\"data\\"");\n', "gcc"),
        pytest.param("a.cu", 'asm(".incbin \\"data\\""); int v;\n', NVCC, marks=[needs_nvcc, slow]),
    ],
)
def test_a_file_that_only_the_assembler_reads(shared_farm, tmp_path, source, text, compiler):
    write_files(tmp_path, {source: text, "data": ".byte 1\n"})
    command = f"{compiler} -c {source} -o a.o"
    assert_seen(shared_farm, command, tmp_path, {"data": ".byte 2\n"}, "whole")


@nvcc_is_slow
def test_equal_headers_are_one_only_if_their_mtimes_are(shared_farm, tmp_path, compiler):
    header = "#pragma once\n+ 1\n"
    source = 'int v = 0\n#include "x/h.h"\n#include "y/h.h"\n;\n'
    write_files(tmp_path, {"a.cu": source, "x/h.h": header, "y/h.h": header})
    objects = []
    for mtime, route in [(2000, "steps"), (1000, "steps"), (3000, "cached")]:
        os.utime(tmp_path / "x/h.h", (1000, 1000))
        os.utime(tmp_path / "y/h.h", (mtime, mtime))
        call = compare(shared_farm, f"{compiler} -c a.cu -o a.o", tmp_path, route)
        objects.append(call.outcome.files["a.o"])
    assert objects[0] == objects[2] != objects[1]


@nvcc_is_slow
def test_the_clock_is_stored_only_when_it_is_fixed(shared_farm, tmp_path, compiler):
    write_files(tmp_path, {"a.cu": "const char *when = __DATE__ __TIME__;\n"})
    command = f"{compiler} -c a.cu -o a.o"
    for _ in range(2):
        call = run_on_farm(shared_farm, command, tmp_path, {"SOURCE_DATE_EPOCH": None})
        assert call.report["pass_through_reasons"] == {"uses the date or time": 1}
        assert "a.o" in call.outcome.files
    compare(shared_farm, command, tmp_path, "steps", "cached", env={"SOURCE_DATE_EPOCH": 0})
    compare(shared_farm, command, tmp_path, "steps", env={"SOURCE_DATE_EPOCH": 100000})


def test_a_file_of_options(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": "int v = V;\n", "outer": "-c @inner\r\n", "inner": "'-DV=1 + 1'"})
    assert_seen(shared_farm, "gcc @outer a.c", tmp_path, {"inner": "-DV=3"})


@slow
@needs_nvcc
def test_a_file_of_options_for_nvcc(shared_farm, tmp_path):
    write_files(tmp_path, {"a.cu": "int v = V;\n", "options": "-DV=1\n"})
    command = f"{NVCC} --options-file options -c a.cu -o a.o"
    assert_seen(shared_farm, command, tmp_path, {"options": "-DV=2\n"})


def test_a_precompiled_header(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": '#include "v.h"\nint v = V;\n', "v.h": "#define V 1\n"})
    compare(shared_farm, "gcc -c a.c", tmp_path, "steps")
    write_files(tmp_path, {"other.h": "#define V 2\n"})
    run_on_farm(shared_farm, "gcc -c other.h -o v.h.gch", tmp_path)
    compare(shared_farm, "gcc -c a.c", tmp_path, "whole", "cached")


def test_a_variable_that_adds_to_the_path(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": "#include <v.h>\n", "x/v.h": "int x;\n", "y/v.h": "int y;\n"})
    for folder in "xy":
        compare(shared_farm, "gcc -c a.c", tmp_path, "steps", "cached", env={"CPATH": folder})


@slow
@needs_nvcc
def test_flags_that_only_host_code_tests_or_that_a_variable_adds(shared_farm, tmp_path):
    write_files(tmp_path, {"a.cu": "#if !defined __CUDA_ARCH__ && X\nint x = X;\n#endif\nint v;\n"})
    command = f"{NVCC} -c a.cu -o a.o"
    calls = [
        compare(shared_farm, f"{command} -DX", tmp_path, "steps"),
        compare(shared_farm, command, tmp_path, "steps"),
        compare(shared_farm, command, tmp_path, "steps", env={"NVCC_APPEND_FLAGS": "-DX=2"}),
        compare(shared_farm, command, tmp_path, "steps", env={"NVCC_PREPEND_FLAGS": "-DX=3"}),
    ]
    assert len({call.outcome.files["a.o"] for call in calls}) == 4
    edit = {"a.cu": "#ifndef __CUDA_ARCH__\nint x = 5;\n#endif\nint v;\n"}
    edited = compare(shared_farm, command, write_files(tmp_path, edit), "steps")
    assert edited.outcome.files != calls[1].outcome.files


@nvcc_is_slow
def test_spaces_and_letters_beyond_ascii(shared_farm, tmp_path, compiler):
    source = '#include "ü h.h"\nconst char *s = S; int on = ON + H;\n'
    folder = write_files(tmp_path / "my größe", {"a b.cu": source, "i é/ü h.h": "#define H 1\n"})
    command = f"""{compiler} '-DS="a b"' -DON=1 '-Ii é' -MD -MF 'a b.d' -c 'a b.cu' -o 'a ö.o'"""
    assert_seen(shared_farm, command, folder, {"i é/ü h.h": "#define H 2\n"})


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="/dev/shm cannot be written")
@nvcc_is_slow
def test_a_project_in_shared_memory(shared_farm, compiler):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        files = {"a.cu": '#include "v.h"\nint v = V;\n', "v.h": "#define V 1\n"}
        command = f"{compiler} -c a.cu -o a.o"
        folder = write_files(Path(name), files)
        assert_seen(shared_farm, command, folder, {"v.h": "#define V 2\n"}, "whole")


@pytest.mark.parametrize("command", ["cc -shared b.o -o x", "cc -march=native -c a.c -o x"])
def test_a_working_folder_that_leads_elsewhere(shared_farm, tmp_path, command):
    current = tmp_path / "current"
    for number in (1, 2):
        folder = write_files(tmp_path / f"v{number}", {"a.c": f"int v{number};\n"})
        subprocess.run(["cc", "-fPIC", "-c", "a.c", "-o", "b.o"], cwd=folder, check=True)
        current.unlink(missing_ok=True)
        current.symlink_to(folder)
        shared_farm.run(f"cd {current} && {command}")
        assert f"v{number}\0".encode() in (folder / "x").read_bytes()
