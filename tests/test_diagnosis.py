"""A failed build ends with its cause and a next step. Each failure is made by the real tool.

tests/unit/driver_diagnosis.c has the words of those that are too heavy to run here.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest
import toolkits
from echo_project import quiet_farm
from package_index import PackageIndex
from test_submit import UV, connect, tiny_project

from harness import Farm, needs_nvcc, slow, write_files

# A name that cannot exist; and in the sandbox no packet leaves.
URL = "http://files.invalid/dep.tar.gz"
NETWORK = "it tried to use the network, which builds do not have"
PKG_INFO = {"PKG-INFO": "Metadata-Version: 2.1\nName: my_ops\nVersion: 2.2.4\n"}


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    """A farm whose index has the real setuptools."""
    if not UV:
        pytest.skip("uv is not installed")
    with PackageIndex() as index:
        index.add_installed("setuptools")
        farm = connect(Farm(tmp_path_factory.mktemp("farm")), index)
        yield farm
        farm.stop()


def failed(farm, project, *args, status=1, env=None):
    """The report of a submit that must fail, with what it printed as `said`."""
    done = farm.ctl("submit", project, "--json", *args, check=False, env=env)
    assert done.returncode == status, done.stderr
    report = json.loads(done.stdout)
    assert "Traceback" not in done.stderr and '  File "' not in done.stderr
    assert report["error"]["hint"]
    assert report["error"]["cause"] in Path(report["log"]).read_text()
    return report | report["error"] | {"said": done.stderr}


def task_failed(farm, folder, task, files=None, *args, **options):
    project = tiny_project(folder, task, files=files)
    return failed(farm, project, "--like", farm.like, *args, **options)


def shell(command):
    return f"subprocess.run({command!r}, shell=True, check=True)\n"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def cmake(text):
    return {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\n{text}\n"}


def setuptools_project(folder, setup, files):
    pyproject = '[build-system]\nrequires = ["setuptools"]\n'
    return write_files(folder / "ops", {"pyproject.toml": pyproject, "setup.py": setup} | files)


TWO_EXTENSIONS = """
from setuptools import Extension, setup
setup(name="my_ops", version="2.2.4", py_modules=[],
      ext_modules=[Extension("a", ["a.c"]), Extension("b", ["csrc/b.c"])])
"""


def test_sdist_without_sources_compiles_nothing(managed, tmp_path):
    project = setuptools_project(tmp_path, TWO_EXTENSIONS, PKG_INFO | {"a.c": "int a;"})
    report = failed(managed, project)
    assert (
        "error: my-ops 2.2.4 cannot be built from its sdist\n"
        "  cause: setup.py compiles csrc/b.c, which the sdist does not hold\n"
        "  hint:  build a newer release, or give the full source with --source\n"
    ) in report["said"]
    assert report["compiles"]["total"] == 0
    assert not managed.events(report["id"], "step_started")


def test_sources_may_be_generated(managed, tmp_path):
    setup = """
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
class Generate(build_ext):
    def build_extension(self, extension):
        open("made.c", "w").write("void *PyInit_a(void) { return 0; }")
        raise SystemExit("it came as far as generating")
