"""A wheel that lacks a module, an architecture or a symbol fails; a sound one does not."""

import glob
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import toolkits
from native_project import SUFFIX, Maker, empty_python, names, read, run, site_of

from harness import needs_nvcc, write_files

TORCH_PYTHON = os.environ.get("FARM_TEST_TORCH")
needs_torch = pytest.mark.skipif(not TORCH_PYTHON, reason="FARM_TEST_TORCH names no Python")
CUDA_PROJECT = {"setup.py": "ext_modules = []", "csrc/k.cu": ""}

# Where <string> puts its class, depending on _GLIBCXX_USE_CXX11_ABI, decides these names.
NEW_ABI = "_ZN3c104failERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
OLD_ABI = "_ZN3c104failERKSs"


def uses(*symbols):
    return "".join(f"extern char {name}; void *use_{name} = &{name};" for name in symbols)


@pytest.fixture
def maker(shared_farm, tmp_path):
    return Maker(shared_farm, tmp_path, empty_python(tmp_path / "like"))


def add_torch(maker, version="2.11.0"):
    """A stand-in, whose libc10.so brings an OpenMP library along, as torch's libraries do."""
    torch = write_files(site_of(maker.like) / "torch", {"version.py": f"__version__ = '{version}'"})
    maker.link("libgomp.so.9", "char GOMP_barrier;", "-Wl,-soname,libgomp.so.9")
    maker.link("libc10.so", f"char {NEW_ABI};", "libgomp.so.9", "-Wl,-soname,libc10.so")
    loads = (
        'for name in "libgomp.so.9", "libc10.so": CDLL(f"{__path__[0]}/lib/{name}", RTLD_GLOBAL)'
    )
    write_files(torch, {"__init__.py": f"from ctypes import *\n{loads}\n"})
    (torch / "lib").mkdir()
    for name in "libc10.so", "libgomp.so.9":
        shutil.copy(maker.folder / name, torch / "lib")


def requirements(wheel):
    return re.findall(r"^Requires-Dist: (.*)", read(wheel, "METADATA").decode(), re.M)


def test_an_expected_module_must_be_there(maker):
    files = maker.module() | {"pkg/fallback.py": b""}
    assert maker.build(files, recipe={"modules": "pkg.m"})["audit"]["modules"] == ["pkg.m"]
    cause = maker.refusal(files, recipe={"modules": ["pkg.m", "pkg.fallback", "m"]})
    assert "lacks the native modules pkg.fallback, m\n" in cause


def test_a_wheel_may_not_require_a_later_python_than_its_own(maker):
    ours = sys.version_info.minor
    later = f"Requires-Python: >=3.{ours + 1}\n"
    assert f"--python 3.{ours + 1}" in maker.refusal(maker.module(), metadata=later)
    maker.build(maker.module(), "--no-check", metadata=f"Requires-Python: >=3.{ours}\n")
    maker.build({}, "--no-check", tags="py3-none-any", metadata=later)


def test_no_module_leaks_from_another_python(maker):
    ((name, module),) = maker.module().items()
    stale = name.replace("-{}{}-".format(*sys.version_info), "-37-")
    wheel = maker.build({name: module, stale: module})
    assert names(wheel) == [name] and wheel["audit"]["removed"][0]["path"] == stale
    assert f"{stale} is not for Python" in maker.refusal({stale: module})


def test_an_old_build_folder_does_not_reach_the_wheel(maker):
    setup = "from setuptools import setup\nsetup(name='pkg', version='1', py_modules=['new'])"
    files = {"setup.py": setup, "new.py": "", f"build/lib/old{SUFFIX}": "", "build/lib/old.py": ""}
    folder = write_files(maker.folder / "used", files)
    before = sorted(folder.rglob("*"))
    report = maker.farm.submit(folder, "--like", sys.executable, cwd=maker.folder)
    assert names(report["wheels"][0]) == ["new.py"] and sorted(folder.rglob("*")) == before


