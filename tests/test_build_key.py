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


STATIC = """
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
void *read_file(void *path) { return fopen(path, "r"); }
int main(int count, char **words)
{
    pthread_t thread;
    void *file;
    if (strcmp(words[1], "list") == 0)
        return !readdir(opendir(words[2]));
    if (strcmp(words[1], "read") == 0)
        return pthread_create(&thread, 0, read_file, words[2]) || pthread_join(thread, &file) ||
               !file;
    return execve(words[2], words + 2, strcmp(words[1], "run") ? NULL : __environ);
}
"""


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    program = tmp_path_factory.mktemp("static") / "static"
    run("cc", "-static", "-pthread", "-xc", "-", "-o", program, input=STATIC)
    return program


@pytest.mark.parametrize(
    "task",
    [
        "cc @{} -c a.c",
        "ln -s {} link; cat link",
        "cat ../..{}",
        "test ! -e own; ln -s {} own",
        "ln -s $(dirname {}) one; ln -s one two; cat two/flags; rm one two",
        "mkdir gone; cat gone/../../..{}; rmdir gone",
        "env -i /bin/cat {}",
        "python -c 'import os; os.environ.clear(); os.system(\"/bin/cat {}\")'",
        "static read {}; static read nothing || test $? = 1",
        "static run /bin/cat {}",
        "static run-without-variables /bin/cat {}",
    ],
)
def test_a_changed_file(shared_farm, env, static, task):
    shutil.copy(static, env / "bin")
    flags = write_files(env / "lib", {"flags": "-O1"}) / "flags"
    task = task.format(flags)
    folder = project(shared_farm, task, env.parent.name)
    assert [is_cached(shared_farm, folder, env) for _ in range(2)] == [False, True]
    flags.write_text("-O2")
    assert not is_cached(shared_farm, folder, env)


@pytest.mark.parametrize("task", ["static list {}", "find {} -name nothing"])
def test_a_new_name_in_a_listed_folder(shared_farm, env, static, task):
    shutil.copy(static, env / "bin")
    listed = write_files(env / "lib/listed", {"one": ""})
    folder = project(shared_farm, task.format(listed), env.parent.name)
    assert [is_cached(shared_farm, folder, env) for _ in range(2)] == [False, True]
    (listed / "two").touch()
    assert not is_cached(shared_farm, folder, env)


def test_a_library_that_python_loads(shared_farm, env):
    library = env / "lib/loaded.so"
    folder = project(
        shared_farm, f"python -c 'import ctypes; ctypes.CDLL(\"{library}\")'", env.parent.name
    )
    for value, cached in [(1, False), (1, True), (2, False)]:
        run("cc", "-shared", "-xc", "-", "-o", library, input=f"int value = {value};")
        assert is_cached(shared_farm, folder, env) == cached


@needs_nvcc
@pytest.mark.parametrize("name", ["include/cudnn.h", "bin/nvprune"])
def test_a_file_that_comes_into_the_toolkit(farm, env, tmp_path, name):
    real = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("nvcc"))))
    cuda = write_files(tmp_path / "cuda", {"include/cuda_runtime.h": ""})
    (cuda / "bin").mkdir()
    shutil.copy(f"{real}/bin/nvcc", cuda / "bin")
    farm.env |= {"CUDA_HOME": cuda}
    folder = write_files(project(farm, f"! test -e $CUDA_HOME/{name} || true"), {"k.cu": ""})
    assert [is_cached(farm, folder, env) for _ in range(2)] == [False, True]
    (cuda / name).touch()
    assert not is_cached(farm, folder, env)


@pytest.mark.parametrize(
    "task",
    [
        "cc -march=native -dM -E a.c",
        "env -i /usr/bin/cc -march=native -dM -E a.c",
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


def test_a_build_with_a_program_that_cannot_be_followed_is_not_stored(shared_farm, env, static):
    """A process can have only one tracer, so here ours is refused."""
    if not shutil.which("strace"):
        pytest.skip("there is no strace")
    shutil.copy(static, env / "bin")
    folder = project(shared_farm, "strace -f -o calls static read task.sh", env.parent.name)
    assert [is_cached(shared_farm, folder, env) for _ in range(2)] == [False, False]
