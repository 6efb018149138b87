"""A recipe's extra trees: from git, archives, folders and wheels, and in the user's place."""

import contextlib
import io
import json
import shutil
import socket
import tarfile

import pytest
from echo_project import below, make_sdist, quiet_farm, read_echo, sha256
from package_index import make_wheel

from harness import find, write_files

PATCH = "--- a/deps/a/lib.h\n+++ b/deps/a/lib.h\n@@ -1 +1 @@\n-pinned\n+patched\n"


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


def write_recipe(user, trees, files=None, **keys):
    source = {"sha256": user.publish(files)}
    recipe = {"name": "echo", "version": "1.0", "source": source, "trees": trees} | keys
    user.write({"r.yaml": json.dumps(recipe, default=str)})


def build(user, *args):
    """The files that the backend saw, the trees on record, whether it is "own", and the notes."""
    label = f"t{next(user.farm.serial)}"  # so that each can be published
    args = ["submit", "r.yaml", "--json", "--no-check", "--like", user.farm.like, *args]
    done = user.farm.ctl(*args, "--label", label, cwd=user.folder, env=user.env)
    report = json.loads(done.stdout)
    user.farm.ctl("publish", report["id"], user.folder / label)
    (manifest,) = (user.folder / label).rglob("manifest.json")
    source = json.loads(manifest.read_text())["source"]
    trees = {tree.pop("dest"): tree for tree in source["trees"]}
    notes = [line for line in done.stderr.splitlines() if line.startswith("note: ")]
    files = read_echo(user.folder / report["wheels"][0]["path"])["files"]
    return files, trees, source["own"], notes


def repository(user, name, files, **submodules):
    folder = write_files(user.folder / name, files)
    user.git(folder, "init -q")
    for path, other in submodules.items():
        user.git(folder, f"submodule -q add ../{other} {path}")
    return folder, user.commit(folder)


def move_on(user, folder):
    write_files(folder, {"later.h": "", "include/later.h": ""})
    user.commit(folder)


def test_every_kind_goes_in_before_the_patches_and_is_kept(user):
    repository(user, "inner", {"inner.h": "inner"})
    library, commit = repository(user, "library", {"lib.h": "pinned\n"}, third="inner")
    user.git(library, "tag -am first v1", "branch v2")
    move_on(user, library)
    archive = user.index.files["a.tgz"] = make_sdist({"include/a.h": "a", "docs/a.txt": ""})
    name, wheel = make_wheel("big", "2.0", {"big/x/x.h": "x", "big/y/y.h": "y", "big/z.so": ""})
    user.index.files |= {name.replace("py3", "py2"): b"another", name: wheel}
    user.write({"local/l.h": "l", "fix.patch": PATCH})
    of_wheel = {"wheel": "Big==2.0", "sha256": sha256(wheel)}
    of_url = {"url": f"{user.index.url}/a.tgz", "sha256": sha256(archive), "subdir": "include"}
    trees = {
        "deps/a": {"git": f"file://{library}", "tag": "v1"},
        "deps/a/nested": {"path": "local"},
        "deps/b": of_url,
        "x": of_wheel | {"subdir": "big/x"},
        "y": of_wheel | {"subdir": "big/y"},
    }
    write_recipe(user, trees, {"x/vendored.h": "", "x2/stays.h": ""}, patches=["fix.patch"])
    files, record, _, notes = build(user)
    assert files.pop("deps/a/.gitmodules") and not notes
    assert files == {
        "deps/a/lib.h": "patched\n",
        "deps/a/third/inner.h": "inner",
        "deps/a/nested/l.h": "l",
        "deps/b/a.h": "a",
        "x/x.h": "x",
        "x2/stays.h": "",
        "y/y.h": "y",
    }
    assert record["deps/a"] == {"kind": "git", "tag": "v1", "commit": commit}
    assert record["deps/a/nested"] == {"kind": "folder"}
    assert record["deps/b"] == {"kind": "url"} | of_url
    assert record["x"] == of_wheel | {"kind": "wheel", "wheel": "big==2.0", "subdir": "big/x"}
    assert user.index.requests.count(name) == 1
    assert not find(user.farm.home / "client", "z.so")

    user.git(library, "tag -f v1")
    library.rename(user.folder / "away")
    user.index.requests.clear()
    assert build(user)[1] == record
    assert not user.index.requests
    (user.folder / "away").rename(library)
    assert "deps/a/later.h" in build(user, "--refresh")[0]
    write_recipe(user, {"a": {"git": library, "tag": "v2"}})
    assert "the tree a: cannot get v2 of" in user.refusal("r.yaml")


