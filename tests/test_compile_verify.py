"""--verify finds a wrong hit, and raises no false alarm."""

import re
import subprocess

import pytest
from ready_project import LIKE, failure, project

from harness import needs_nvcc, slow, write_files

ALL = ["--verify-share", "100"]

# Reads a file behind libc's back, where no tracer sees it.
SECRETIVE_COMPILER = """
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    char define[] = "-DV=?", *all[99] = {"gcc", define};
    read(syscall(SYS_openat, AT_FDCWD, SECRET, O_RDONLY), define + 4, 1);
    for (int i = 1; i < count; i++) all[i + 1] = words[i];
    return execv("/usr/bin/gcc", all);
}
"""


def test_a_wrong_hit_fails_the_run_until_it_is_forgotten(farm):
    files = {"cc.c": SECRETIVE_COMPILER, "a.S": ".byte V\n", "secret": "1", "bin/.keep": ""}
    write_files(farm.work, files)
    subprocess.run(["gcc", '-DSECRET="secret"', "cc.c", "-o", "bin/cc"], cwd=farm.work, check=True)
    env = {"PATH": f"{farm.work}/bin:{farm.env['PATH']}"}
    assert farm.run("cc -c a.S", env=env, flags=["--verify"]).report["verified"] == {}
    assert farm.run("cc -c a.S", env=env, flags=["--verify"]).report["verified"] == {"equal": 1}

    write_files(farm.work, {"secret": "2"})
    done = farm.run("cc -c a.S || true", env=env, flags=["--verify"], check=False)
    assert (done.returncode, done.report["verified"]) == (3, {"different": 1})
    assert f"they differ in {farm.work}/a.o" in done.stderr

    farm.ctl(*re.search(r"farmctl (cache forget \w+)", done.stderr)[1].split())
    assert farm.run("cc -c a.S", env=env).report["compiles"]["ran"] == 1
    assert farm.run("cc -c a.S", env=env, flags=["--verify"]).report["verified"] == {"equal": 1}


def test_a_compiler_that_does_not_repeat_itself_is_no_alarm(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": "int f(void) { return 1; }\n"})
    script = "gcc -flto -c a.c && gcc -MD -c a.c && gcc -shared a.o -o a.so"
    shared_farm.run(script, cwd=tmp_path)
    done = shared_farm.ctl("run", "--verify-share=100%", "sh", "-c", script, cwd=tmp_path)
    assert "verified  1 unrepeatable" in done.stderr
    assert "verified  2 equal" in done.stderr


@slow
@needs_nvcc
def test_submit_looks_past_the_stored_build(farm):
    script = "nvcc -arch=sm_80 -g -lineinfo -Xptxas -v -MD -c k.cu -o k.o && cc -g -c a.c"
    folder = write_files(project(farm, script), {"k.cu": "__global__ void k(int *x) { *x = 1; }\n"})
    first = farm.submit(folder, *LIKE)
    again = farm.submit(folder, *LIKE, *ALL)
    assert (again["cached"], again["verified"]) == (False, {"equal": 2})
    assert again["wheels"][0]["sha256"] == first["wheels"][0]["sha256"]


@pytest.mark.parametrize("share", ["0", "101", "0.5", "half"])
def test_a_bad_share(shared_farm, share):
    assert "from 1 to 100" in failure(shared_farm, 2, "run", "--verify-share", share, "true")
