"""`farmctl submit` from end to end: environments, locks, workspaces and the build key."""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from package_index import PackageIndex

from harness import BIN, ROOT, SAMPLE, Farm, find, needs_nvcc, slow, wait_until, write_files

PYTHON = "{}.{}".format(*sys.version_info)
UV = shutil.which("uv", path=f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(not UV, reason="uv is not installed")
ARCH = ("--arch", "8.0;9.0")
INSTALLERS = pytest.mark.parametrize("installer", ["pip", "uv"])

# A backend that needs no package. Its wheel holds what the project's task.py put into `seen`.
BACKEND = """
import json, os, subprocess, sys
from pathlib import Path
from package_index import make_wheel

def get_requires_for_build_wheel(settings):
    return json.loads(Path("dynamic.json").read_text())

def build_wheel(folder, settings):
    seen = {}
    exec(Path("task.py").read_text(), globals() | {"seen": seen, "settings": settings})
    name, data = make_wheel("tiny", "1.0", {"tiny/seen.json": json.dumps(seen)})
    Path(folder, name).write_bytes(data)
    return name
"""


def tiny_project(folder, task="", requires=(), dynamic=(), files=None):
    pyproject = f"""
        [build-system]
        requires = {json.dumps(requires)}
        build-backend = "backend"
        backend-path = ["tools"]
        [project]
        name = "tiny"
    """
    own = {
        "pyproject.toml": pyproject,
        "tools/backend.py": BACKEND,
        "tools/package_index.py": (ROOT / "tests/package_index.py").read_text(),
        "task.py": task,
        "dynamic.json": json.dumps(dynamic),
    }
    return write_files(folder / "tiny", own | (files or {}))


def seen(report):
    with zipfile.ZipFile(report["wheels"][0]["path"]) as wheel:
        return json.loads(wheel.read("tiny/seen.json"))


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def connect(farm, index):
    """The loopback index is the only one, and the tests' own Python and uv come first."""
    farm.env = {k: v for k, v in farm.env.items() if not k.startswith(("UV_", "PIP_"))}
    farm.env |= {
        "UV_DEFAULT_INDEX": index.url,
        "UV_NO_CONFIG": "1",
        "UV_CACHE_DIR": str(farm.root / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
        "PATH": f"{Path(sys.executable).parent}:{Path(UV).parent}:{os.environ['PATH']}",
    }
    return farm


def failure(farm, status, *args):
    """What a submit that must fail with this status says."""
    done = farm.ctl("submit", *args, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def output_of(*command):
    return subprocess.check_output(command, text=True)


def install(farm, installer, report, env):
    python = ["--python", env / "bin/python"]
    commands = {
        "pip": [sys.executable, "-m", "pip", *python, "install"],
        "uv": [UV, "pip", "install", *python],
    }
    wheel = report["wheels"][0]["path"]
    subprocess.run([*commands[installer], "--no-index", wheel], env=farm.environment(), check=True)


@pytest.fixture
def index():
    with PackageIndex() as served:
        served.add("ninja", "1.0")
        yield served


@pytest.fixture
def farm(farm, index):
    return connect(farm, index)


@pytest.fixture
def like(tmp_path):
    """An empty virtual environment; pytest usually puts it below /tmp."""
    venv.create(tmp_path / "my env", symlinks=True)
    return tmp_path / "my env"


def test_workspace_is_fixed_and_clean(farm, index, tmp_path):
    index.add("helper", "1.0")
    names = [f"data/{name}" for name in "qwertyuiop"]
    task = """
import glob, helper, sysconfig
seen.update(os.environ, cwd=os.getcwd(), helper=helper.__file__, umask=os.umask(0))
seen.update(glob=glob.glob("data/*"), pathlib=[str(p) for p in Path("data").iterdir()])
seen["date"] = os.stat("task.py")[8]  # by its name, it would ask for dates in order
seen["purelib"] = os.path.exists(sysconfig.get_path("purelib") + "/helper")
seen["writable"] = [p for p in ("/wf/site", "/wf/env", "/usr", "/tmp") if os.access(p, os.W_OK)]
"""
    project = tiny_project(tmp_path, task, ["helper"], files=dict.fromkeys(names, ""))
    before = snapshot(project)
    report = farm.submit(project, "--arch", "9.0a;8.0+PTX", env={"SECRET": "1"})

    expected = {
        "cwd": "/wf/src",
        "helper": "/wf/site/helper/__init__.py",
        "purelib": True,
        "writable": ["/tmp"],
        "umask": 0o022,
        "date": 1577836800,
        "glob": sorted(names),
        "pathlib": sorted(names),
        "HOME": "/wf/home",
        "TMPDIR": "/wf/tmp",
        "SOURCE_DATE_EPOCH": "1577836800",
        "TORCH_CUDA_ARCH_LIST": "8.0+PTX;9.0a",
        "CUDAARCHS": "80;90a-real",
        "SECRET": None,
    }
    assert {name: seen(report).get(name) for name in expected} == expected
    assert report["wheels"][0]["name"] == "tiny-1.0-py3-none-any.whl"
    assert report["environment"]["reproducible"]
    assert snapshot(project) == before
    phases = [event["data"]["name"] for event in farm.events(report["id"], "phase")]
    assert phases == ["environment", "source", "backend", "pack"]
    wait_until(lambda: not list(farm.home.glob("*/driver/builds/*")), "the scratch folder to go")


def test_lock_is_kept_until_refresh(farm, index, tmp_path):
    index.add("static", "1.0")
    index.add("dynamic", "1.0")
    task = "import static, dynamic; seen['versions'] = [static.__version__, dynamic.__version__]"
    project = tiny_project(tmp_path, task, ["static"], ["dynamic"])
    first = farm.submit(project)
    assert seen(first) == {"versions": ["1.0", "1.0"]}

    index.add("static", "2.0")
    index.add("dynamic", "2.0")
    index.requests.clear()
    write_files(project, {"README": "edited"})
    edited = farm.submit(project)
    assert not edited["cached"]
    assert edited["environment"]["lock"] == first["environment"]["lock"]
    assert index.requests == []

    refreshed = farm.submit(project, "--refresh")
    assert seen(refreshed) == {"versions": ["2.0", "2.0"]}
    again = farm.submit(project)
    assert again["cached"]
    assert again["environment"]["lock"] == refreshed["environment"]["lock"]


def test_hit_needs_no_environment(farm, index, tmp_path):
    index.add("helper", "1.0")
    project = tiny_project(tmp_path, "import helper", ["helper"])
    first = farm.submit(project)
    (environments,) = find(farm.home, "environments")
    shutil.rmtree(environments)

    second = farm.submit(shutil.copytree(project, tmp_path / "copy"))
    assert second["cached"]
    assert second["wheels"][0]["sha256"] == first["wheels"][0]["sha256"]
    assert not environments.exists()
    assert not farm.submit(project, "--label", "other")["cached"]


def test_torch_is_the_one_asked_for(farm, index, tmp_path):
    for version in ("1.0.0", "2.0.0", "3.0.0"):
        index.add_torch(version)
    task = "import torch, ninja; seen['torch'] = torch.__version__"
    project = tiny_project(tmp_path, task, ["torch==1.0.0"], ["torch<2"])
    assert seen(farm.submit(project)) == {"torch": "1.0.0"}
    report = farm.submit(project, "--torch", "2.0.0")
    assert seen(report) == {"torch": "2.0.0"}
    assert report["environment"]["torch"] == "2.0.0"
    assert "torch==4.0.0" in failure(farm, 2, project, "--torch", "4.0.0")

    with PackageIndex() as torch_index:
        torch_index.add_torch("2.0.0+cpu")
        options = ["--torch-index", torch_index.url, "--torch"]
        assert seen(farm.submit(project, *options, "2.0.0")) == {"torch": "2.0.0+cpu"}
        assert "from the torch index" in failure(farm, 2, project, *options, "3.0.0")


def test_requirements_that_would_be_built_are_refused(farm, index, tmp_path):
    index.files["sourceonly-1.0.tar.gz"] = b"never unpacked"
    assert "has no wheel" in failure(farm, 2, tiny_project(tmp_path, requires=["sourceonly"]))
    assert "sourceonly-1.0.tar.gz" not in index.requests
    project = tiny_project(tmp_path, dynamic=[f"local @ file://{tmp_path}"])
    assert "cannot use the build requirement" in failure(farm, 2, project)


def test_bad_pyproject(farm, tmp_path):
    project = write_files(tmp_path / "bad", {"pyproject.toml": "[build-system]\nrequires = 'a'"})
    assert "requires must be a list of strings" in failure(farm, 2, project)


def test_like_is_offline_and_sees_changes(farm, index, like, tmp_path):
    packages = like / f"lib/python{PYTHON}/site-packages"
    project = tiny_project(tmp_path, "import torch; seen['torch'] = torch.__file__", ["torch"] * 2)
    options = ["--like", like / "bin/python"]
    assert "lacks build requirements: torch\n" in failure(farm, 2, project, *options)

    files = {
        "torch/__init__.py": "",
        "torch/version.py": "__version__ = '2.5.0+cpu'\ncuda = None\n",
        "torch-2.5.0.dist-info/RECORD": "",
    }
    write_files(packages, files)
    before = snapshot(like)
    first = farm.submit(project, *options)
    assert seen(first) == {"torch": str(packages / "torch/__init__.py")}
    assert first["environment"]["torch"] == "2.5.0+cpu"
    assert snapshot(like) == before
    assert farm.submit(project, *options)["cached"]

    write_files(packages, {"torch/__init__.py": "__file__ = 'edited'"})
    assert seen(farm.submit(project, *options)) == {"torch": "edited"}
    write_files(packages, {"other-1.0.dist-info/RECORD": ""})
    assert farm.submit(project, *options)["environment"]["lock"] != first["environment"]["lock"]
    assert index.requests == []


@pytest.mark.parametrize("base", ["system", "linked"])
def test_like_a_venv_of_uv(farm, index, tmp_path, base):
    """uv reaches the Pythons that it manages through a symlink to their prefix."""
    (tmp_path / "linked").symlink_to(sys.base_prefix)
    python = Path("/usr/bin/python3" if base == "system" else tmp_path / "linked/bin/python3")
    if not python.exists():
        pytest.skip(f"there is no {python}")
    env = tmp_path / "env"
    subprocess.run([UV, "venv", "-q", "-p", python, env], env=farm.environment(), check=True)
    write_files(next(env.glob("lib/*/site-packages")), {"mine.py": ""})
    task = "import mine, ssl; seen['prefix'] = sys.prefix"
    report = farm.submit(tiny_project(tmp_path, task), "--like", env / "bin/python3")
    assert seen(report) == {"prefix": str(env)}
    assert index.requests == []


def test_changed_header_outside_the_source_misses(farm, like, tmp_path):
    task = """
subprocess.run(["cc", f"-I{sys.prefix}/include", "-c", "main.c"], check=True)
subprocess.run(["cc", "main.o", "-o", "main"], check=True)
seen["status"] = subprocess.run(["./main"]).returncode
"""
    source = "#include <value.h>\nint main(void) { return VALUE; }\n"
    project = tiny_project(tmp_path, task, files={"main.c": source})
    for value, cached in [(1, False), (1, True), (2, False), (1, True)]:
        write_files(like, {"include/value.h": f"#define VALUE {value}\n"})
        report = farm.submit(project, "--like", like / "bin/python")
        assert (seen(report), report["cached"]) == ({"status": value}, cached)


def test_backend_has_no_network(farm, index, like, tmp_path):
    task = f"import urllib.request; urllib.request.urlopen('{index.url}/ninja/')"
    project = tiny_project(tmp_path, task)
    for _ in range(2):  # a failure is not stored
        said = failure(farm, 1, project, "--like", like / "bin/python")
        assert "it tried to use the network" in said
    assert index.requests == []


def test_cancel_removes_the_workspace(farm, like, tmp_path):
    project = tiny_project(tmp_path, "import time; Path('started').touch(); time.sleep(600)")
    child = farm.spawn("farmctl", "submit", project, "--like", like / "bin/python")
    (marker,) = wait_until(lambda: find(farm.home, "real/src/started"), "the backend")
    child.send_signal(signal.SIGINT)
    child.communicate(timeout=60)
    wait_until(lambda: not marker.parents[2].exists(), "the workspace to go")
    assert not [line for line in farm.processes().values() if "backend.py" in line]


def test_without_a_sandbox(farm, index, tmp_path):
    index.add("helper", "1.0")
    farm.start_coordinator()
    farm.start_worker("--sandbox", "none", name="open")
    project = tiny_project(tmp_path, "import helper; seen['cwd'] = os.getcwd()", ["helper"])
    report = farm.submit(project)
    assert seen(report)["cwd"].startswith(str(farm.root / "open"))
    assert report["environment"]["reproducible"] is False
    assert farm.submit(project)["cached"]


@slow
def test_version_from_git(farm, index, tmp_path):
    index.add_installed("setuptools")
    index.add_installed("setuptools-scm")
    pyproject = """
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "tagged"
        dynamic = ["version"]
        [tool.setuptools_scm]
    """
    project = write_files(tmp_path / "tagged", {"pyproject.toml": pyproject, "tagged.py": ""})
    git = ["git", "-C", project, "-c", "user.name=T", "-c", "user.email=t@example.org"]
    for command in ("init -q", "add .", "commit -qm first", "tag v1.2.3"):
        subprocess.run([*git, *command.split()], check=True)
    assert farm.submit(project)["wheels"][0]["name"] == "tagged-1.2.3-py3-none-any.whl"
    subprocess.run([*git, "commit", "-qm", "second", "--allow-empty"], check=True)
    assert farm.submit(project)["wheels"][0]["name"].startswith("tagged-1.2.4.dev1+g")


@INSTALLERS
def test_local_version_and_modes_are_installed(farm, index, like, tmp_path, installer):
    index.add_installed("setuptools")
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools"]',
        "setup.py": "import setuptools\n"
        "setuptools.setup(name='My.Tool', version='1.0', package_data={'tool': ['run']})",
        "tool/__init__.py": "",
        "tool/run": "#!/bin/sh\necho ran\n",
    }
    project = write_files(tmp_path / "project", files)
    (project / "tool/run").chmod(0o755)
    install(farm, installer, farm.submit(project, "--label", "Night-3"), like)

    script = "import importlib.metadata as m; print(m.version('my-tool'))"
    assert output_of(like / "bin/python", "-I", "-c", script) == "1.0+night.3\n"
    assert output_of(like / f"lib/python{PYTHON}/site-packages/tool/run") == "ran\n"


def test_missing_toolkit_comes_before_any_download(farm, index, sample):
    said = failure(farm, 2, sample, "--cuda", "10.9", "--torch", "2.0.0")
    assert "no CUDA 10.9 toolkit is installed" in said
    assert index.requests == []


@needs_nvcc
def test_toolkit_must_fit(farm, index, tmp_path):
    index.add_torch("2.0.0", cuda="9.2")
    files = {"k.cu": "", "CMakeLists.txt": "project(k CUDA)"}
    project = tiny_project(tmp_path, files=files)
    assert "cannot compile for the architecture 19.0" in failure(farm, 2, project, "--arch", "19.0")
    assert "torch was built with CUDA 9.2" in failure(farm, 2, project, "--torch", "2.0.0")

    (project / "CMakeLists.txt").unlink()  # now the .cu file is only data
    assert farm.submit(project, "--arch", "19.0", "--torch", "2.0.0")["state"] == "succeeded"


@pytest.fixture(scope="module")
def served():
    with PackageIndex() as index:
        index.add_installed("setuptools")
        yield index


@pytest.fixture(scope="module")
def warm(served, tmp_path_factory):
    """A farm that has built the sample, with that build's report as `first`."""
    farm = connect(Farm(tmp_path_factory.mktemp("farm")), served)
    try:
        ignore = shutil.ignore_patterns("build", "dist", "*.egg-info")
        project = shutil.copytree(SAMPLE, farm.root / "sample", ignore=ignore)
        farm.first = farm.submit(project, *ARCH, "--out", "first")
        yield farm
    finally:
        farm.stop()


@needs_nvcc
@slow
class TestSample:
    def test_first_build(self, warm):
        assert warm.first["compiles"] == {"total": 3, "cached": 0, "ran": 3, "passed_through": 0}
        cuda = warm.first["environment"]["cuda"].replace(".", "")
        assert warm.first["wheels"][0]["name"].startswith(f"farm_sample-1.0.0+cu{cuda}-cp3")

    def test_resubmit_is_a_build_key_hit(self, warm, sample):
        report = warm.submit(sample, *ARCH)
        assert report["cached"]
        assert report["compiles"] == {"total": 3, "cached": 3, "ran": 0, "passed_through": 0}
        assert report["wheels"][0]["sha256"] == warm.first["wheels"][0]["sha256"]

    def test_readme_edit_runs_no_compile(self, warm, sample):
        write_files(sample, {"README.md": "Edited."})
        report = warm.submit(sample, *ARCH)
        assert not report["cached"]
        assert report["compiles"] == {"total": 3, "cached": 3, "ran": 0, "passed_through": 0}
        assert not report["steps"]["ran"]

    def test_empty_stores_give_one_wheel(self, warm, served, other_farm, sample):
        report = connect(other_farm, served).submit(sample, *ARCH)
        assert report["compiles"]["ran"] == 3
        assert report["wheels"][0]["sha256"] == warm.first["wheels"][0]["sha256"]

    def test_without_a_sandbox(self, farm, index, sample):
        index.add_installed("setuptools")
        options = ["--arch", "8.0", "--sandbox", "none"]
        report = farm.submit(sample, *options)
        assert report["compiles"] == {"total": 3, "cached": 0, "ran": 3, "passed_through": 0}
        assert report["environment"]["reproducible"] is False
        assert farm.submit(sample, *options)["cached"]

    def test_compile_error(self, warm, sample):
        with (sample / "csrc/sum.cu").open("a") as source:
            source.write("#if __CUDA_ARCH__ == 900\n__device__ int f() { return nope; }\n#endif\n")
        said = failure(warm, 1, sample, *ARCH)
        assert 'identifier "nope" is undefined' in said
        cause = said[said.rindex("failed to build") :]
        assert "csrc/sum.cu" in cause
        assert "_90" in cause

    @INSTALLERS
    def test_wheel_installs(self, warm, like, installer):
        install(warm, installer, warm.first, like)
        script = "import farm_sample; print(farm_sample.block_count(1000))"
        assert output_of(like / "bin/python", "-I", "-c", script) == "4\n"
