"""Two different sources never share a version, and equal ones always do."""

import re
import shutil
import socket
import threading

import pytest
from echo_project import User, below, quiet_farm
from package_index import PackageIndex
from shims import HANG_FOR_A_NAME, HUNG_HOST, NOTE_CONNECTIONS, preloading

from harness import slow

PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n"
EXTRA = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-two\n+three\n"
FILES = {"a.txt": "one\n", "PKG-INFO": "Name: echo\n"}
HASHED = re.compile(r"1\.0\+src[0-9a-f]{8}")


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


@pytest.fixture
def user(farm, tmp_path):
    """Has a catalog with the recipe echo-1.0, which patches an sdist of the index."""
    with PackageIndex() as index:
        user = User(farm, index, tmp_path)
        user.pin = f"name: echo\nversion: 1.0\nsource: {{sha256: {user.publish(FILES)}}}\n"
        recipe = {"recipe.yaml": user.pin + "patches: [fix.patch]", "fix.patch": PATCH}
        user.write(below("catalog/echo-1.0", recipe))
        user.env["FARM_RECIPES"] = tmp_path / "catalog"
        yield user


def wheel_of(user, *args):
    [wheel] = user.submit(*args, "--like", user.farm.like)["wheels"]
    return wheel


def version_of(user, *args):
    return wheel_of(user, *args)["name"].split("-")[1]


def unpacked(user):
    archive = user.folder / "echo.tar.gz"
    archive.write_bytes(user.index.files["echo-1.0.tar.gz"])
    shutil.unpack_archive(archive, user.folder / "unpacked")
    return archive, user.folder / "unpacked/echo-1.0"


def test_a_recipes_own_source_has_no_hash_however_it_is_given(user):
    archive, folder = unpacked(user)
    assert version_of(user, "echo-1.0", "--source", archive) == "1.0"
    assert user.index.requests == []
    assert version_of(user, "echo-1.0", "--source", folder) == "1.0"
    (folder / "a.txt").write_text("two\n")  # patched already
    user.commit(folder)
    assert version_of(user, "echo-1.0", "--source", folder) == "1.0"
    assert version_of(user, "echo-1.0") == "1.0"
    assert (
        version_of(user, shutil.copytree(user.folder / "catalog/echo-1.0", folder / "r")) == "1.0"
    )


def test_a_fork_has_a_hash_of_its_files_or_its_label(user):
    _, fork = unpacked(user)
    (fork / "new.txt").write_text("a")
    first = wheel_of(user, "echo-1.0", "--source", fork)
    assert HASHED.fullmatch(first["name"].split("-")[1])
    copy = shutil.copytree(fork, user.folder / "far/away")
    assert wheel_of(user, "echo-1.0", "--source", copy)["sha256"] == first["sha256"]

    (fork / "new.txt").write_text("b")
    assert wheel_of(user, "echo-1.0", "--source", fork)["name"] != first["name"]
    assert version_of(user, "echo-1.0", "--source", fork, "--label", "mine") == "1.0+mine"


def test_other_patches_than_the_catalogs_give_a_hash(user):
    more = {"more.yaml": user.pin + "patches: [a.patch, b.patch]", "none.yaml": user.pin}
    user.write(more | {"b.patch": EXTRA})
    (user.folder / "a.patch").symlink_to("catalog/echo-1.0/fix.patch")
    versions = {version_of(user, name) for name in more}
    assert len(versions) == 2
    assert all(map(HASHED.fullmatch, versions))

    del user.env["FARM_RECIPES"]  # now the name and version stand for the plain sdist
    assert version_of(user, "none.yaml") == "1.0"
    assert version_of(user, "more.yaml") in versions


def test_a_bare_repository_has_a_hash_and_a_plain_project_none(user):
    project = user.project()
    user.commit(project)
    assert version_of(user, project) == "1.0"
    assert HASHED.fullmatch(version_of(user, f"git+file://{project}"))


def test_a_source_that_cannot_be_compared_has_a_hash(user):
    _, folder = unpacked(user)
    files, user.index.files = user.index.files, {}
    assert HASHED.fullmatch(version_of(user, "echo-1.0", "--source", folder))

    command = ["submit", "echo-1.0", "--source", folder, "--like", user.farm.like]
    for user.index.files, noted in ({}, True), (files, False):
        said = user.farm.ctl(*command, cwd=user.folder, env=user.env).stderr
        assert ("note: this source counts as modified" in said) == noted


@slow
def test_a_name_server_that_hangs_does_not_hold_up_a_comparison(user):
    _, folder = unpacked(user)
    user.env |= preloading(user.farm, user.folder, HANG_FOR_A_NAME)
    user.env["UV_DEFAULT_INDEX"] = f"http://{HUNG_HOST}/"
    assert HASHED.fullmatch(version_of(user, "echo-1.0", "--source", folder))


@slow
def test_a_comparison_gives_up_on_a_silent_index(user):
    _, folder = unpacked(user)
    ended, answer = threading.Event(), user.index.finish_request
    user.index.finish_request = lambda *request: ended.wait(60) or answer(*request)
    version = version_of(user, "echo-1.0", "--source", folder)
    ended.set()
    assert HASHED.fullmatch(version)


def test_an_index_out_of_reach_is_tried_once_for_a_comparison_and_more_for_a_source(user):
    _, folder = unpacked(user)
    user.env |= preloading(user.farm, user.folder, NOTE_CONNECTIONS)

    def connections(*args):
        done = user.farm.ctl("submit", "echo-1.0", *args, cwd=user.folder, env=env, check=False)
        return done.returncode == 0, done.stderr.count("connecting\n")

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = user.env | {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{closed.getsockname()[1]}/simple"}
        assert connections("--source", folder, "--like", user.farm.like) == (True, 1)
        assert connections() == (False, 3)