def test_symbols_are_resolved_against_the_target_torch(maker):
    add_torch(maker)
    # As torch.ops.load_library() takes them: nothing for Python to call, and OpenMP not linked.
    good = maker.link("ops.so", uses(NEW_ABI, "GOMP_barrier"), "libc10.so")
    wheel = maker.build({"pkg/_ops.so": good})
    assert (wheel["audit"]["modules"], wheel["audit"]["warnings"]) == (["pkg._ops"], [])
    assert "torch2.11cxx11abitrue" in wheel["name"] and "manylinux" in wheel["name"]

    cause = maker.refusal({"pkg/_ops.so": maker.link("ops.so", uses(OLD_ABI), "libc10.so")})
    assert f"undefined symbol {OLD_ABI}, which is not in torch 2.11.0" in cause
    assert "_GLIBCXX_USE_CXX11_ABI=1" in cause


def test_a_symbol_or_library_that_nobody_has_fails_a_module(maker):
    files = maker.module(uses("forgotten") + "__attribute__((weak)) int maybe(); void *m = maybe;")
    assert "undefined symbol forgotten, which none of" in maker.refusal(files)
    assert maker.build(files, recipe={"external": "forg*"})["audit"]["warnings"] == []
    host = {"pkg/libhost.so": maker.link("libhost.so", "char forgotten;")}
    assert maker.build(files | host, "--no-check")["audit"]["warnings"] == []

    files = maker.module(uses("forgotten"), "libhost.so")
    assert "needs libhost.so, which is not in the wheel" in maker.refusal(files)
    assert "-linux_" in maker.build(files, recipe={"external": "libhost.so"})["name"]
    plug_in = {"pkg/plug.so": maker.link("plug.so", uses("forgotten"), "libhost.so")}
    assert "pkg/plug.so needs libhost.so" in maker.build(plug_in)["audit"]["warnings"][0]


def test_the_symbols_of_the_driver_and_of_python_need_not_be_here(maker):
    maker.link("libcuda.so.1", "char cuInit;")
    files = maker.module(uses("cuInit", "PY_TIMEOUT_MAX"), "libcuda.so.1")
    wheel = maker.build(files, "--no-check")  # only Python 3.13 and later have that symbol
    assert wheel["audit"]["warnings"] == [] and "manylinux" in wheel["name"]


@pytest.mark.parametrize(
    ("torch", "pin"),
    [("2.11.1+cu130", "torch==2.11.*"), ("2.12.0.dev20260101+cu130", "torch==2.12.0.dev20260101")],
)
def test_it_requires_the_torch_that_it_was_built_for(maker, torch, pin):
    add_torch(maker, torch)
    files = maker.module("", "libc10.so")
    metadata = "Requires-Dist: torchvision\nRequires-Dist: Torch\n (==2.4.0)\n"
    wheel = maker.build(files, metadata=metadata + "\nRequires-Dist: torch in the body\n")
    assert requirements(wheel) == ["torchvision", pin, "torch in the body"]
    assert wheel["audit"]["requirements"] == [{"was": "Torch (==2.4.0)", "now": pin}]
    wheel = maker.build(files, metadata="Requires-Dist: torch<2; extra == 'a'\n")
    assert requirements(wheel) == [f"{pin}; extra == 'a'", pin]
    wheel = maker.build({}, metadata="Requires-Dist: torch>=2\n", tags="py3-none-any")
    assert requirements(wheel) == ["torch>=2"]


