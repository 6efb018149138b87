"""The benchmark, on its smallest package."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from native_project import empty_python, site_of

from harness import BIN, ROOT, TIMEOUT, needs_nvcc, slow, write_files

NEEDED = ("pip", "setuptools")
pytestmark = [
    needs_nvcc,
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, NEEDED)), reason=f"one of {NEEDED} is not installed"
    ),
]


def run_script(farm, *args):
    return subprocess.run(
        [sys.executable, ROOT / "bench/bench.py", *args],
        env=farm.environment({"PYTHONDONTWRITEBYTECODE": "1"}),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )


def run_bench(farm, *args):
    out = farm.work / "out"
    options = ["--package", "sample", "--python", sys.executable, "--programs", BIN, "--out", out]
    return run_script(farm, *options, "--arch", "8.0", *args)


def bench(farm, *args):
    """Returns the process, and {(tool, case): result} from the farm's folder `out`."""
    done, saved = run_bench(farm, *args), farm.work / "out/results.json"
    assert saved.exists(), done.stderr
    results = json.loads(saved.read_text())["results"]
    return done, {(result["tool"], result["case"]): result for result in results}


def compiled(results):
    return {key: r["tally"]["total"] - r["tally"]["cached"] for key, r in results.items()}


@slow
def test_two_runs_make_one_table(farm):
    done, _ = bench(farm, "--tools", "wheelfarm", "--cases", "again,edit", "--runs=2")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" | 2: ") == 2  # and not the cold case, which only fills the cache
    done, results = bench(farm, "--tools", "pip", "--cases", "cold")
    assert done.returncode == 0, done.stderr
    assert compiled(results) == {
        ("wheelfarm", "cold"): 3,
        ("wheelfarm", "again"): 0,
        ("wheelfarm", "edit"): 1,
        ("pip", "cold"): 3,
    }
    # The compiles run below the daemons, not below farmctl.
    assert results["wheelfarm", "cold"]["cpu_s"] > results["pip", "cold"]["cpu_s"] / 2
    row = next(line for line in done.stdout.splitlines() if line.startswith("| cold | Wheelfarm"))
    ratio = results["pip", "cold"]["wall_s"] / results["wheelfarm", "cold"]["wall_s"]
    assert "\n- The longest chain took " in done.stdout
    assert 0 < results["wheelfarm", "cold"]["daemons_cpu_s"] < results["wheelfarm", "cold"]["cpu_s"]
    assert float(row.split("|")[5]) == pytest.approx(ratio, abs=0.051)
    assert f"Cold: the best other, pip wheel, takes{row.split('|')[5]}times" in done.stdout

    done, kept = bench(farm, "--tools", "pip", "--arch", "9.0")
    assert "is for another arch" in done.stderr
    assert kept == results


@pytest.mark.skipif(not shutil.which("ccache"), reason="there is no ccache on PATH")
def test_filled_cache_is_hit(farm):
    done, results = bench(farm, "--tools", "ccache", "--cases", "warm", "--side-by-side")
    assert done.returncode == 0, done.stderr
    assert compiled(results) == {("ccache", "warm"): 0}


@slow
def test_every_run_of_a_case_does_that_cases_work(farm):
    done, results = bench(farm, "--tools", "wheelfarm", "--cases", "cold,readme,edit", "--runs=3")
    assert done.returncode == 0, done.stderr
    for case, ran in {"cold": 3, "readme": 0, "edit": 1}.items():
        result = results["wheelfarm", case]
        assert result["wall_s"] == sorted(result["walls_s"])[1] and result["probe_ms"] > 0
        for end in "", "-2", "-3":
            report = json.loads((farm.work / f"out/wheelfarm-{case}{end}.out").read_text())
            assert (report["cached"], report["compiles"]["ran"]) == (False, ran)
            assert ("ptxas" in report["steps"]["ran"]) == bool(ran)
    assert done.stdout.count(" | 3: ") == 3

    done, later = bench(farm, "--tools", "wheelfarm", "--cases", "again")
    assert done.returncode == 0, done.stderr
    assert later["wheelfarm", "cold"] == results["wheelfarm", "cold"]
    assert later["wheelfarm", "again"]["tally"]["counters"]["cached"]


