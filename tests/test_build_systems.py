"""Real build systems, unchanged, on the small projects in tests/projects.

Each project also stops its own build if one of its probes gets a wrong answer.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness import BIN, ROOT, TIMEOUT, needs_nvcc, slow, slow_case, write_files

pytestmark = needs_nvcc
TORCH_PYTHON = os.environ.get("FARM_TEST_TORCH")
ENV = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
WHEEL = "python -m build --wheel --no-isolation --skip-dependency-check"
CLEAN = "rm -rf build dist *.o *.d *.so"


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"{module} is missing")


WHEEL_PROJECTS = [
    "setuptools",
    "setuptools-ninja",
    pytest.param("cmake", marks=needs("scikit_build_core"), id="scikit-build-core"),
    pytest.param("meson", marks=[needs("mesonpy"), slow], id="meson-python"),
]


def project(name, folder):
    for part in ["common", name]:
        shutil.copytree(ROOT / "tests/projects" / part, folder, dirs_exist_ok=True)
    return folder


def plainly(farm, folder, *command):
    env = farm.environment(ENV)
    return subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=TIMEOUT)


def answer(farm, folder, python=sys.executable, first="pass"):
    return int(plainly(farm, folder, python, "-c", f"{first}; import tiny; print(tiny.answer)"))


def answer_of_wheel(farm, wheel, folder):
    shutil.rmtree(folder, ignore_errors=True)
    zipfile.ZipFile(wheel).extractall(folder)
    return answer(farm, folder)


def edit_answer(folder):
    header = folder / "tiny.h"
    header.write_text(header.read_text().replace("42", "43"))


def assert_cold(farm, report):
    assert report["compiles"] == {"total": 2, "cached": 0, "ran": 2, "passed_through": 0}
    assert report["pass_through_reasons"] == {}
    assert not [event for event in farm.events(report["id"], "compile") if "whole" in event["data"]]
    steps = report["steps"]["ran"].keys() | report["steps"]["cached"].keys()
    assert steps == {"g++", "cudafe++", "cicc", "ptxas", "fatbinary", "host"}


def assert_warm(report):
    assert report["compiles"] == {"total": 2, "cached": 2, "ran": 0, "passed_through": 0}
    assert (report["steps"]["ran"], report["pass_through_reasons"]) == ({}, {})


def test_make(shared_farm, tmp_path):
    folder = project("make", tmp_path)
    assert_cold(shared_farm, shared_farm.run("make", folder, ENV).report)
    assert_warm(shared_farm.run(f"{CLEAN}; make", folder, ENV).report)
    assert answer(shared_farm, folder) == 42

    edit_answer(folder)  # only the depfiles that the hits wrote tell make of this one
    assert shared_farm.run("make", folder, ENV).report["compiles"]["ran"] == 2
    assert answer(shared_farm, folder) == 43


@pytest.mark.parametrize(
    ("generator", "compilers"),
    [
        ("Ninja", {}),
        slow_case("Unix Makefiles", {"CXX": shutil.which("g++"), "CUDAHOSTCXX": "g++"}),
    ],
)
def test_cmake(shared_farm, tmp_path, generator, compilers):
    folder, env = project("cmake", tmp_path), ENV | compilers
    cold = shared_farm.run(f"cmake -G '{generator}' -B build && cmake --build build", folder, env)
    assert_cold(shared_farm, cold.report)
    assert_warm(shared_farm.run("cmake --build build --clean-first", folder, env).report)
    assert answer(shared_farm, folder / "build") == 42


@slow
@pytest.mark.parametrize("name", WHEEL_PROJECTS)
def test_a_wheel_under_run(shared_farm, tmp_path, name):
    folder = project(name, tmp_path / "project")
    assert_cold(shared_farm, shared_farm.run(WHEEL, folder, ENV).report)
    assert_warm(shared_farm.run(f"{CLEAN}; {WHEEL}", folder, ENV).report)
    [wheel] = folder.glob("dist/*.whl")
    assert answer_of_wheel(shared_farm, wheel, tmp_path / "site") == 42


@pytest.mark.parametrize("name", WHEEL_PROJECTS)
def test_a_wheel_under_submit(shared_farm, tmp_path, name):
    folder = project(name, tmp_path / "project")
    args = [folder, "--like", sys.executable, "--arch", "8.0"]
    assert_cold(shared_farm, shared_farm.submit(*args, cwd=tmp_path))
    (folder / "NOTES").write_text("This changes the build's key, and no compile's.\n")
    warm = shared_farm.submit(*args, cwd=tmp_path)
    assert not warm["cached"]
    assert_warm(warm)
    assert answer_of_wheel(shared_farm, warm["wheels"][0]["path"], tmp_path / "site") == 42


@pytest.mark.skipif(not TORCH_PYTHON, reason="FARM_TEST_TORCH names no Python that has torch")
@pytest.mark.parametrize("ninja", [True, False])
def test_torchs_own_extension_builder(shared_farm, tmp_path, ninja):
    folder = project("torch", tmp_path)
    if not ninja:
        (folder / "no-ninja").touch()
    env = {"TORCH_CUDA_ARCH_LIST": "8.0", "CC": shutil.which("gcc")}  # CC becomes -ccbin
    build = f"{CLEAN}; '{TORCH_PYTHON}' setup.py build_ext --inplace"
    assert_cold(shared_farm, shared_farm.run(build, folder, env).report)
    assert_warm(shared_farm.run(build, folder, env).report)
    assert bool(list(folder.glob("build/*/build.ninja"))) == ninja
    assert answer(shared_farm, folder, TORCH_PYTHON, "import torch") == 42


@slow
@needs("scikit_build_core")
@pytest.mark.skipif(not (BIN / "uv").exists(), reason="uv is not beside farmctl")
def test_an_editable_install_and_its_build_folder_outlive_the_farm(farm, tmp_path):
    folder, venv = project("cmake", tmp_path / "project"), tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    backend = Path(importlib.util.find_spec("scikit_build_core").origin)
    (site / "backend.pth").write_text(f"{backend.parent.parent}\n")
    install = [BIN / "uv", "pip", "install", "--no-config", "--offline", "--no-build-isolation"]
    env = {"VIRTUAL_ENV": venv, "UV_CACHE_DIR": tmp_path / "uv"}
    done = farm.run([*install, "-Cbuild-dir=build", "-e", "."], folder, env)
    assert_cold(farm, done.report)
    farm.stop()
    shutil.rmtree(farm.home / "client")

    assert answer(farm, tmp_path, venv / "bin/python") == 42
    [module] = site.glob("tiny.*.so")
    assert str(farm.home) not in plainly(farm, folder, "readelf", "--dynamic", module)
    cache = (folder / "build/CMakeCache.txt").read_text()
    ours = re.findall(rf"(?:{re.escape(str(farm.home))}|/proc/|/wf/)[^;\s]*", cache)
    assert ours
    assert [path for path in ours if not os.path.exists(path)] == []

    edit_answer(folder)
    plainly(farm, folder, "ninja", "-C", "build")
    assert answer(farm, folder / "build") == 43
    assert not farm.processes()


WATCHING_BACKEND = """
import os, zipfile
from setuptools import build_meta