def test_a_recipe_edits_other_requirements_on_record(maker):
    metadata = "Requires-Dist: ninja\nRequires-Dist: My_Lib==1; os_name == 'posix'\n"
    edits = {"replace": ["my-lib>=1", "numpy"], "drop": ["ninja", "absent"]}
    wheel = maker.build({}, metadata=metadata, recipe={"dependencies": edits})
    assert requirements(wheel) == ["my-lib>=1; os_name == 'posix'", "numpy"]
    done = maker.farm.ctl("submit", *maker.command(), cwd=maker.folder)
    assert re.findall(r"  (?:requires|warning) +(.*)", done.stdout + done.stderr) == [
        "no longer ninja",
        "my-lib>=1; os_name == 'posix', in place of My_Lib==1; os_name == 'posix'",
        "numpy",
        "the recipe drops absent, which it does not require",
    ]
    assert len(requirements(maker.build({}, metadata=metadata))) == 2


@pytest.mark.parametrize(
    ("recipe", "fault"),
    [
        ({"modules": "pkg/_C.so"}, "is not a module's name"),
        ({"kernels": "maybe"}, "kernels must be true or false"),
        ({"dependencies": {"drop": "ninja>=1"}}, "is not a package's name"),
        ({"dependencies": {"replace": "a\nVersion: 2"}}, "is not a requirement"),
    ],
)
def test_bad_recipe_keys_are_refused(maker, recipe, fault):
    maker.prepare({}, recipe=recipe)
    done = maker.farm.ctl("submit", *maker.command(), cwd=maker.folder, check=False)
    assert done.returncode == 2 and fault in done.stderr


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """Libraries with real GPU code. Each is linked from the objects of the names in its key."""
    folder = tmp_path_factory.mktemp("kernels")
    targets = {
        "ampere": ["arch=compute_80,code=[sm_80,compute_80]"],
        "hopper": ["arch=compute_90a,code=sm_90a", "arch=compute_89,code=compute_89"],
    }
    if re.search(r"release 1(2\.9|[3-9])", run("nvcc", "--version")):
        targets["hopper"].append("arch=compute_100f,code=sm_100f")
    for name, codes in targets.items():
        (folder / f"{name}.cu").write_text(f"__global__ void {name}(int *p) {{ *p = 1; }}")
        flags = [f"-gencode={code}" for code in codes]
        run("nvcc", "-c", "-Xcompiler=-fPIC", *flags, f"{name}.cu", cwd=folder)
    libraries = {}
    for key in "ampere", "hopper", "ampere_hopper":
        objects = [f"{name}.o" for name in key.split("_")]
        run("nvcc", "-shared", "--no-device-link", *objects, "-o", f"{key}.so", cwd=folder)
        libraries[f"pkg/{key}.so"] = (folder / f"{key}.so").read_bytes()
    return libraries


