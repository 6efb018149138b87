"""nvcc through `farmctl run`, against nvcc itself."""

import pytest
from comparison import KERNEL, TWO_TARGETS, compare, run_on_farm

from harness import needs_nvcc, slow, slow_case, write_files

pytestmark = needs_nvcc


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, {"k.cu": KERNEL, "factor.h": "#define FACTOR 2\n"})


def test_a_compile_is_split_by_architecture_and_only_what_changed_runs_again(shared_farm, folder):
    command = f"nvcc {TWO_TARGETS} -c k.cu -o k.o"
    first = compare(shared_farm, command, folder, "steps", "cached")
    assert first.report["compiles"] == {"total": 1, "cached": 0, "ran": 1, "passed_through": 0}
    assert first.ran == {"cudafe++": 1, "cicc": 2, "ptxas": 2, "fatbinary": 1, "host": 1}

    write_files(folder, {"k.cu": KERNEL.replace("return 1", "return 2")})
    edited = compare(shared_farm, command, folder, "steps")
    assert edited.event["changed"] == str(folder / "k.cu")
    assert edited.report["steps"]["cached"] == {"ptxas": 2, "fatbinary": 1}
    assert edited.outcome.files != first.outcome.files

    write_files(folder, {"k.cu": KERNEL})
    compare(shared_farm, command, folder, "cached")


@slow
@pytest.mark.parametrize(
    ("line", "runs"),
    [("", 1), ("__device__ int targets[] = {__CUDA_ARCH_LIST__};\n", 3)],
    ids=["alike", "naming the list"],
)
def test_an_added_architecture_leaves_the_others_steps_if_their_text_stays(
    shared_farm, folder, line, runs
):
    write_files(folder, {"k.cu": f"{line}__global__ void added(int *p) {{ *p = {runs}; }}\n"})
    command = f"nvcc {TWO_TARGETS} -c k.cu -o k.o"
    compare(shared_farm, command, folder, "steps")
    wider = compare(shared_farm, f"{command} -gencode arch=compute_86,code=sm_86", folder, "steps")
    assert (wider.ran["cicc"], wider.ran["ptxas"]) == (runs, runs)


@pytest.mark.parametrize(
    "options",
    [
        "-c -arch=sm_90a -O3 -g -Xcompiler -fPIC --use_fast_math -Xptxas -v",
        "-c -gencode arch=compute_90,code=compute_90",
        "-c -gencode arch=compute_80,code=[sm_80,sm_86] -diag-suppress 177 -Werror all-warnings",
        slow_case(
            "-c -c -arch=sm_100f -ccbin g++-12 -Xcompiler -Werror -Xcompiler -fPIC -Xcompiler -DX"
        ),
        slow_case("-c -arch=native"),
        "-c -arch=sm_80 -lineinfo",
        "-c -arch=sm_80 -G",
        "-dc -arch=sm_80",
        slow_case("-dc -arch=sm_80 -dlto"),
        "-ptx -arch=sm_80",
        slow_case("-cubin -arch=sm_80"),
        f"-fatbin {TWO_TARGETS}",
    ],
)
def test_every_output_is_nvccs_own(shared_farm, folder, options):
    call = compare(shared_farm, f"nvcc {options} k.cu -o result", folder, "steps", "cached")
    assert "result" in call.outcome.files


@pytest.mark.parametrize(
    "options",
    [
        slow_case("--generate-dependencies-with-compile --dependency-output q.d"),
        "-MMD -MP -MT x -MF q.d",
    ],
)
def test_a_depfile_has_the_headers_of_every_pass(shared_farm, folder, options):
    either = '#ifdef __CUDA_ARCH__\n#include "device.h"\n#else\n#include "host.h"\n#endif\n'
    write_files(folder, {"k.cpp": either + KERNEL, "device.h": "", "host.h": ""})
    command = f"nvcc -arch=sm_80 {options} -x cu -c k.cpp -o k.o"
    compare(shared_farm, f"{command} --threads 1", folder, "steps")
    compare(shared_farm, f"{command} --threads 4", folder, "cached")
    assert {"device.h", "host.h"} <= set((folder / "q.d").read_text().split())


@pytest.mark.parametrize(
    ("options", "made", "reason"),
    [
        ("-v -ptx k.cu", "k.ptx", "reports on its own run"),
        ("--keep -ptx k.cu", "k.cpp1.ii", "keeps intermediate files"),
        ("-ptx k.cu other.cu", "other.ptx", "several sources"),
        ("-ptx -x cu - -o in.ptx", "in.ptx", "reads standard input"),
        ("-E k.cu -o k.ii", "k.ii", None),
    ],
)
def test_what_is_left_to_nvcc(shared_farm, folder, options, made, reason):
    write_files(folder, {"other.cu": ""})
    call = run_on_farm(shared_farm, f"nvcc -arch=sm_80 {options}", folder)
    assert (call.outcome.status, made in call.outcome.files) == (0, True)
    assert call.report["pass_through_reasons"] == ({reason: 1} if reason else {})


def test_a_plan_that_we_do_not_know_runs_whole(shared_farm, folder):
    command = "nvcc -arch=sm_80 '-DUNUSED=$UNSET' -c k.cu -o k.o"  # nvcc's shell expands this
    call = compare(shared_farm, command, folder, "whole", "cached")
    assert call.event["whole"] == "nvcc has a plan that we do not know"