@pytest.mark.parametrize("host", ["modern", "old", "short id"])
def test_only_the_subdir_of_one_commit_is_fetched(user, host):
    inner, _ = repository(user, "inner", {"deep/inner.h": "inner", "other.h": ""})
    unwanted, _ = repository(user, "unwanted", {"a": ""})
    library, _ = repository(user, "library", {"old.h": ""})
    files = {"include/a.h": "a", "media/film": "large", "top.txt": ""}
    _, commit = repository(user, "library", files, **{"include/sub": "inner", "tests": "unwanted"})
    move_on(user, inner)
    move_on(user, library)
    shutil.rmtree(unwanted)
    if host == "modern":  # it can serve neither the parent nor a file outside the folder
        for name in user.git(library, f"rev-parse {commit}~ {commit}:media/film").split():
            (library / ".git/objects" / name[:2] / name[2:]).unlink()
    if host == "old":  # it serves no commit that no ref names
        user.git(library, "config uploadpack.allowFilter false")
        user.env["GIT_CONFIG_PARAMETERS"] = "'protocol.version=0'"
    pin = {"git": f"file://{library}", "commit": commit[:9] if host == "short id" else commit}
    trees = {"a": pin | {"subdir": "include"}, "b": pin | {"subdir": "include/sub/deep"}}
    write_recipe(user, trees)
    files, record, _, _ = build(user)
    assert sorted(files) == ["a/a.h", "a/sub/deep/inner.h", "a/sub/other.h", "b/inner.h"]
    assert record["a"]["commit"] == commit


@contextlib.contextmanager
def closed_host(kind):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if kind == "silent":
            port.listen()
        yield f"127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize(
    "kind, scheme", [("refusing", "http"), ("refusing", "git"), ("silent", "http")]
)
def test_host_out_of_reach_fails_before_any_download(user, kind, scheme):
    user.env["FARM_GIT_TIMEOUT"] = "1" if kind == "silent" else "600"
    with closed_host(kind) as host:
        login = "me:secret@" if scheme == "http" else ""
        url = f"{scheme}://{login}{host}/library"
        first = {"url": f"{user.index.url}/a.tgz", "sha256": "0" * 64}
        write_recipe(user, {"a": first, "z": {"git": url, "commit": "1" * 40}})
        done = user.farm.ctl("submit", "r.yaml", cwd=user.folder, env=user.env, check=False)
    assert done.returncode == 3 and not user.index.requests
    assert f"the tree z: cannot reach the git host of {scheme}://{host}/library" in done.stderr
    assert "--tree z=PATH" in done.stderr and "secret" not in done.stderr
    assert ("FARM_GIT_TIMEOUT" in done.stderr) == (kind == "silent")


def test_tree_given_on_the_command_line(user):
    name, wheel = make_wheel("big", "2.0", {"big/x/x.h": "pinned"})
    (user.folder / name).write_bytes(wheel)
    user.write({"whole/big/x/x.h": "whole", "whole/other": "", "part é/x.h": "part"})
    with tarfile.open(user.folder / "part.tar.gz", "w:gz") as tar:
        tar.add(user.folder / "part é", "x")
    write_recipe(user, {"d/x": {"wheel": "big==2.0", "sha256": sha256(wheel), "subdir": "big/x"}})
    user.env["HOME"] = str(user.folder)
    for given, text in [
        (f"d/x={name}", "pinned"),
        ("./d/x/=~/whole", "whole"),
        ("d/x=part é", "part"),
        ("d/x=part.tar.gz", "part"),
    ]:
        files, record, own, _ = build(user, "--tree", given)
        assert files == {"d/x/x.h": text}
        assert own == ("wheel" in record["d/x"]) == (text == "pinned")
    assert "big" not in user.index.requests


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["ext/lib"], "--tree takes DEST=PATH"),
        (["ext/lob=."], "its trees are ext/lib"),
        (["ext/lib=.", "./ext/lib/=."], "--tree ext/lib is given twice"),
        (["ext/lib=nowhere"], "there is no folder or archive nowhere"),
    ],
)
def test_bad_tree_on_the_command_line(user, given, expected):
    user.write({"lib/lib.h": ""})
    write_recipe(user, {"ext/lib": {"path": "lib"}})
    assert expected in user.refusal("r.yaml", *(f"--tree={tree}" for tree in given))


