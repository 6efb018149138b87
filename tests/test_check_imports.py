"""The part of a check that needs no GPU."""

import json
import random
import sys

import pytest
from checking import check, script, states, wheel_of
from native_project import MODULE, PYTHON, SUFFIX, TAGS, Maker, empty_python, site_of
from package_index import PackageIndex
from ready_project import LIKE, failure, finish, only_index, project, read_until

from harness import write_files


@pytest.fixture
def maker(shared_farm, tmp_path):
    return Maker(shared_farm, tmp_path, sys.executable)


def test_a_build_imports_its_wheel_once_and_says_why_no_kernel_ran(maker):
    wheel = maker.build(maker.module())
    assert wheel["checks"] == {"imports": "passed", "kernels": "not checked"}
    assert wheel["check"]["reason"] == "the wheel holds no GPU code, and has no check"

    (maker.folder / "check.py").write_text("raise SystemExit('it ran without a GPU')")
    reports = [maker.farm.submit(*maker.command(), cwd=maker.folder) for _ in range(2)]
    results = [report["wheels"][0]["check"] for report in reports]
    assert [result["reason"] for result in results] == ["the farm has no GPU worker"] * 2
    assert [result.get("cached") for result in results] == [None, True]
    assert not maker.farm.events(reports[1]["id"], "check_started")

    skipped = maker.farm.submit(*maker.command("--no-check"), cwd=maker.folder)
    assert skipped["wheels"][0]["checks"] == {"imports": "not checked", "kernels": "not checked"}
    text = failure(maker.farm, 1, "check", reports[0]["id"], "--require-gpu")
    assert "was not checked on a GPU" in text
    assert "cause: the farm has no GPU worker" in text


def test_a_wheel_that_cannot_be_imported_fails_its_build_and_is_set_apart(maker):
    maker.prepare({"pkg/__init__.py": b"from . import gone\n"})
    done = maker.farm.ctl("submit", "--json", *maker.command(), cwd=maker.folder, check=False)
    report = json.loads(done.stdout)
    [wheel] = report["wheels"]
    assert (done.returncode, report["state"], wheel["listed"]) == (1, "failed", False)
    assert "imports   failed: import pkg: ImportError: cannot import name 'gone'" in done.stderr
    assert wheel["path"] == f"dist/failed-{report['id']}/{wheel['name']}"
    assert not list(maker.folder.glob("dist/*.whl"))
    assert "it failed a check" in failure(maker.farm, 2, "publish", report["id"])


CONSTRUCTOR = "__attribute__((constructor)) static void early(void) { %s }"


@pytest.mark.parametrize(
    ("source", "state", "reason"),
    [
        ("int gone(void); int f(void) { return gone(); }", "failed", "undefined symbol: gone"),
        ("int cuInit(int); int f(void) { return cuInit(0); }", "failed", "symbol: cuInit"),
        (CONSTRUCTOR % "__builtin_trap();", "failed", "import pkg.m: Illegal instruction"),
        (CONSTRUCTOR % "void _exit(int); _exit(0);", "failed", "exit with status 0"),
    ],
)
def test_a_module_that_does_not_load_fails(maker, source, state, reason):
    wheel = wheel_of(maker.farm, maker.module(source), TAGS)
    result = check(maker.farm, wheel, *LIKE, status=1)
    assert states(result) == (state, "not checked")
    assert reason in result["reason"]


@pytest.mark.parametrize(
    ("library", "state"), [("libcuda.so.1", "not checked"), ("libcustom.so.1", "failed")]
)
def test_only_nvidias_libraries_may_be_missing(maker, library, state):
    maker.link("needed.so", "", f"-Wl,-soname,{library}9")
    wheel = wheel_of(maker.farm, maker.module("", "needed.so"), TAGS)
    result = check(maker.farm, wheel, *LIKE, status=int(state == "failed"))
    assert result["imports"] == state
    assert library in result["reason"]