def test_time_limit_claims_no_result(farm):
    done, results = bench(farm, "--tools", "pip", "--cases", "cold", "--time-limit", "0")
    assert done.returncode == 0, done.stderr
    assert results["pip", "cold"]["state"] == "not run"


def test_every_tool_gets_torchs_spelling_of_the_architectures(farm):
    done, _ = bench(farm, "--tools", "pip", "--arch", "8.0, 9.0a+PTX", "--time-limit", "0")
    assert 'sample for "8.0;9.0a+PTX"' in done.stdout


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--arch", "sm_90"], "'sm_90' is not written like 9.0"),
        (["--arch", ""], "'' is not written like 9.0"),
        (["--cases", "again"], "only wheelfarm has the cases again"),
        (["--time-limit", "nan"], "not a number of seconds"),
        (["--python", "./none"], "there is no interpreter ./none"),
        (["--sdist", "x.tar.gz"], "takes no --sdist"),
    ],
)
def test_bad_usage(farm, args, expected):
    done = run_bench(farm, "--tools", "pip", *args)
    assert done.returncode == 2
    assert expected in done.stderr


@pytest.mark.parametrize("text", ["[", "[]"])
def test_damaged_results_are_refused_and_kept(farm, text):
    write_files(farm.work, {"out/results.json": text})
    done = run_bench(farm, "--tools", "pip")
    assert done.returncode == 1
    assert "results.json is damaged" in done.stderr
    assert (farm.work / "out/results.json").read_text() == text


def run_calls(farm, *args):
    options = ["--header", "vector", "--python", sys.executable, "--programs", BIN]
    return run_script(farm, "calls", *options, *args)


@slow
def test_single_calls(farm):
    tools = ["wheelfarm", *filter(shutil.which, ["ccache", "sccache"])]
    done = run_calls(farm, "--tools", ",".join(tools), "--hits", "2", "--misses", "1")
    assert done.returncode == 0, done.stderr
    for compiler in ["g++", "nvcc"]:
        rows = [f"| hit | {compiler} | {tool} | 2 |" for tool in tools]
        rows += [f"| miss | {compiler} | {tool} | 1 |" for tool in ["plain", "wheelfarm"]]
        assert [row for row in [*rows, f"\n| {compiler} | "] if row not in done.stdout] == []


@pytest.mark.parametrize("args", [["--hits", "0"], ["--tools", "ccache"], ["--header", "x.h"]])
def test_single_calls_refuse_bad_options(farm, args):
    done = run_calls(farm, *args)
    assert (done.returncode, args[0] in done.stderr.splitlines()[-1]) == (2, True)


def test_packing(farm):
    options = ["pack", "--python", sys.executable, "--programs", BIN, "--megabytes"]
    done = run_script(farm, *options, "9999")
    assert done.returncode == 1 and "less than 9999 MB" in done.stderr
    python = empty_python(farm.work / "like")
    shutil.copy(BIN / "farm-trace.so", site_of(python) / "libx.so")
    with (site_of(python) / "libx.so").open("ab") as library:
        library.write(bytes(10**6))
    done = run_script(farm, *options, "1", "--python", python)
    assert done.returncode == 0, done.stderr
    assert "\n| 1 MB | 0 MB | " in done.stdout


def run_mode(farm, *args, status=0):
    done = run_script(farm, *args, "--programs", BIN)
    assert done.returncode == status, done.stderr
    return done


def test_throughput(farm):
    table = run_mode(farm, "throughput", "--thousands=1", "--workers=1", "--runs=1").stdout
    assert all(f"\n| {steps} | " in table for steps in ["100", "10 times 100", "1,000"])


def test_files(farm):
    assert "\n| 3 | " in run_mode(farm, "files", "3", "--slots=1").stdout


