"""What a build reads outside its source by a side door. A change must still be a miss."""

import os
import shutil

import pytest
from native_project import empty_python, run
from ready_project import project

from harness import needs_nvcc, write_files


@pytest.fixture
def env(tmp_path):
    empty_python(tmp_path / "env")
    return tmp_path / "env"


def is_cached(farm, folder, env):
    return farm.submit(folder, "--like", env / "bin/python", "--no-check")["cached"]


@pytest.mark.parametrize(
    "task",
    ["cc @{} -c a.c", "ln -s {} link; cat link", "cat ../..{}", "test ! -e own; ln -s {} own"],
)
def test_a_changed_file(shared_farm, env, task):
    flags = write_files(env, {"flags": "-O1"}) / "flags"
    task = task.format(flags)
    folder = project(shared_farm, task, env.parent.name)
    assert [is_cached(shared_farm, folder, env) for _ in range(2)] == [False, True]
    flags.write_text("-O2")
    assert not is_cached(shared_farm, folder, env)


@needs_nvcc
def test_a_header_that_comes_into_the_toolkit(farm, env, tmp_path):
    real = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("nvcc"))))
    cuda = write_files(tmp_path / "cuda", {"include/cuda_runtime.h": ""})
    (cuda / "bin").mkdir()
    shutil.copy(f"{real}/bin/nvcc", cuda / "bin")
    farm.env |= {"CUDA_HOME": cuda}
    folder = write_files(
        project(farm, "! test -e $CUDA_HOME/include/cudnn.h || true"), {"k.cu": ""}
    )
    assert [is_cached(farm, folder, env) for _ in range(2)] == [False, True]
    (cuda / "include/cudnn.h").touch()
    assert not is_cached(farm, folder, env)


@pytest.mark.parametrize(
    "task",
    [
        "cc -march=native -dM -E a.c",
        pytest.param("nvcc -Xcompiler -march=native -c a.c", marks=needs_nvcc),
    ],
)
def test_a_build_for_this_cpu_is_not_stored(shared_farm, env, task):
    folder = write_files(
        project(shared_farm, task, env.parent.name), {"k.cu": ""} if "nvcc" in task else {}
    )
    assert [is_cached(shared_farm, folder, env) for _ in range(2)] == [False, False]


@pytest.mark.parametrize(("kind", "stored"), [("static", False), ("script", True)])
def test_a_compiler_that_cannot_be_traced(farm, env, tmp_path, kind, stored):
    compiler = write_files(tmp_path / "tools/bin", {"cc": "#!/bin/sh\n: >a.o\n"}) / "cc"
    compiler.chmod(0o755)
    if kind == "static":
        source = '#include <fcntl.h>\nint main(void) { return creat("a.o", 0644) < 0; }'
        run("cc", "-static", "-xc", "-", "-o", compiler, input=source)
    farm.env["PATH"] = f"{compiler.parent}:{farm.env['PATH']}"
    folder = project(farm, "cc -c a.c; test ! -s a.o")
    assert [is_cached(farm, folder, env) for _ in range(2)] == [False, stored]