def test_modules_that_exclude_each_other_or_need_their_package_pass(maker):
    """The first two abort if they meet. The third finds its library only by way of __init__."""
    claim = "int getenv(char *), putenv(char *);" + CONSTRUCTOR % (
        'if (getenv("CLAIMED")) __builtin_trap(); putenv("CLAIMED=1");'
    )
    rival = maker.link("rival.so", MODULE + claim, "-w")
    helper = maker.link("libhelper.so", "", "-Wl,-soname,libhelper.so")
    files = {f"pkg/{name}/m{SUFFIX}": rival for name in ["cpu", "cuda"]}
    files |= maker.module("", "libhelper.so") | {"pkg/libhelper.so": helper}
    files["pkg/__init__.py"] = "import ctypes; ctypes.CDLL(__path__[0] + '/libhelper.so')"
    assert check(maker.farm, wheel_of(maker.farm, files, TAGS), *LIKE)["imports"] == "passed"


def test_only_a_library_without_an_entry_need_not_be_a_module(maker):
    misnamed = wheel_of(maker.farm, {f"pkg/_C{SUFFIX}": maker.link("m.so", MODULE)}, TAGS)
    assert "PyInit__C" in check(maker.farm, misnamed, *LIKE, status=1)["reason"]
    plain = maker.build({"pkg/ops.so": maker.link("ops.so", "")}, recipe={"modules": "pkg.ops"})
    assert plain["checks"]["imports"] == "passed"


WRAPPED = "try: import rare\nexcept ImportError: raise ImportError('install rare')"


@pytest.mark.parametrize(
    ("code", "state"),
    [
        ("def broken(:", "failed"),
        ("import pkg.part.gone", "failed"),
        ("import pkg.sibling", "not checked"),
        (WRAPPED, "not checked"),
        ("import os; os.kill(os.getpid(), 9)", "not checked"),
    ],
)
def test_whose_fault_it_is_in_a_namespace_package(shared_farm, code, state):
    wheel = wheel_of(shared_farm, {"pkg/__init__.py": None, "pkg/part/__init__.py": code})
    assert check(shared_farm, wheel, *LIKE, status=int(state == "failed"))["imports"] == state


def test_an_installed_version_does_not_stand_in_for_what_the_wheel_lacks(shared_farm, tmp_path):
    python = empty_python(tmp_path / "like")
    old = {"pkg_cuda.py": "", "pkg-0.9.dist-info/RECORD": "pkg_cuda.py,,\n"}
    write_files(site_of(python), old | {"pkg-0.9.dist-info/METADATA": "Name: pkg\n"})
    wheel = wheel_of(shared_farm, {"pkg/__init__.py": "import pkg_cuda"})
    assert "pkg_cuda" in check(shared_farm, wheel, "--like", python, status=1)["reason"]


def test_the_environment_holds_the_requirements_and_nothing_else(farm, tmp_path):
    module = Maker(farm, tmp_path, None).module()
    python = ("--python", "{}.{}".format(*sys.version_info))
    with PackageIndex() as index:
        index.add("helper", "2.0")
        env = only_index(farm, index.url)

        def checked(code, metadata, files=None):
            files = (files or {}) | {"pkg/__init__.py": code}
            return check(farm, wheel_of(farm, files, TAGS, metadata), *python, env=env)

        wanted = "Requires-Dist: helper>=2\nRequires-Dist: other; extra == 'more'\n"
        assert checked("import helper", wanted)["imports"] == "passed"
        assert "other" not in index.requests

        unclean = checked("import pip", "")
        assert unclean["imports"] == "not checked"
        assert "No module named 'pip'" in unclean["reason"]

        partly = checked("import helper", "Requires-Dist: helper>=3\n", module)
        assert partly["imports"] == "not checked"
        assert "its requirements cannot be had" in partly["reason"]
        assert "No module named 'helper'" in partly["notes"][0]


@pytest.mark.parametrize(
    ("version", "state"),
    [("1.0+cu130.no.extras.fork", "passed"), ("1.0+no", "failed"), ("1.0", "failed")],
)
def test_a_file_is_held_against_the_profile_that_its_version_names(
    shared_farm, tmp_path, version, state
):
    recipe = {"name": "pkg", "version": "1.0", "source": {"path": "."}, "modules": ["pkg.extra"]}
    recipe["profiles"] = {"no-extras": {"omits": ["extras"], "modules": []}}
    env = {"FARM_RECIPES": write_files(tmp_path, {"pkg-1.0/recipe.yaml": json.dumps(recipe)})}
    wheel = wheel_of(shared_farm, {}, version=version)
    result = check(shared_farm, wheel, *LIKE, status=int(state == "failed"), env=env)
    assert result["imports"] == state