@slow
def test_a_real_builds_log_is_replayed(farm):
    write_files(farm.work, {"k.cu": "__global__ void k(int *p) { *p = 7; }\n"})
    build = farm.run("nvcc -arch=sm_90 -c k.cu").report["id"]
    steps = {event["data"]["tool"]: event["data"] for event in farm.events(build, "step_finished")}
    assert steps["cicc"]["step"] in steps["ptxas"]["links"]
    log = farm.work / "log"
    log.write_text("\ufeff" + farm.ctl("logs", "--json", build).stdout, newline="\r\n")
    table = run_mode(farm, "replay", "--workers=2", log).stdout
    assert table.count("%") == 4 * 5  # loads by columns
    assert "\n| 64 | " in run_mode(farm, "replay", "--alone", log).stdout
    log.write_text("{}\n")
    assert "farmctl logs --json" in run_mode(farm, "replay", log, status=1).stderr


on_request = pytest.mark.skipif(
    "FARM_TEST_BENCH" not in os.environ, reason="FARM_TEST_BENCH is not set"
)


@on_request
def test_failover(farm):
    table = run_mode(farm, "failover", "--runs=1").stdout
    assert "| killed (SIGKILL) | " in table and "| frozen (SIGSTOP) | " in table


@on_request
def test_spread(farm):
    options = ["--package=sample", "--arch=8.0", "--python", sys.executable, "--out", farm.work]
    done = run_mode(farm, "spread", *options, "--workers=2", "--cores=1")
    assert "| 2 of 1, TLS | " in done.stdout and "The wheels are equal" in done.stdout
    assert "need more than" in run_mode(farm, "spread", *options, "--cores=9999", status=1).stderr


@on_request
def test_vllm(farm):
    table = run_mode(farm, "vllm", "--sample", "--like", sys.executable, "--out", farm.work).stdout
    assert all(f"\n| {case} | " in table for case in ("cold", "again", "one kernel line"))
    assert ".cu; the rest took " in table


@on_request
def test_longest(farm):
    options = ["longest", "--package=sample", "--python", sys.executable, "--out", farm.work]
    assert " times as fast." in run_mode(farm, *options, "--arch=8.0").stdout
    assert "nvcc compiles no x.cu" in run_mode(farm, *options, "--file=x.cu", status=1).stderr


@on_request
def test_matrix(farm):
    options = ["--package=sample", "--python", sys.executable, "--out", farm.work]
    version = "{}.{}".format(*sys.version_info)
    done = run_mode(farm, "matrix", *options, "--tools=pip,wheelfarm", "--versions", version)
    plain, ours = done.stdout.splitlines()[-2:]
    assert plain.startswith("| pip wheel | ") and plain.endswith(" | 3 of 3 |")
    assert ours.startswith("| Wheelfarm | ") and " | 3 of 3, with " in ours


def test_a_setup_py_whose_architectures_cannot_be_removed_is_refused(tmp_path):
    code = (
        "import packages, pathlib, sys;"
        "packages.obey_arch_list(packages.PACKAGES[sys.argv[1]], pathlib.Path(sys.argv[2]))"
    )
    write_files(tmp_path, {"setup.py": "flags = cc_flag"})
    command = [sys.executable, "-B", "-c", code, "mamba-ssm-2.3.2.post1", tmp_path]
    done = subprocess.run(command, cwd=ROOT / "bench", capture_output=True, text=True, check=False)
    assert "setup.py does not hold `+ cc_flag`" in done.stderr


def test_its_commands_find_the_uv_that_dev_installed():
    code = (
        "import environment, pathlib, shutil; none = pathlib.Path('none');"
        "print(shutil.which('uv', path=environment.common_variables(none, none)['PATH']))"
    )
    env = {"PATH": "", "CUDA_HOME": str(Path(shutil.which("nvcc")).resolve().parents[1])}
    command = [sys.executable, "-B", "-c", code]
    found = subprocess.check_output(command, cwd=ROOT / "bench", env=env, text=True)
    assert found == f"{ROOT}/build/tools/bin/uv\n"
