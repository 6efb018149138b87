"""A torch extension with no recipe builds with its kernels, on a machine with no GPU."""

import os

import pytest
from package_index import PackageIndex
from test_submit import UV, connect, seen, tiny_project

from harness import Farm, needs_nvcc, write_files

pytestmark = [needs_nvcc, pytest.mark.skipif(not UV, reason="uv is not installed")]
TORCH = os.environ.get("FARM_TEST_TORCH")

CUDA = """
def is_available(): return False
def device_count(): return 0
def truth(): return is_available()
current_device = get_device_capability = get_device_properties = get_device_name = None
"""

SETUP = """\ufeff# import yaml; FORCE_BUILD
import os, torch
from numpy import __name__
if False:
    import psutil
    url = "https://example.org/ready.whl"
ext_modules = []
seen["switches"] = [
    os.getenv("FORCE_CUDA", "0") == "1",
    os.getenv("OPS_FORCE_BUILD", "FALSE") == "TRUE",
    os.environ.get('OPS_FORCE_CUDA', '').lower() in ('on', 'yes'),
    os.getenv("OPS_FORCE_CXX11_ABI", "FALSE") == "TRUE",
]
seen["gpus"] = torch.cuda.is_available() and [
    torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())
]
seen["truth"] = torch.cuda.truth()
""".replace("\n", "\r\n")


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with PackageIndex() as index:
        for name in ("ninja", "numpy"):
            index.add(name, "1.0")
        for version, cuda in (("2.0.0", None), ("3.0.0", "13.0")):
            files = {
                "torch/__init__.py": "from . import cuda\n",
                "torch/cuda/__init__.py": CUDA,
                "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
            }
            index.add("torch", version, files)
        farm = connect(Farm(tmp_path_factory.mktemp("farm")), index)
        yield farm
        farm.stop()


@pytest.fixture
def project(tmp_path):
    """Its kernel lies where the audit expects no code from it."""
    files = {"setup.py": SETUP, "examples/k.cu": ""}
    return tiny_project(tmp_path, "exec(Path('setup.py').read_bytes())", files=files)


def test_switches_are_set_and_recorded(farm, project):
    report = farm.submit(project, "--arch", "8.0;9.0a")
    assert seen(report) == {
        "switches": [True, True, True, False],
        "gpus": [[8, 0], [9, 0]],
        "truth": False,
    }
    variables = ["FORCE_CUDA=1", "OPS_FORCE_BUILD=TRUE", "OPS_FORCE_CUDA=on", "FARM_ASSUME_GPU=1"]
    assert report["environment"]["presets"] == {"requires": ["torch", "numpy"], "env": variables}
    again = farm.ctl("submit", project, "--arch", "8.0;9.0a").stderr
    assert "from the cache" in again and f"set for setup.py: {' '.join(variables)}\n" in again


@pytest.mark.parametrize(
    ("recipe", "switches"),
    [
        ("env: {FORCE_CUDA: 0, FARM_ASSUME_GPU: 0}", [False, True, True, False]),
        ("kernels: false", [False, True, False, False]),
        ("torch: 2.0.0", [False, True, False, False]),
    ],
)
def test_recipe_or_cpu_torch_overrules(farm, project, tmp_path, recipe, switches):
    write_files(tmp_path, {"recipe.yaml": f"source: {{path: {project.name}}}\n{recipe}\n"})
    found = seen(farm.submit(tmp_path / "recipe.yaml"))
    assert (found["switches"], found["gpus"]) == (switches, False)


REAL_SETUP = """
import os, urllib.request
import torch
from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

class Download(bdist_wheel):
    def run(self):
        if os.getenv("TINY_FORCE_BUILD", "FALSE") != "TRUE":
            urllib.request.urlretrieve("http://files.invalid/tiny.whl")
        super().run()

setup(
    name="tiny", version="1.0", py_modules=[],
    ext_modules=[CUDAExtension("tiny", ["kernel.cu"])] if %s else [],
    cmdclass={"build_ext": BuildExtension, "bdist_wheel": Download},
)
"""
REAL_KERNEL = """
#include <Python.h>
__global__ void fill(int *out) { *out = 1; }
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny"};
PyMODINIT_FUNC PyInit_tiny() { return PyModule_Create(&module); }
"""


@pytest.mark.skipif(not TORCH, reason="FARM_TEST_TORCH is not set")
@pytest.mark.parametrize(
    "condition", ["torch.cuda.is_available() and CUDA_HOME", "os.getenv('FORCE_CUDA') == '1'"]
)
def test_real_torch(farm, tmp_path, condition):
    files = {"setup.py": REAL_SETUP % condition, "kernel.cu": REAL_KERNEL}
    report = farm.submit(write_files(tmp_path / "tiny", files), "--like", TORCH, "--arch", "9.0")
    assert report["wheels"][0]["audit"]["arch"] == ["9.0"]