setup(name="ops", ext_modules=[Extension("a", ["made.c"])], cmdclass={"build_ext": Generate})
"""
    report = failed(managed, setuptools_project(tmp_path, setup, {}))
    assert report["cause"] == "it came as far as generating"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("cc -c gone.c", {}),
        ("make", {"Makefile": "a.o: gone.c\n\tcc -c gone.c\n"}),
        pytest.param(
            "ninja",
            {"build.ninja": "rule cc\n command = cc\nbuild a.o: cc gone.c\n"},
            marks=needs("ninja"),
        ),
        pytest.param("cmake .", cmake("add_library(a gone.c)"), marks=needs("cmake")),
    ],
)
def test_source_that_a_build_tool_misses(farm, tmp_path, command, files):
    report = task_failed(farm, tmp_path, shell(command), files | PKG_INFO)
    assert report["message"] == "my-ops 2.2.4 cannot be built from its sdist"
    assert report["cause"].endswith("compiles gone.c, which the sdist does not hold")


@pytest.mark.parametrize(
    ("task", "cause", "hint"),
    [
        ("import torch.utils", "it imports torch without requiring it", "--torch"),
        ("import setuptools", "it uses setuptools without requiring it", "add setuptools to"),
        ("import pkg_resources", "it imports pkg_resources, which", "setuptools<81"),
        ("import yaml.nodes", "it imports yaml without requiring it", "that has yaml"),
    ],
)
def test_undeclared_requirement(farm, tmp_path, task, cause, hint):
    report = task_failed(farm, tmp_path, task)
    assert report["cause"].startswith(cause) and hint in report["hint"]


FETCH = f"include(FetchContent)\nFetchContent_Declare(d %s {URL})\nFetchContent_MakeAvailable(d)"


@pytest.mark.parametrize(
    ("task", "files"),
    [
        (f"import urllib.request as r; r.urlretrieve({URL!r})", {}),
        pytest.param(shell(f"git clone {URL}"), {}, marks=needs("git")),
        pytest.param(shell(f"curl -fsO {URL}"), {}, marks=needs("curl")),
        pytest.param(shell("sh get.sh"), {"get.sh": f"curl -O {URL}"}, marks=needs("curl")),
        pytest.param(shell("sh get.sh"), {"get.sh": f"wget {URL}"}, marks=needs("wget")),
        pytest.param(shell("cmake ."), cmake(FETCH % "URL"), marks=[needs("cmake"), slow]),
        pytest.param(shell("cmake ."), cmake(FETCH % "GIT_REPOSITORY"), marks=needs("cmake")),
    ],
    ids=["urllib", "git", "silent curl", "curl", "wget", "cmake url", "cmake git"],
)
def test_download(farm, tmp_path, task, files):
    report = task_failed(farm, tmp_path, task, files)
    assert report["cause"].startswith(NETWORK) and "files.invalid" in report["cause"]


HIDDEN = "import urllib.request as r\ntry: r.urlopen({!r})\nexcept OSError: pass\n"


def test_download_whose_error_is_hidden(farm, tmp_path):
    task = HIDDEN.format(URL + "?token=s3cret") + shell("cc -c a.c")
    report = task_failed(farm, tmp_path, task, {"a.c": "#include <dep/dep.h>\n"})
    assert report["cause"].startswith(f"{NETWORK} ({URL}); later, it includes dep/dep.h")


@pytest.mark.parametrize(
    ("url", "rest", "cause"),
    [
        (URL, shell("cc -c a.c"), "failed on a.c: a.c:1:9: error: "),
        ("http://files.invalid/a.whl", "raise ValueError('odd')", "ValueError: odd"),
    ],
)
def test_harmless_download_is_not_blamed(farm, tmp_path, url, rest, cause):
    report = task_failed(farm, tmp_path, HIDDEN.format(url) + rest, {"a.c": "int a = b;\n"})
    assert cause in report["cause"] and NETWORK not in report["cause"]


def kernel_failed(farm, folder, text, flags="", **options):
    task = shell(f"nvcc {flags} -c k.cu")
    return task_failed(farm, folder, task, {"k.cu": text}, **options)


@needs_nvcc
class TestToolkit:
    def test_too_new(self, farm, tmp_path):
        text = "namespace cub {}\n__device__ int f() { return cub::LaneId(); }\n"
        report = kernel_failed(farm, tmp_path, text)
        assert "is too new for it: that no longer has cub::LaneId (k.cu(2)" in report["cause"]

    def test_dropped_architecture(self, farm, tmp_path):
        flags = "-gencode arch=compute_53,code=sm_53"
        report = kernel_failed(farm, tmp_path, "", flags, env=toolkits.variables("newer"))
        assert report["cause"].startswith("CUDA 13.5 is too new for it: that has dropped sm_53")

    @pytest.mark.parametrize(
        ("text", "flags"),
        [
            ("", "-gencode arch=compute_110,code=sm_110"),
            ('#if __CUDACC_VER_MAJOR__ < 13\n#error "needs CUDA 13.0 or newer"\n#endif\n', ""),
        ],
    )
    def test_too_old(self, farm, tmp_path, text, flags):
        report = kernel_failed(farm, tmp_path, text, flags, env=toolkits.variables("older"))
        assert report["cause"].startswith("CUDA 12.8 is too old for it")
        assert "a newer CUDA" in report["hint"]

    def test_host_compiler_is_refused(self, farm, tmp_path):
        report = kernel_failed(farm, tmp_path, "", "-Xcompiler -U__GNUC__,-D__GNUC__=99", status=3)
        assert report["cause"].startswith("the host compiler is too new for CUDA 1")
        assert "unsupported GNU version" in report["cause"]


LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))\n"
# As the kernel ends a process when memory runs out.
DIES = "#!/bin/sh\nkill -9 $$\n"


@pytest.mark.parametrize(
    ("task", "cause", "status"),
    [
        (
            LIMIT + "bytearray(1 << 31)",
            "its backend, or a program that it ran, ran out of memory",
            1,
        ),
        ("os.kill(os.getpid(), 9)", "its backend was killed, most likely because it ran out of", 3),
        (shell("chmod +x ld; cc -c a.c; cc -B. -shared a.o -o a.so"), "the linker ran out of", 3),
    ],
    ids=["allocation", "backend", "link"],
)
def test_out_of_memory(farm, tmp_path, task, cause, status):
    report = task_failed(farm, tmp_path, task, {"a.c": "int a;", "ld": DIES}, status=status)
    assert report["cause"].startswith(cause) and "more memory" in report["hint"]


PROBE = "subprocess.run('gcc -c probe.c', shell=True)\n"
CAUGHT = "try: import Cython\nexcept ImportError: import traceback; traceback.print_exc()\n"


@pytest.mark.parametrize("harmless", [PROBE, CAUGHT], ids=["compile", "import"])
@pytest.mark.parametrize(
    "fatal, ending",
    [
        (shell("gcc -c bad.c"), "undeclared (first use in this function)"),
        (shell("gcc -shared -lnone"), "cannot find -lnone: No such file or directory)"),
        ("raise RuntimeError('set FOO_HOME')", "RuntimeError: set FOO_HOME"),
        ("import not_there", "it imports not_there without requiring it"),
    ],
    ids=["compile", "link", "exception", "import"],
)
def test_an_error_that_the_build_outlived_hides_no_other(farm, tmp_path, harmless, fatal, ending):
    files = {"probe.c": "#include <optional_lib.h>\n", "bad.c": "int f(void) { return y; }\n"}
    assert task_failed(farm, tmp_path, harmless + fatal, files)["cause"].endswith(ending)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("-lnone", "it links libnone, which is neither"), ("-Wl,-z,defs", "undefined reference to")],
)
def test_a_link_of_objects_tells_the_linkers_error(farm, tmp_path, flag, cause):
    files = {"a.c": "int gone(void); int f(void) { return gone(); }\n"}
    task = shell(f"gcc -fPIC -c a.c && gcc -shared a.o {flag} -o a.so")
    assert cause in task_failed(farm, tmp_path, task, files)["cause"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="this Python has no exception groups")
def test_an_exception_group_tells_its_first_member(farm, tmp_path):
    task = "raise ExceptionGroup('cannot parse', [ValueError('no name'), KeyError('other')])\n"
    assert task_failed(farm, tmp_path, task)["cause"].endswith("ValueError: no name")


def test_only_a_compiler_sends_the_user_to_the_source(farm, tmp_path):
    files = {"bad.c": "int f(void) { return y; }\n"}
    refused = task_failed(farm, tmp_path, shell("gcc -c bad.c"), files)
    assert refused["hint"].startswith("mend the source")
    assert "mend" not in task_failed(farm, tmp_path, "raise RuntimeError('no')")["hint"]


def test_first_error_and_whole_log_from_a_remote_farm(other_farm, farm, tmp_path):
    other_farm.start_coordinator()
    other_farm.start_worker()
    other_farm.like = farm.like
    task = """
