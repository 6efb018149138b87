"""farmctl run as CI meets it: few rights, checkouts that move, and farms that go away."""

import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from comparison import ENDLESS, ENDLESS_FLAGS, KERNEL
from ready_project import failure, finish, holding_run

from harness import (
    AS_ORDINARY,
    ORDINARY_ID,
    Farm,
    copy_programs,
    needs_nvcc,
    slow,
    wait_until,
    write_files,
)

PROGRAM = {"a.c": "#include <stdio.h>\nint main(void) { return puts(__FILE__) < 0; }\n"}
BUILD = 'cc -g -c "$PWD/a.c" -o a.o && cc a.o -o a && ./a'
NO_FARM = "the farm cannot be reached"

# A container like Docker's: no capabilities, and no new user namespaces.
CONTAINER = shlex.split("bwrap --dev-bind / / --unshare-user --disable-userns --cap-drop ALL")


def counts(cached=0, ran=0, passed_through=0):
    total = cached + ran + passed_through
    return {"total": total, "cached": cached, "ran": ran, "passed_through": passed_through}


@pytest.fixture
def ordinary_farm():
    """One whose programs run without root's rights."""
    with tempfile.TemporaryDirectory(prefix="wheelfarm-") as name:
        farm = Farm(Path(name))
        if os.geteuid() == 0:
            farm.bin = copy_programs(farm.root)
            farm.launcher = AS_ORDINARY
            farm.env["HOME"] = "/nonexistent"
            for path in [farm.root, farm.work]:
                os.chown(path, ORDINARY_ID, ORDINARY_ID)
        yield farm
        farm.stop()


def test_an_ordinary_user_builds_and_hits(ordinary_farm):
    farm = ordinary_farm
    write_files(farm.work, PROGRAM)
    for flags, source in [([], farm.work), (["--fixed-path"], "/wf/src")]:
        cold, warm = (farm.run(BUILD, flags=flags) for _ in range(2))
        assert (cold.stdout, cold.report["steps"]["ran"]) == (f"{source}/a.c\n", {"g++": 1})
        assert (warm.report["compiles"], warm.report["links"]) == (counts(cached=1),) * 2
        assert (farm.work / "a").stat().st_uid == farm.work.stat().st_uid != 0


@needs_nvcc
def test_a_container_without_user_namespaces(farm):
    if subprocess.run([*CONTAINER, "true"], check=False).returncode:
        pytest.skip("this bubblewrap cannot forbid user namespaces")
    farm.launcher = CONTAINER
    write_files(farm.work, PROGRAM | {"k.cu": KERNEL, "factor.h": "#define FACTOR 2\n"})
    assert "--sandbox none" in failure(farm, 3, "run", "touch", "ran")
    text = failure(farm, 3, "run", "--sandbox", "none", "--fixed-path", "touch", "ran")
    assert "--fixed-path cannot mount" in text
    assert not (farm.work / "ran").exists()

    build = f"{BUILD} && nvcc -arch=sm_80 -c k.cu"
    cold, warm = (farm.run(build, flags=["--sandbox", "none"]).report for _ in range(2))
    assert (cold["compiles"], cold["steps"]["ran"]["ptxas"]) == (counts(ran=2), 1)
    assert warm["compiles"] == counts(cached=2)


@slow
@needs_nvcc
def test_checkouts_share_hits_at_the_fixed_path(farm):
    files = PROGRAM | {"k.cu": KERNEL, "include/factor.h": "#define FACTOR 2\n"}
    build = f'{BUILD} && nvcc -arch=sm_80 -I"$CUDA_HOME/include" -c k.cu'
    farm.start_coordinator()
    farm.start_worker()
    objects = []
    for name, expected in [("one", counts(ran=2)), ("far away/two", counts(cached=2))]:
        folder = write_files(farm.work / name, files)
        env = {"CPATH": folder / "include", "FARM_HOME": "../home"}
        done = farm.run(build, folder, env, flags=["--fixed-path"])
        assert (done.stdout, done.report["compiles"]) == ("/wf/src/a.c\n", expected)
        objects.append([(folder / name).read_bytes() for name in ["a.o", "k.o"]])
    assert objects[0] == objects[1]

    write_files(folder, {"include/factor.h": "#define FACTOR 3\n"})
    edited = farm.run(build, folder, env, flags=["--fixed-path"])
    assert edited.report["compiles"] == counts(cached=1, ran=1)


def test_the_fixed_path_hides_and_loses_nothing(farm, tmp_path):
    script = f'cat; echo "$PWD $LIST"; id -u; touch here {tmp_path}/there; ! mkdir /new /wf/new'
    env = {"LIST": f"{farm.work}:{farm.work}-not::{farm.work}/a"}
    done = farm.run(script, env=env, input="in ", flags=["--fixed-path"])
    assert done.stdout == f"in /wf/src /wf/src:{farm.work}-not::/wf/src/a\n{os.geteuid()}\n"
    assert (farm.work / "here").exists()
    assert (tmp_path / "there").exists()
    assert not Path(f"/proc/{farm.daemon_pid('worker')}/root/wf/src/here").exists()

    child = holding_run(farm, "--fixed-path")
    child.terminate()
    finish(child, 128 + signal.SIGTERM)
    refused = farm.ctl("run", "--fixed-path", "true", cwd="/", check=False)
    assert (refused.returncode, "root folder" in refused.stderr) == (2, True)


