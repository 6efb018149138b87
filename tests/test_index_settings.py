"""Index settings lead a build to the place where they lead the real pip and uv."""

import contextlib
import json
import re
import subprocess
import sys
import types

import pytest
from echo_project import PROJECT, UV, User, make_sdist, quiet_farm, read_echo, sha256
from package_index import PackageIndex

from harness import TIMEOUT, write_files

pytestmark = pytest.mark.skipif(not UV, reason="there is no uv")

NEEDS_TOOL = {"pyproject.toml": PROJECT["pyproject.toml"].replace("[]", '["tool"]')}
VERSIONS = {"OLD": "1.0", "NEW": "2.0", "LOCKED": "3.0"}


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """Each of VERSIONS has that release of `tool`, and an sdist of `echo` that names it. PUBLIC is
    the proxy that stands before the public index, and FOLDER has the files of OLD."""
    with contextlib.ExitStack() as stack:
        names = [*VERSIONS, "EMPTY", "FORBIDDING", "PUBLIC"]
        places = {name: stack.enter_context(PackageIndex()) for name in names}
        for name, version in VERSIONS.items():
            places[name].add("tool", version)
            places[name].files["echo-1.0.tar.gz"] = make_sdist({"from": version})
        places["FORBIDDING"].absent = 403
        places["LOCKED"].login = "me:s3cret"
        folder = tmp_path_factory.mktemp("links")
        for name, data in places["OLD"].files.items():
            (folder / name).write_bytes(data)
        yield places | {"FOLDER": types.SimpleNamespace(url=str(folder))}


@pytest.fixture(scope="module")
def farm(tmp_path_factory, places):
    for farm in quiet_farm(tmp_path_factory.mktemp("farm")):
        farm.env |= {"https_proxy": places["PUBLIC"].url, "UV_HTTP_RETRIES": "0"}
        farm.env["HOME"] = str(farm.root)
        farm.submit("--like", farm.like, write_files(farm.work / "first", PROJECT))
        yield farm


@pytest.fixture
def user(farm, places, tmp_path):
    return User(farm, places["OLD"], tmp_path)


def configure(user, places, settings):
    """Names in capitals are variables, and others are files. <OLD> is that place's URL."""
    user.env = {"HOME": user.folder}
    for name, text in settings.items():
        text = re.sub(r"<(\w+)>", lambda match: places[match[1]].url, text)
        if name.startswith(("PIP_", "UV_")):
            user.env[name] = text
        else:
            user.write({name: text})


def installer_gets(user, *command):
    env = user.farm.environment(user.env)
    done = subprocess.run(
        command, cwd=user.folder, env=env, capture_output=True, text=True, timeout=TIMEOUT
    )
    found = re.search(r"(?:Would install tool-|^tool==)(\S+)", done.stdout, re.MULTILINE)
    return found and found[1]


def pip_gets(user):
    flags = ["--dry-run", "--retries=0", "--no-input", "--disable-pip-version-check"]
    return installer_gets(user, sys.executable, "-m", "pip", "install", *flags, "tool")


def uv_gets(user, source="in.txt"):
    user.write({"in.txt": "tool"})
    return installer_gets(user, UV, "pip", "compile", "--python", sys.executable, source)


def submit(user, *args):
    return user.farm.submit(*args, "--no-check", cwd=user.folder, env=user.env, check=False)


def echo_of(report):
    return report["wheels"] and read_echo(report["wheels"][0]["path"])


def build_gets(user):
    echo = echo_of(submit(user, user.project(NEEDS_TOOL)))
    return echo["packages"]["tool"] if echo else None


def sdist_is_from(user):
    echo = echo_of(submit(user, "echo==1.0", "--refresh", "--like", user.farm.like))
    return echo["files"]["from"] if echo else None


def pip(text, section="global"):
    return {".pip/pip.conf": f"[{section}]\n{text}"}


def uv(*tables, top=""):
    return {"uv.toml": top + "".join(f"\n[[index]]\n{table}" for table in tables)}


