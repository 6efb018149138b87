"""farmctl init: the recipe that it writes, and that it builds."""

import shlex

import pytest
from echo_project import quiet_farm

SETUP = """\ufeffimport os, sys
import numpy
from packaging.version import parse
try:
    import psutil
    from torch.utils.cpp_extension import CUDAExtension
except ImportError:
    pass
# os.getenv("IN_A_COMMENT")
force = os.getenv("ECHO_FORCE_BUILD", "FALSE") == "TRUE"
cuda = os.environ.get('FORCE_CUDA', '0') == '1'
archs = os.getenv("ECHO_CUDA_ARCHS", "80;90;100").split(";")
threads = os.environ["NVCC_THREADS"]
flags = ["-gencode", "arch=compute_80,code=sm_80"]
urllib.request.urlretrieve(url)
subprocess.run(["git", "clone", url])
CUDAExtension(
    name="echo._C",
)
""".replace("\n", "\r\n")


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


def init(user, *args, check=True):
    return user.farm.ctl("init", *args, cwd=user.folder, env=user.env, check=check)


def settings(path):
    return [line for line in path.read_text().splitlines() if not line.strip().startswith("#")]


@pytest.mark.parametrize("gives_hashes", [True, False])
def test_recipe_is_pinned_and_the_next_command_builds_it(user, gives_hashes):
    user.index.gives_hashes = gives_hashes
    pin = user.publish({"a.txt": "a"})
    assert init(user, "Echo == 1.0").stdout == "echo-1.0/recipe.yaml\n"
    written = settings(user.folder / "echo-1.0/recipe.yaml")
    assert written == ["name: echo", "version: 1.0", "source:", f"  sha256: {pin}"]
    command = shlex.split(init(user, "echo==1.0", "--out=-it's $x").stderr.partition("run: ")[2])
    assert command[:2] == ["farmctl", "submit"]
    assert user.build(*command[2:])["files"] == {"a.txt": "a"}
    assert user.index.requests.count("echo-1.0.tar.gz") == (1 if gives_hashes else 2)


def test_what_it_saw_is_set_or_noted(user):
    project = '[build-system]\nrequires = ["Packaging >=24", "setuptools_rust"]\n'
    cmake = "project(x)\nFetchContent_Declare(a\n  GIT_REPOSITORY https://example.org/a)\n"
    files = {"setup.py": SETUP, "pyproject.toml": project, "cmake/a.cmake": cmake}
    user.publish(files | {"rust/Cargo.lock": "", "odd: [name/Cargo.lock": ""})
    assert "lacks its CUDA sources" in init(user, "echo==1.0").stderr
    path = user.folder / "echo-1.0/recipe.yaml"
    assert settings(path)[4:] == [
        "requires: [numpy, torch]",
        "env:",
        "  ECHO_FORCE_BUILD: TRUE",
        "  FORCE_CUDA: 1",
        "  ECHO_CUDA_ARCHS: ${arch 80;90}",
        "cargo: [rust]",
    ]
    text = path.read_text()
    assert "reads: NVCC_THREADS\n" in text and "hard-coded at setup.py:14\n" in text
    assert "downloads at cmake/a.cmake:3, setup.py:15, setup.py:16\n" in text
    assert "modules echo._C\n" in text
    assert "echo-1.0" in user.farm.ctl("recipes", env={"FARM_RECIPES": user.folder}).stdout

    user.publish({"setup.py": 'flags = ["-gencode=arch=compute_80,code=sm_80"]', "Cargo.lock": ""})
    init(user, "echo==1.0", "--out", "second")
    assert settings(user.folder / "second/recipe.yaml")[4:] == ["prune: true"]


def test_nothing_is_replaced_or_left_behind(user):
    user.publish()
    user.index.add("echo", "2.0")
    user.write({"echo-1.0/recipe.yaml": "mine", "unpacked/setup.py": "", "file": ""})
    before = sorted(user.folder.rglob("*"))
    for args, expected in [
        (["echo==1.0"], "echo-1.0/recipe.yaml is there already"),
        (["echo==1.0", "--out", "unpacked"], "setup.py is there already"),
        (["echo==1.0", "--out", "file"], "file is there already"),
        (["echo>=1.0"], "not one package at one version"),
        (["echo==2.0"], "only wheels"),
    ]:
        done = init(user, *args, check=False)
        assert done.returncode == 2 and expected in done.stderr
    assert sorted(user.folder.rglob("*")) == before
    assert (user.folder / "echo-1.0/recipe.yaml").read_text() == "mine"