def compare_with_cuobjdump(maker, wheel):
    beside_torch = f"{site_of(TORCH_PYTHON)}/triton/backends/nvidia/bin" if TORCH_PYTHON else ""
    folders = [str(toolkits.HOMES["newer"] / "bin"), os.environ["PATH"], beside_torch]
    if not (cuobjdump := shutil.which("cuobjdump", path=":".join(folders))):
        pytest.skip("there is no cuobjdump")
    installed = maker.install(wheel)
    for binary in filter(lambda binary: binary["arch"], wheel["audit"]["binaries"]):
        listing = run(cuobjdump, installed / binary["path"])
        ours = set()
        for arch in binary["arch"]:
            number = arch.removeprefix("compute_").removesuffix("+PTX").replace(".", "")
            ours |= {("elf", number)} if "." in arch else set()
            ours |= {("ptx", number)} if "PTX" in arch or "compute" in arch else set()
        assert ours == set(re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", listing))


@needs_nvcc
def test_the_report_lists_what_each_binary_holds(maker, kernels):
    wheel = maker.build(kernels | maker.module(), "--arch", "8.0+PTX;9.0", sources=CUDA_PROJECT)
    ampere, both, hopper, plain = (binary["arch"] for binary in wheel["audit"]["binaries"])
    assert (ampere, hopper[:2], plain) == (["8.0+PTX"], ["compute_89", "9.0a"], [])
    assert both == ampere + hopper == wheel["audit"]["arch"]
    # Hopper runs the PTX of 8.0, but nothing of hopper.so runs on Ampere.
    assert wheel["audit"]["warnings"] == [
        "pkg/hopper.so has no code for 8.0+PTX, which other binaries have",
    ]
    compare_with_cuobjdump(maker, wheel)


@needs_nvcc
def test_a_missing_architecture_fails(maker, kernels):
    files = {"pkg/k.so": kernels["pkg/ampere_hopper.so"]}
    cause = maker.refusal(files, "--arch", "8.0;8.6;8.9;9.0+PTX")
    assert "no code for 8.6;8.9;9.0+PTX; its binaries hold 8.0+PTX;compute_89;9.0a" in cause
    # The default list is nothing that the user asked for.
    assert "lacks the PTX of 9.0+PTX" in maker.build(files)["audit"]["warnings"][0]
    assert "no code for 9.0+PTX;" in maker.refusal(files, "--arch", "8.0;9.0+PTX")
    ampere = maker.build({"pkg/k.so": kernels["pkg/ampere.so"]})["audit"]
    assert ampere["warnings"] == ["it has no code for 9.0+PTX; its binaries hold 8.0+PTX"]

    damaged = {"pkg/k.so": files["pkg/k.so"].replace(b"\x50\xed\x55\xba\x01\0\x10\0", b"\x50" * 8)}
    assert "pkg/k.so: its GPU code is damaged" in maker.refusal(damaged)


@needs_nvcc
def test_a_build_that_skipped_its_kernels_fails(maker):
    for files, tags in (maker.module(), {}), ({}, {"tags": "py3-none-any"}):
        cause = maker.refusal(files, sources=CUDA_PROJECT, **tags)
        assert "no GPU code, though the source has csrc/k.cu" in cause and "FORCE_CUDA" in cause
    assert maker.build({}, recipe={"kernels": "false"})["audit"]["arch"] == []
    assert names(maker.build({"pkg/jit/k.cu": b""})) == ["pkg/jit/k.cu"]
    (maker.project / "csrc").rename(maker.project / "tests")
    assert names(maker.build({})) == []
    assert "the recipe says that it must" in maker.refusal({}, recipe={"kernels": "true"})


@needs_torch
@pytest.mark.parametrize("abi", [0, 1])
def test_an_extension_of_real_torch(maker, abi):
    maker.like = TORCH_PYTHON
    torch = site_of(TORCH_PYTHON) / "torch"
    source = """
        #include <torch/library.h>
        static int64_t twice(int64_t n) { return 2 * n; }
        TORCH_LIBRARY(pkg, m) { m.def("twice", twice); }
    """
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={abi}", f"-I{torch}/include", f"-L{torch}/lib"]
    flags += ["-std=c++17", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{torch}/lib"]
    files = {"pkg/_ops.so": maker.link("ops.so", source, *flags, language="c++")}
    if not abi:
        assert "other C++ string ABI" in maker.refusal(files)
        return
    wheel = maker.build(files)
    load = "import torch; torch.ops.load_library('pkg/_ops.so'); print(torch.ops.pkg.twice(21))"
    assert wheel["audit"]["warnings"] == [] and maker.python(wheel, load).endswith("42")


@needs_torch
def test_nvidias_own_libraries_are_read_as_cuobjdump_reads_them(maker):
    maker.like = TORCH_PYTHON
    patterns = ["libcudnn_cnn.so*", "libnvshmem_host.so*", "libcufile.so*", "libcurand.so*"]
    site = site_of(TORCH_PYTHON)
    paths = [Path(p) for name in patterns for p in glob.glob(f"{site}/nvidia/*/lib/{name}")]
    wheel = maker.build({f"pkg/{path.name}": path.read_bytes() for path in paths}, "--arch", "8.0")
    assert wheel["audit"]["arch"]
    compare_with_cuobjdump(maker, wheel)