def at(place, more=""):
    return f"url = '<{place}>'\n{more}"


NEW_DEFAULT = at("NEW", "default = true")
WORKSPACE = "[tool.uv]\nindex-url = '<OLD>'\n[tool.uv.workspace]\nmembers = ['a/*']"
MEMBER = "[project]\nname = 'b'\nversion = '0'\n[tool.uv]\nindex-url = '<NEW>'"

# The settings, and the version that they lead to. The public index is never asked.
PIP = {
    "no-index": (pip("no-index = yes\nindex-url = <NEW>\nfind-links = <OLD>/links"), "1.0"),
    "nothing": ({"PIP_NO_INDEX": "1"}, None),
    "folder": ({"PIP_no_index": "on", "PIP_FIND_LINKS": "missing <FOLDER>"}, "1.0"),
    "DEFAULT": (pip("--index_url = <OLD>\n[global]\ntimeout = 5", "DEFAULT"), "1.0"),
    "command": (pip("index-url = <NEW>\n[install]\npypi-url = <OLD>\nindex-url ="), "1.0"),
    "403": ({"PIP_INDEX_URL": "<NEW>", "PIP_EXTRA_INDEX_URL": "<FORBIDDING>"}, "2.0"),
}
UV_CASES = {
    "no-index": (uv(at("NEW"), top="no-index = true\nfind-links = ['<FOLDER>']"), "1.0"),
    "explicit default": (uv(at("NEW", "name = 'a'\ndefault = true\nexplicit = true")), None),
    "no default": (uv(at("NEW", "name = 'a'\ndefault = true\nexplicit = true"), at("OLD")), "1.0"),
    "explicit": (uv(at("OLD", "name = 'a'\nexplicit = true"), NEW_DEFAULT), "2.0"),
    "by name": (uv(at("OLD", "name='a'\nexplicit=true"), NEW_DEFAULT) | {"UV_INDEX": "a"}, "1.0"),
    "same name": (uv(at("OLD", "name = 'a'"), NEW_DEFAULT) | {"UV_INDEX": "a=<EMPTY>"}, "2.0"),
    "flat": (uv("url = '<OLD>/links'\nformat = 'flat'", NEW_DEFAULT), "1.0"),
    "403": (uv(at("FORBIDDING"), NEW_DEFAULT), None),
    "ignored 403": (uv(at("FORBIDDING", "ignore-error-codes = [403]"), NEW_DEFAULT), "2.0"),
    "two files": (
        uv(top="index-url='<NEW>'") | {".config/uv/uv.toml": "pip.index-url='<OLD>'"},
        "1.0",
    ),
    "workspace": (
        {"pyproject.toml": WORKSPACE, "a/b/pyproject.toml": MEMBER, "UV_PROJECT": "a/b"},
        "1.0",
    ),
    "offline": (uv(top="offline = true"), None),
}
CASES = {f"pip {name}": (pip_gets, *case) for name, case in PIP.items()}
CASES |= {f"uv {name}": (uv_gets, *case) for name, case in UV_CASES.items()}


@pytest.mark.parametrize("installer, settings, version", CASES.values(), ids=CASES)
def test_settings_mean_what_they_mean_to_the_installer(user, places, installer, settings, version):
    configure(user, places, settings)
    places["PUBLIC"].requests.clear()
    assert [installer(user), build_gets(user), sdist_is_from(user)] == [version] * 3
    assert places["PUBLIC"].requests == []


def test_with_no_settings_the_public_index_is_asked(user, places):
    configure(user, places, {})
    for attempt in (build_gets, sdist_is_from):
        places["PUBLIC"].requests.clear()
        assert attempt(user) is None and places["PUBLIC"].requests