def test_an_unreachable_coordinator_is_named_once(farm):
    write_files(farm.work, PROGRAM)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = farm.env["FARM_COORDINATOR"] = f"127.0.0.1:{silent.getsockname()[1]}"
        assert address in failure(farm, 3, "run", "--require-farm", "touch", "ran")
        assert not (farm.work / "ran").exists()

        done = farm.run(BUILD)
        [note] = done.stderr.splitlines()
        assert address in note
        assert (done.stdout, done.report["state"]) == (f"{farm.work}/a.c\n", "succeeded")
        assert done.report["compiles"] == counts(passed_through=1)
        assert done.report["pass_through_reasons"] == {NO_FARM: 2}
        assert address in done.report["fallback"]

        failed = farm.run("exit 7", check=False)
        assert (failed.returncode, failed.report["state"]) == (7, "failed")
        child = holding_run(farm)
        child.terminate()
        finish(child, 128 + signal.SIGTERM)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_build_goes_on_when_its_farm_is_lost(farm, number):
    coordinator, worker = farm.start_coordinator(), farm.start_worker()
    write_files(farm.work, PROGRAM | {"slow.cpp": ENDLESS})
    script = f"cc -c a.c && c++ {ENDLESS_FLAGS} -c slow.cpp && {BUILD}"
    child = farm.spawn("farmctl", "run", "--report", "report.json", "sh", "-c", script)
    wait_until(lambda: farm.info()["builds"], "the build to open")
    wait_until(lambda: len(farm.events(1, "step_started")) == 2, "the slow compile to start")
    write_files(farm.work, {"slow.cpp": "int quick;\n"})
    coordinator.send_signal(number)

    out, err = finish(child, 0)
    assert (out, err.count("the farm was lost")) == (f"{farm.work}/a.c\n", 1)
    assert b"quick" in (farm.work / "slow.o").read_bytes()
    report = json.loads((farm.work / "report.json").read_text())
    assert (report["state"], report["compiles"]) == ("succeeded", counts(ran=1, passed_through=2))
    assert f"3 passed through: {NO_FARM}" in err
    worker.terminate()


def test_the_summary(shared_farm, tmp_path):
    write_files(tmp_path, PROGRAM | {"b.c": "int b;\n"})
    shared_farm.run("cc -c a.c", tmp_path)
    script = "cc -c a.c; cc -c b.c; cc -c a.c b.c; cc a.c"
    lines = shared_farm.ctl("run", "sh", "-c", script, cwd=tmp_path).stderr.splitlines()
    assert lines[0] == "farmctl: compiles  3 (1 cached, 1 ran, 1 passed through)"
    assert "farmctl: uncached  1 passed through: several sources" in lines
    assert "farmctl: uncached  1 passed through: compiles and links at once" in lines
    assert lines[-1].startswith("farmctl: saved     ")


def test_a_random_build_folder_is_masked_only_where_nothing_shows_it(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": '#include "v.h"\nconst char *a = V;\n'})
    serial = iter(range(100))

    def result(flags, header='#define V "1"'):
        folder = write_files(tmp_path / f"tmp{next(serial):08}", {"v.h": header + "\n"})
        command = f"cc -MD {flags} -c ../a.c -o a.o"
        subprocess.run(command, shell=True, cwd=folder, check=True)
        expected = [(folder / name).read_bytes() for name in ["a.o", "a.d"]]
        report = shared_farm.run(f"rm a.o a.d; {command}", folder).report
        assert [(folder / name).read_bytes() for name in ["a.o", "a.d"]] == expected
        return "cached" if report["compiles"]["cached"] else "ran"

    assert [result("-I."), result("-I."), result("-I.", '#define V "2"')] == [
        "ran",
        "cached",
        "ran",
    ]
    assert [result("-I. -I$PWD/none"), result("-I. -I$PWD/none")] == ["ran", "cached"]
    for flags in ["-I$PWD", "-I. -g", "-I. -g -gz", "-I. -DW=$PWD"]:
        assert [result(flags), result(flags)] == ["ran", "ran"]


def test_other_compiler_caches_step_aside_while_it_runs(shared_farm, tmp_path):
    write_files(tmp_path, PROGRAM | {"bin/sccache": "#!/bin/sh\necho the real one\n"})
    (tmp_path / "bin/sccache").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CCACHE_DISABLE": None}
    done = shared_farm.run("sccache cc -c a.c; echo $CCACHE_DISABLE; which sccache", tmp_path, env)
    disabled, standin = done.stdout.splitlines()
    assert (disabled, done.report["compiles"]) == ("1", counts(ran=1))
    assert subprocess.check_output([standin, "cc"]) == b"the real one\n"
