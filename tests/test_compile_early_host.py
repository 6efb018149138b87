"""nvcc's host compile, begun before the device code is there, against nvcc itself."""

import pytest
import toolkits
from comparison import TWO_TARGETS, compare, run_on_farm

from harness import needs_nvcc, slow, slow_case, write_files

pytestmark = needs_nvcc

# Only a long text is worth the second step. This one is long, and quick to compile.
PADDING = "".join(f"typedef int {'t' * 4000}{n};\n" for n in range(800))
KERNEL = """\
#include "padding.h"
template <class T> __global__ void scale(T *x) { x[threadIdx.x] *= 2; }
int launch(float *x) { scale<<<1, 32>>>(x); return 1; }
"""


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, {"k.cu": KERNEL, "padding.h": PADDING})


def host_waited_for(farm, call):
    """For each of the call's plans, the tools whose outputs its host step took."""
    plans = [event["data"]["steps"] for event in farm.events(call.report["id"], "planned")]
    return [
        sorted(steps[link]["tool"] for link in step["links"])
        for steps in plans
        for step in steps
        if step["tool"] == "host"
    ]


def test_the_host_compile_runs_once_and_waits_for_no_fatbin(shared_farm, folder):
    # The edit renumbers cicc's temporaries, and so changes the stubs.
    for text in KERNEL, KERNEL.replace("*= 2;", "*= min(threadIdx.x, 3u);"):
        write_files(folder, {"k.cu": text})
        call = compare(shared_farm, "nvcc -arch=sm_80 -O2 -c k.cu -o k.o", folder, "steps")
        assert call.ran["host"] == call.ran["as"] == 1
        assert host_waited_for(shared_farm, call) == [["cicc", "cudafe++"]]


@pytest.mark.parametrize(
    ("options", "text", "early"),
    [
        slow_case(f"-c {TWO_TARGETS} -O3 -Xcompiler -fPIC,-pipe -Xfatbin -compress-all", "", True),
        slow_case("-dc -arch=sm_80 -MD", "", True),
        slow_case("-c -arch=compute_80 -lineinfo", "__managed__ int shared;\n", True),
        slow_case("-c -Xcompiler -Wall", "void warned() { int unused; }\n", True),
        slow_case("-c -Xcompiler -fno-toplevel-reorder", 'asm(".data; .byte 1; .text");\n', True),
        slow_case("-c -g", "", False),
        slow_case("-c -Xcompiler -fsanitize=address", "", False),
        slow_case("-c -forward-unknown-to-host-compiler -pipe -Wa,--gdwarf-5", "", False),
        slow_case("-c -ccbin clang++", "", False),
    ],
)
def test_the_object_is_nvccs_own(shared_farm, folder, options, text, early):
    write_files(folder, {"k.cu": KERNEL + text})
    call = compare(shared_farm, f"nvcc {options} k.cu -o k.o", folder, "steps", "cached")
    assert call.outcome.status == 0
    assert ["fatbinary" not in tools for tools in host_waited_for(shared_farm, call)] == [early]


@slow
@pytest.mark.parametrize("release", ["older", "newer"])
def test_other_releases_embed_their_fatbins_alike(shared_farm, folder, release):
    command = "nvcc -arch=sm_80 -c k.cu -o k.o"
    call = compare(shared_farm, command, folder, "steps", env=toolkits.variables(release))
    assert host_waited_for(shared_farm, call) == [["cicc", "cudafe++"]]


@slow
def test_a_message_about_the_stubs_has_the_compile_made_in_one_step(shared_farm, folder):
    write_files(folder, {"k.cu": "__global__ void plain(int *) {}\n" + KERNEL})
    command = "nvcc -arch=sm_80 -Xcompiler -Wzero-as-null-pointer-constant -c k.cu -o k.o"
    call = compare(shared_farm, command, folder, "steps")
    assert "stub.c" in call.outcome.err
    assert host_waited_for(shared_farm, call)[1:] == [["cicc", "cudafe++", "fatbinary"]]


@slow
@pytest.mark.parametrize(
    ("options", "text", "tool"),
    [
        ("", '__global__ void f() { asm volatile("fence.proxy.async;"); }', "ptxas"),
        ("-w -Xcompiler -fno-exceptions", "void f() { throw 1; }", "host"),
    ],
)
def test_an_error_is_nvccs_own(shared_farm, folder, options, text, tool):
    write_files(folder, {"k.cu": f"{KERNEL}{text}\n"})
    call = compare(shared_farm, f"nvcc -arch=sm_80 {options} -c k.cu -o k.o", folder, "steps")
    [failure] = [event["data"] for event in shared_farm.events(call.report["id"], "compile_failed")]
    assert failure["tool"] == tool


@slow
@pytest.mark.parametrize(("option", "route"), [("-flto", "whole"), ("--lto", "passed_through")])
def test_link_time_optimisation_is_not_split(shared_farm, folder, option, route):
    call = run_on_farm(shared_farm, f"nvcc -arch=sm_80 -Xcompiler {option} -c k.cu -o k.o", folder)
    assert (call.outcome.status, call.route) == (0, route)


@slow
@pytest.mark.parametrize("option", ["--debug", "--stack-usage"])
def test_gccs_long_spellings_are_not_taken_for_harmless(shared_farm, folder, option):
    call = run_on_farm(shared_farm, f"nvcc -arch=sm_80 -Xcompiler {option} -c k.cu -o k.o", folder)
    assert (call.outcome.status, call.route) == (0, "passed_through")
    assert ("k.su" in call.outcome.files) == (option == "--stack-usage")


@slow
def test_an_assembler_that_wants_a_file_has_the_compile_run_whole(shared_farm, folder):
    write_files(folder, {"k.cu": KERNEL + 'asm(".incbin \\"data\\"");\n', "data": "one"})
    compare(shared_farm, "nvcc -arch=sm_80 -c k.cu -o k.o", folder, "whole", "cached")