def test_source_keeps_its_submodule_and_nothing_else(user):
    library, pinned = repository(user, "library", {"lib.h": "pinned\n"})
    move_on(user, library)
    trees = {dest: {"git": library, "commit": pinned} for dest in ["deps/a", "old", "unborn"]}
    write_recipe(user, trees, patches=["fix.patch"])
    user.write({"fix.patch": PATCH})
    user.project({"old/stale.h": ""}, "fork")
    fork, _ = repository(user, "fork", {}, **{"deps/a": "library", "unborn": "library"})
    user.git(fork, "submodule -q deinit unborn")
    files, record, own, notes = build(user, "--source", "fork")
    assert files.pop(".gitmodules") and not own
    assert files == below(
        "deps/a", {"lib.h": "patched\n", "later.h": "", "include/later.h": ""}
    ) | {
        "old/lib.h": "pinned\n",
        "unborn/lib.h": "pinned\n",
    }
    assert record["deps/a"] == {"kind": "checkout", "commit": user.git(library, "rev-parse HEAD")}
    assert len(notes) == 2 and "your checkout at deps/a" in notes[0] and "--tree old=" in notes[1]


def test_subdir_of_an_archive_may_link_outside_it(user):
    user.write({"top/first": "shared"})
    (user.folder / "top/include").mkdir()
    (user.folder / "top/include/a.h").hardlink_to(user.folder / "top/first")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        tar.add(user.folder / "top", "top")
        assert tar.getmember("top/include/a.h").islnk()
    (user.folder / "a.tar").write_bytes(buffer.getvalue())
    write_recipe(user, {"a": {"path": "a.tar", "subdir": "include"}})
    assert build(user)[0] == {"a/a.h": "shared"}


def test_wheel_on_an_index_without_hashes(user):
    name, wheel = make_wheel("big", "2.0", {"big/x.h": str(user.folder)})
    user.index.files |= {name.replace("py3", "py2"): b"another", name: wheel}
    user.index.gives_hashes = False
    write_recipe(user, {"a": {"wheel": "big==2.0", "sha256": sha256(wheel), "subdir": "big"}})
    assert build(user)[0] == {"a/x.h": str(user.folder)}


def test_tree_that_cannot_be_had(user):
    library, commit = repository(user, "library", {"lib.h": ""})
    name, wheel = make_wheel("big", "2.0", {"big/x.h": ""})
    user.index.files[name] = wheel
    of_wheel = {"wheel": "big==2.0", "sha256": sha256(wheel)}
    for dest, tree, expected in [
        ("a", {"git": library, "commit": "1" * 40}, "no such commit"),
        ("a", {"git": library, "commit": commit, "subdir": "gone"}, "no folder gone"),
        ("a", of_wheel | {"subdir": "big/x.h"}, "no folder big/x.h"),
        ("a", of_wheel | {"sha256": "0" * 64}, "only others are listed"),
        ("a", of_wheel | {"wheel": "big==3", "sha256": "0" * 64}, "none is listed"),
        ("a", {"url": f"{user.index.url}/{name}", "sha256": "0" * 64}, "expected sha256"),
        ("a", {"path": "library", "subdir": "gone"}, "no folder gone"),
        ("backend.py/a", {"path": "library"}, "backend.py is a file, not a folder"),
    ]:
        write_recipe(user, {dest: tree})
        said = user.refusal("r.yaml")
        assert f"the tree {dest}: " in said and expected in said
    write_recipe(user, {"a": {"git": library, "tag": "gone"}})
    assert "--tree a=PATH" in user.refusal("r.yaml")
