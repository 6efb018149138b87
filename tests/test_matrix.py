"""Pythons, torch versions and CUDA versions in one submit."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from echo_project import UV, User, quiet_farm, read_echo
from package_index import PackageIndex

from harness import needs_nvcc, slow

pytestmark = pytest.mark.skipif(not UV, reason="uv is not installed")
PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


@pytest.fixture
def user(farm, tmp_path):
    with PackageIndex() as index:
        index.add("ninja", "1.0")
        yield User(farm, index, tmp_path)


def submit(user, *args):
    return user.farm.ctl("submit", *args, cwd=user.folder, env=user.env, check=False)


def table_of(text):
    lines = text[text.index("\nBUILD ") :].strip().splitlines()
    headings, *rows = (re.split(r"  +", line) for line in lines)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def torch_of(report):
    return read_echo(report["wheels"][0]["path"])["packages"]["torch"]


def test_one_table_tells_of_every_build(user):
    user.project({"ask.sh": "python -c 'import torch; assert torch.__version__ != \"2.1.0\"'"})
    for version in "2.1.0", "2.2.0":
        user.index.add_torch(version)
    done = submit(user, "project", "--json", "--python", f"3.8,{PYTHON}", "--torch", "2.1.0,2.2.0")

    assert done.returncode == 2
    assert done.stderr.startswith("error: Python 3.8, torch 2.1.0: Python 3.8 is too old\n")
    rows = table_of(done.stderr)
    assert [(row["PYTHON"], row["TORCH"], row["STATE"]) for row in rows] == [
        ("3.8", "2.1.0", "refused"),
        ("3.8", "2.2.0", "refused"),
        (PYTHON, "2.1.0", "failed"),
        (PYTHON, "2.2.0", "succeeded"),
    ]
    assert rows[0]["WHEEL OR REASON"] == "Python 3.8 is too old"
    assert rows[2]["WHEEL OR REASON"] == "project failed to build"
    assert read_echo(user.folder / rows[3]["WHEEL OR REASON"])["packages"]["torch"] == "2.2.0"
    assert rows[3]["KERNELS"] == "not checked"

    builds = json.loads(done.stdout)["builds"]
    assert [build["asked"]["torch"] for build in builds] == ["2.1.0", "2.2.0"] * 2
    assert [str(build.get("id", "-")) for build in builds] == [row["BUILD"] for row in rows]


def test_a_missing_python_says_where_it_is_looked_for(user):
    done = submit(user, user.project(), "--python", "3.99")
    assert done.returncode == 2, done.stderr
    assert "Python 3.99 is not installed" in done.stderr and "the worker's PATH" in done.stderr


def test_detach_sends_only_what_can_work(user):
    done = submit(user, user.project(), "--detach", "--python", f"3.8,{PYTHON}")
    [build] = done.stdout.split()
    assert (done.returncode, "too old" in done.stderr) == (2, True)
    user.farm.ctl("watch", build, cwd=user.folder)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--torch 2.9.1+cu128 --cuda 13.0", "built with CUDA 12.8, and the toolkit is 13.0"),
        ("--torch 2.9.1+cu130 --cuda 12.8,12.9", "no build of the matrix can work"),
        ("--cuda 13.0 --arch 7.0", "CUDA 13.0 dropped it"),
        ("--cuda 12.6 --arch 12.0a", "CUDA 12.8 added it"),
        ("--python 3.8", "Python 3.9 or later"),
        ("--torch nightly", "needs --torch-index"),
        ("--manylinux 2014", "the one target is 2_28"),
    ],
)
def test_what_cannot_work_is_refused_before_any_download(user, flags, reason):
    assert reason in user.refusal("echo==1.0", *flags.split())
    assert user.index.requests == []


@slow
def test_variants_and_nightlies_come_from_the_torch_index(user):
    user.project()
    user.index.add_torch("2.13.0")
    assert "name it with --torch-index" in submit(user, "project", "--torch", "2.9.1+cu130").stderr
    with PackageIndex() as torch_index:
        nightlies = ["2.12.0.dev20260301+cu130", "2.12.0.dev20260302+cu130"]
        for version in "2.9.1+cu128", "2.9.1+cu130", *nightlies:
            torch_index.add_torch(version)
        flags = ["project", "--torch-index", torch_index.url, "--torch"]
        for version in "2.9.1+cu128", nightlies[0]:
            assert torch_of(user.submit(*flags, version)) == version
        assert torch_of(user.submit(*flags, "nightly")) == nightlies[1]

        torch_index.add_torch("2.12.0.dev20260303+cu130")
        assert user.submit(*flags, "nightly")["cached"]
        assert "20260303" in torch_of(user.submit(*flags, "nightly", "--refresh"))


def other_python():
    """A Python of another version that has its headers, from uv's list or from pyenv's."""
    words = [UV, "python", "list", "--only-installed", "--offline"]
    listed = subprocess.check_output(words, stderr=subprocess.DEVNULL)
    paths = [Path(line.split()[1]) for line in listed.decode().splitlines()]
    paths += sorted(Path.home().glob(".pyenv/versions/3.*/bin/python3"), reverse=True)
    for path in (path.expanduser().resolve() for path in paths):
        version = path.name.removeprefix("python")
        headers = path.parent.parent / f"include/python{version}/Python.h"
        if re.fullmatch(r"3\.(9|\d\d)", version) and version != PYTHON and headers.exists():
            return version, path
    return pytest.skip("there is no second Python version")


@slow
@needs_nvcc
def test_a_second_python_repeats_device_steps_only_under_python_h(other_farm, tmp_path):
    version, path = other_python()
    other_farm.env["PATH"] += f":{path.parent}:{Path(UV).parent}"
    kernel = "__global__ void %s(float *x) { *x += 1; }\n"
    # As setuptools does it: both the include folder and the object's folder name the version.
    script = """
        include=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
        temp=build/temp-${include##*/}
        mkdir -p $temp
        for name in plain bound; do nvcc -I$include -arch=sm_80 -c $name.cu -o $temp/$name.o; done
        rm -r build
    """
    files = {"plain.cu": kernel % "plain", "bound.cu": "#include <Python.h>\n" + kernel % "bound"}
    with PackageIndex() as index:
        user = User(other_farm, index, tmp_path)
        project = user.project(files | {"ask.sh": "set -e" + script})
        assert user.submit(project, "--python", PYTHON)["steps"]["ran"]["cicc"] == 2
        second = user.submit(project, "--python", version)
    assert read_echo(second["wheels"][0]["path"])["python"] == version

    compiles = json.loads(other_farm.ctl("explain", "--json", second["id"]).stdout)["compiles"]
    ran = {c["source"]: {s["tool"] for s in c["steps"] if not s["cached"]} for c in compiles}
    assert ran["plain.cu"] <= {"host"}  # whose command holds the -I
    assert "cicc" in ran["bound.cu"]