def test_an_older_copy_hides_a_newer_one_only_by_uvs_default(user, places):
    """The three share their indexes, and so would share a lock that ignored the strategy."""
    both = {"UV_INDEX": "<OLD>", "UV_DEFAULT_INDEX": "<NEW>"}
    for installer, settings, version in [
        (uv_gets, both, "1.0"),
        (uv_gets, both | {"UV_INDEX_STRATEGY": "unsafe-best-match"}, "2.0"),
        (pip_gets, {"PIP_EXTRA_INDEX_URL": "<OLD>", "PIP_INDEX_URL": "<NEW>"}, "2.0"),
    ]:
        configure(user, places, settings)
        assert [installer(user), build_gets(user)] == [version] * 2


def test_a_missing_release_of_a_private_name_is_not_sought_in_public(user, places):
    configure(user, places, {"UV_INDEX": "<OLD>"})
    places["PUBLIC"].requests.clear()
    assert "UV_INDEX_STRATEGY" in user.refusal("echo==7.0")
    assert places["PUBLIC"].requests == []


@pytest.mark.parametrize("marker, version", [("!=", "1.0"), ("==", "2.0")])
def test_a_package_comes_from_the_index_that_it_is_pinned_to(user, places, marker, version):
    text = f"""
        [project]
        name = "app"
        version = "0"
        dependencies = ["tool"]
        [tool.uv]
        index = [{{name = "a", url = "<OLD>", explicit = true}}, {{url = "<NEW>", default = true}}]
        sources.tool = {{index = "a", marker = "os_name {marker} 'nt'"}}
        sources.echo = {{index = "a"}}
    """
    configure(user, places, {"pyproject.toml": text})
    assert [uv_gets(user, "pyproject.toml"), build_gets(user)] == [version] * 2
    assert sdist_is_from(user) == "1.0"


def test_an_index_of_wheels_hides_no_sdist_whose_hash_is_known(user, places):
    """And a pin to the farm's own index hides none at all."""
    places["OLD"].add("built", "1.0")
    sdist = places["NEW"].files["built-1.0.tar.gz"] = make_sdist({"from": "built"})
    text = """
        [tool.uv]
        index = [{name = "a", url = "<OLD>", explicit = true}, {url = "<NEW>", default = true}]
        sources.built = {index = "a"}
    """
    configure(user, places, {"pyproject.toml": text})
    assert "UV_NO_SOURCES" in user.refusal("built==1.0")
    user.write({"r.yaml": f"name: built\nversion: '1.0'\nsource: {{sha256: {sha256(sdist)}}}"})
    assert user.build("r.yaml")["files"] == {"from": "built"}

    configure(user, places, {"pyproject.toml": text.replace('"a"', '"wheelfarm-a"')})
    assert user.build("built==1.0")["files"] == {"from": "built"}


def test_a_worker_without_the_password_takes_no_other_indexs_copy(user, places):
    locked = places["LOCKED"].url.replace("://", "://me:s3cret@")
    links = places["OLD"].url.replace("://", "://me:s3cret@") + "/links?key=s3cret"
    settings = {"PIP_INDEX_URL": "<NEW>", "PIP_EXTRA_INDEX_URL": locked, "PIP_FIND_LINKS": links}
    configure(user, places, settings)
    report = submit(user, user.project(NEEDS_TOOL))
    assert "refused the worker" in report["error"]["cause"] and "s3cret" not in json.dumps(report)
    search = ["grep", "-rlD", "skip", "s3cret", user.farm.home]
    assert subprocess.run(search, capture_output=True).stdout == b""


def test_a_folder_that_the_worker_lacks_is_named(user, places):
    configure(user, places, uv(NEW_DEFAULT, top="find-links = ['gone']"))
    error = submit(user, user.project(NEEDS_TOOL))["error"]
    assert "gone" in error["cause"] and "the worker lacks" in error["hint"]


@pytest.mark.parametrize("name", ["PIP_NO_INDEX", "UV_INDEX_STRATEGY", "UV_PROXY_INDEX"])
def test_a_setting_that_is_not_understood_is_not_skipped(user, places, name):
    configure(user, places, {name: "perhaps"})
    assert re.search(f"perhaps|{name}", user.refusal("echo==1.0"))