print("the very start\\nfatal: not a git repository\\nerror: the first one")
for number in range(3000): print("error: consequence", number)
raise RuntimeError("it did\\nnot work")
"""
    report = task_failed(other_farm, tmp_path, task)
    assert report["cause"].startswith("error: the first one; then tools/backend.py:")
    assert report["cause"].endswith(": RuntimeError: it did not work")
    assert report["said"].endswith(f"  log:   {report['log']}\n")
    log = Path(report["log"])
    assert log.is_relative_to(other_farm.home)
    assert all(text in log.read_text() for text in ("the very start", "ence 2999", "Traceback"))

    shutil.rmtree(log.parent)
    watched = other_farm.ctl("watch", report["id"], "--json", check=False)
    assert "the very start" in Path(json.loads(watched.stdout)["log"]).read_text()

    shutil.rmtree(log.parent)
    log.parent.touch()
    watched = other_farm.ctl("watch", report["id"], check=False)
    assert watched.returncode == 1 and "cannot save the log" in watched.stderr


def test_a_compile_that_failed_is_not_called_compiled(farm, tmp_path):
    files = {"good.c": "int a;\n", "bad.c": '#include "absent.h"\n'}
    said = task_failed(farm, tmp_path, shell("gcc -c good.c && gcc -c bad.c"), files)["said"]
    assert "compiled  good.c" in said and "failed    bad.c" in said
    assert "compiled  bad.c" not in said