def build_wheel(folder, *more):
    with zipfile.ZipFile("pkg/inner.whl", "w", zipfile.ZIP_DEFLATED) as inner:
        inner.writestr("text", "a" * 1000)
    name = build_meta.build_wheel(folder, *more)
    members = zipfile.ZipFile(os.path.join(folder, name)).infolist()
    assert {member.compress_type for member in members} == {zipfile.ZIP_STORED}
    return name
"""


def test_only_the_packer_deflates_the_wheel(shared_farm, tmp_path):
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n'
        'build-backend = "watching"\nbackend-path = ["."]\n',
        "watching.py": WATCHING_BACKEND,
        "setup.py": "from setuptools import setup\n"
        "setup(name='pkg', version='1', packages=['pkg'], package_data={'pkg': ['*.whl']})",
        "pkg/__init__.py": "",
    }
    folder = write_files(tmp_path / "project", files)
    [made] = shared_farm.submit(folder, "--like", sys.executable, cwd=tmp_path)["wheels"]
    with (
        zipfile.ZipFile(made["path"]) as wheel,
        zipfile.ZipFile(wheel.open("pkg/inner.whl")) as inner,
    ):
        assert wheel.getinfo("pkg/inner.whl").compress_type == zipfile.ZIP_DEFLATED
        assert inner.getinfo("text").compress_type == zipfile.ZIP_DEFLATED