def test_a_check_has_no_network_token_or_worker_files(shared_farm):
    code = f"""
import os, socket
assert [name for _, name in socket.if_nameindex()] == ["lo"]
assert not [name for name in os.environ if name.startswith(("FARM", "WHEELFARM"))]
assert not os.path.exists({str(shared_farm.home / "worker")!r})
"""
    wheel = wheel_of(shared_farm, {"pkg/__init__.py": code})
    assert check(shared_farm, wheel, *LIKE)["imports"] == "passed"


def test_an_import_that_hangs_or_floods_fails_alone(shared_farm):
    wheel = wheel_of(shared_farm, {"pkg/__init__.py": "while True: print('x' * 999)"})
    result = check(shared_farm, wheel, *LIKE, "--check-timeout", 1, status=1)
    assert result["reason"] == "importing it took more than 1 s"
    assert len(result["output"]) < 10_000
    assert check(shared_farm, wheel_of(shared_farm, {}), *LIKE)["imports"] == "passed"


def test_another_python_than_the_wheels_is_no_failure(shared_farm):
    wheel = wheel_of(shared_farm, {}, TAGS.replace(PYTHON, "cp38"))
    result = check(shared_farm, wheel, *LIKE)
    assert result["imports"] == "not checked"
    assert "the wheel is for Python 3.8" in result["reason"]
    newer = wheel_of(shared_farm, {}, metadata="Requires-Python: >=3.99\n")
    assert "for Python 3.99 or later" in check(shared_farm, newer, *LIKE)["reason"]
    result = check(shared_farm, wheel, "--like", "false")
    assert "is not a working Python interpreter" in result["reason"]


def test_a_damaged_wheel_is_refused_before_it_is_sent(maker):
    farm = maker.farm
    wheel = wheel_of(farm, maker.module(), TAGS)
    whole, draw = wheel.read_bytes(), random.Random(4)
    for _ in range(6):
        wheel.write_bytes(whole[: draw.randrange(len(whole))])
        assert "is not a valid wheel" in failure(farm, 2, "check", wheel)
    for files in [{"../escape.py": ""}, {f"pkg/m{SUFFIX}": maker.module()[f"pkg/m{SUFFIX}"][:900]}]:
        assert "is not a valid wheel" in failure(farm, 2, "check", wheel_of(farm, files, TAGS))


def test_bad_usage_is_named(shared_farm):
    farm, wheel = shared_farm, wheel_of(shared_farm, {})
    _, wide = script(farm, "")
    wide.write_text("print()", encoding="utf-16")
    for words, cause in [
        (["check", "soon"], "neither a build's id nor a wheel"),
        (["check", 99999], "there is no build 99999"),
        (["check", "gone.whl"], "there is no file gone.whl"),
        (["check", wheel_of(farm, {}, "cp311-cp311-win_amd64")], "which no worker runs"),
        (["check", wheel, "--check", "gone.py"], "the check gone.py cannot be read"),
        (["check", wheel, "--check", wide], "is not UTF-8 text"),
        (["check", wheel, *script(farm, "")], "is empty"),
        (["check", wheel, "--check-timeout", "10m"], "not a number of seconds"),
        (["check", wheel, "--python", "3.11,3.12"], "takes one --python"),
        (["submit", wheel.parent, "--no-check", "--require-gpu"], "cannot be combined"),
    ]:
        assert cause in failure(farm, 2, *words)


def test_a_built_wheel_is_checked_before_the_next_build_gets_its_place(farm):
    farm.start_coordinator()
    for name in "ab":
        farm.ctl("submit", "--detach", *LIKE, project(farm, name=name))
    farm.start_worker("--drivers", 1, "--gpus", "none")
    farm.ctl("watch", 2)
    [checked], [started] = farm.events(1, "check"), farm.events(2, "started")
    assert checked["time_ms"] <= started["time_ms"]


def test_a_check_says_that_it_waits_for_a_worker(farm):
    farm.start_coordinator()
    child = farm.spawn("farmctl", "check", wheel_of(farm, {}), *LIKE)
    read_until(child, "waiting for a worker")
    farm.start_worker("--gpus", "none")
    finish(child, 0)
