"""The shipped recipes whose sources are only in git, on local repositories of the same shape."""

import json
import re
import shutil

import pytest
from echo_project import PROJECT, UV, User, below, quiet_farm, read_echo
from package_index import PackageIndex
from test_presets import CUDA

from harness import ROOT, needs_nvcc, write_files

pytestmark = [needs_nvcc, pytest.mark.skipif(not UV, reason="uv is not installed")]

RUN_SETUP = """
exec(compile(Path("setup.py").read_text(), os.path.abspath("setup.py"), "exec"))
Path("flags").write_text(" ".join(flag for flag in flags if flag != "-gencode"))
"""

# Each holds the lines that the recipe's patch looks for.
EVERY_FILE_GETS_EVERY_TARGET = """
CXX_FLAGS, NVCC_FLAGS = [], ["-O3"]
for item in os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "").split(";"):
    NVCC_FLAGS += ["-gencode", f"arch=compute_{item},code=sm_{item}"]
hopper = dict(
                extra_compile_args={"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
                extra_link_args=['-lcuda'],
)
flags = hopper["extra_compile_args"]["nvcc"]
"""
ASKS_THE_FIRST_GPU = """
import torch
if os.path.exists("csrc/cutlass"):
    major, minor = torch.cuda.get_device_capability()
    if major >= 10:
        cc_flag = [f"arch=compute_{major}{minor}a,code=sm_{major}{minor}a"]
    else:
        raise RuntimeError("Unsupported GPU")

flags = cc_flag
"""


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


@pytest.fixture
def user(farm, tmp_path):
    with PackageIndex() as index:
        for name in ("ninja", "packaging"):
            index.add(name, "1.0")
        for name, old, new in ("setuptools", "74.0", "80.0"), ("wheel", "0.43", "0.45"):
            index.add(name, old)
            index.add(name, new)
        torch = {
            "__init__.py": "from . import cuda\n",
            "cuda/__init__.py": CUDA,
            "version.py": "__version__ = '2.11.0'\ncuda = '13.0'\n",
        }
        index.add("torch", "2.11.0", below("torch", torch))
        yield User(farm, index, tmp_path)


def project(name, setup):
    backend = PROJECT["backend.py"].replace("echo-1.0", f"{name}-1.0")
    backend = backend.replace("Name: echo", f"Name: {name}") + RUN_SETUP
    return PROJECT | {"backend.py": backend, "setup.py": setup}


def submit(user, recipe, files, *flags):
    """Submits a copy that names our repositories, and expects no compiled module."""
    source = write_files(user.folder / "source", files)
    cutlass = write_files(user.folder / "cutlass", {"include/cute.h": "tagged"})
    user.commit(cutlass)
    user.git(cutlass, "tag v4.4.2")
    user.commit(write_files(cutlass, {"include/cute.h": "later"}))

    shutil.copytree(ROOT / "recipes", user.folder / "copy")
    path = user.folder / "copy" / recipe / "recipe.yaml"
    text = re.sub(r"https://\S+/cutlass.git", str(cutlass), path.read_text())
    text = re.sub(r"https://\S+\.git", str(source), text)
    text = re.sub(r"commit: \w{40}", f"commit: {user.commit(source)}", text)
    path.write_text(re.sub(r"(?m)^ *modules: .*\n", "", text))
    report = user.submit(path, "--no-check", *flags)
    return {wheel["name"].split("-")[0]: read_echo(wheel["path"]) for wheel in report["wheels"]}


def test_sageattention_gives_each_wheel_and_file_its_own_architectures(user):
    files = project("first", EVERY_FILE_GETS_EVERY_TARGET)
    files |= below("sageattention3_blackwell", project("second", ASKS_THE_FIRST_GPU))
    built = submit(user, "sageattention-2.2.0", files, "--arch", "8.0;9.0;10.0;12.0")
    first, second = built["first"], built["second"]
    assert first["env"]["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0;12.0"
    assert first["files"]["flags"] == "-O3 arch=compute_90a,code=sm_90a"
    assert (first["packages"]["setuptools"], first["packages"]["wheel"]) == ("74.0", "0.43")
    assert second["files"]["flags"].split() == [
        f"arch=compute_{target},code=sm_{target}" for target in ("100a", "120a")
    ]
    assert second["files"]["csrc/cutlass/include/cute.h"] == "tagged"
    assert not [path for path in first["files"] if "cutlass" in path]


def test_torchaudio_is_told_its_version_and_to_build_kernels(user):
    setup = 'flags = [os.environ["BUILD_VERSION"], os.environ["USE_CUDA"]]'
    (echo,) = submit(user, "torchaudio-2.11.0", project("audio", setup)).values()
    assert echo["files"]["flags"] == "2.11.0 1"
    assert echo["packages"]["torch"] == "2.11.0"


@pytest.mark.parametrize("missing", ["git host", "cargo"])
def test_whole_vllm_points_to_core_before_any_download(user, missing):
    """The farm's proxy for HTTPS is a closed port."""
    cargo = write_files(
        user.folder / "bin", {"cargo": f"#!/bin/sh\nexit {int(missing == 'cargo')}"}
    )
    (cargo / "cargo").chmod(0o755)
    env = user.env | {"PATH": f"{cargo}:{user.farm.env['PATH']}"}
    done = user.farm.ctl("submit", "vllm-0.24.0", "--json", cwd=user.folder, env=env, check=False)
    error = json.loads(done.stdout)["error"]
    assert missing in error["message"] and "`--profile core`" in error["hint"]
    assert user.index.requests == []