def test_a_line_that_only_one_pass_sees_counts(shared_farm, folder):
    text = "#if __CUDA_ARCH__ == 800\n#define FACTOR {}\n#else\n#define FACTOR 2\n#endif\n"
    command = f"nvcc {TWO_TARGETS} -c k.cu -o k.o"
    compare(shared_farm, command, write_files(folder, {"factor.h": text.format(3)}), "steps")
    call = compare(shared_farm, command, write_files(folder, {"factor.h": text.format(5)}), "steps")
    assert (call.ran["cicc"], call.ran["ptxas"]) == (1, 1)


def test_a_hit_repeats_the_warnings(shared_farm, folder):
    write_files(folder, {"k.cu": KERNEL + "#warning mind\nint f() { int unused; return 0; }\n"})
    command = f"nvcc {TWO_TARGETS} -Xcompiler -Wall -c k.cu -o k.o"
    call = compare(shared_farm, command, folder, "steps", "cached")
    assert "unused" in call.outcome.err
    assert "mind" in call.outcome.err


@pytest.mark.parametrize(
    ("line", "tool", "arch"),
    [
        ('__global__ void f() { asm volatile("fence.proxy.async;"); }', "ptxas", "sm_80"),
        ("#if __CUDA_ARCH__ == 900\nnonsense;\n#endif", "cicc", "compute_90"),
        ('#include "absent.h"', "preprocess", None),
    ],
)
def test_an_error_names_its_tool_and_target_and_is_not_stored(
    shared_farm, folder, line, tool, arch
):
    write_files(folder, {"k.cu": f"{KERNEL}{line}\n"})
    call = compare(shared_farm, f"nvcc {TWO_TARGETS} -c k.cu -o k.o", folder, "steps", "steps")
    assert call.outcome.status != 0
    [failure] = [event["data"] for event in shared_farm.events(call.report["id"], "compile_failed")]
    assert (failure["source"], failure["tool"], failure["arch"]) == ("k.cu", tool, arch)


@slow
def test_without_a_sandbox_the_device_tools_are_still_steps(farm, folder):
    farm.start_coordinator()
    farm.start_worker("--sandbox", "none")
    call = compare(farm, "nvcc -arch=sm_80 -g -c k.cu -o k.o", folder, "steps", "cached")
    assert call.ran == {"cudafe++": 1, "cicc": 1, "ptxas": 1, "fatbinary": 1}
    compare(farm, "nvcc -arch=sm_80 -lineinfo -c k.cu -o k.o", folder, "whole", "cached")


@pytest.mark.parametrize("options", ["-MD -g", "-MMD -MP", "-MMD -Xcompiler -P"])
def test_a_depfile_names_what_line_directives_do(shared_farm, tmp_path, options):
    source = '#line 1 "g.y"\nint x;\n#line 2 "h.y"\nint y;\n# 1 "system.y" 3\nint z;\n'
    write_files(tmp_path, {"t.cu": source})
    call = compare(shared_farm, f"nvcc -arch=sm_80 -w -ptx t.cu {options}", tmp_path, "steps")
    assert sorted(call.outcome.files) == ["t.d", "t.ptx"]


@slow
@pytest.mark.parametrize(
    ("flags", "text", "shared"),
    [
        ("-lineinfo", "", True),
        ("-lineinfo", '#line 7 "elsewhere.cu"\n', False),
        ("-lineinfo -I.", "#include <near.h>\n", False),
        ("-lineinfo", '#line 1 "<command-line>"\n', False),
        ("-G", "", False),
    ],
)
def test_folders_share_line_info_that_does_not_name_them(
    shared_farm, tmp_path, flags, text, shared
):
    source = write_files(tmp_path, {"k.cu": text + "__global__ void k(int *x) { *x = 1; }\n"})
    near = {"near.h": "__global__ void near(int *x) { *x = 2; }\n"}
    command = f"nvcc -arch=sm_80 {flags} -fatbin {source}/k.cu -o k.fatbin -I{tmp_path}/"
    calls = [
        compare(shared_farm, command + name, write_files(tmp_path / name, near), "steps")
        for name in ["temp-311", "temp-312"]
    ]
    assert ("cicc" not in calls[1].ran, "ptxas" not in calls[1].ran) == (shared, shared)
    assert (calls[1].report["saved_ms"] > 0) == bool(calls[1].report["steps"]["cached"])


@pytest.mark.parametrize(
    ("options", "route"),
    [
        ("-cubin -G", "whole"),
        ("-ptx -G", "steps"),
        ("-cubin -lineinfo", "steps"),
        ("-ptx -w -lineinfo -Xcompiler -P", "steps"),
    ],
)
def test_an_output_that_holds_its_name_or_folder_has_the_callers(
    shared_farm, folder, options, route
):
    compare(shared_farm, f"nvcc -arch=sm_80 {options} k.cu -o named", folder, route)


def test_cicc_is_given_more_memory_for_a_source_that_includes_cute(farm, folder):
    write_files(folder, {"cute/tensor.hpp": "", "other/tensor.hpp": ""})
    guesses = {}
    for library in ("cute", "other"):
        command = f"nvcc -arch=sm_80 -include {library}/tensor.hpp -cubin k.cu -o k.cubin"
        call = run_on_farm(farm, command, folder)
        steps = [event["data"] for event in farm.events(call.report["id"], "step_finished")]
        (guesses[library],) = (step["guess_bytes"] for step in steps if step["tool"] == "cicc")
    assert guesses["cute"] > 2 * guesses["other"]
