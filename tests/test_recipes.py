"""Recipes, patches, the matrix and index settings, through the real farmctl."""

import contextlib
import json
import shutil
import subprocess
import sys

import pytest
from echo_project import PROJECT, UV, below, quiet_farm, read_echo
from package_index import PackageIndex

from harness import ROOT

needs_uv = pytest.mark.skipif(not UV, reason="uv is not installed")
LOCAL = "source: {path: project}\n"
LINES = "one\n\ntwo\nthree\n"
PATCH = "--- a/a.txt\n+++ b/a.txt\n@@ -1,4 +1,4 @@\n one\n \n-two\n+2\n three\n"
PATCHED = "one\n\n2\nthree\n"


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


def test_shipped_recipes_are_listed(farm):
    listed = json.loads(farm.ctl("recipes", "--json").stdout)["recipes"]
    assert [r["name"] for r in listed] == sorted(p.name for p in (ROOT / "recipes").iterdir())
    assert all(recipe["summary"] for recipe in listed)


def test_every_key_reaches_the_backend(user):
    sha256 = user.publish(below("py", PROJECT | {"a.txt": LINES}))
    recipe = f"""
        name: Echo
        version: 1.0
        source:
          sha256: {sha256.upper()}
        subdir: ./py/
        patches: [fix.patch]
        arch: [9.0, sm_80]
        env: {{FORCE: TRUE, N: 010, TEXT: "a 'b' $HOME; é", EMPTY: ""}}
        settings: {{cmake.define.X: 1.10}}
    """
    patch = PATCH.replace("/a.txt", "/py/a.txt")
    user.write(below("mine/echo-1.0", {"recipe.yaml": recipe, "fix.patch": patch}))
    user.env["FARM_RECIPES"] = user.folder / "mine"
    for what in "echo-1.0", "ECHO == 1.0.0", "mine/echo-1.0", "mine/echo-1.0/recipe.yaml":
        echo = user.build(what)
        assert echo["cwd"] == "/wf/src/py"
        assert echo["files"] == {"a.txt": PATCHED}
        assert echo["settings"] == {"cmake.define.X": "1.10"}
        wanted = {"FORCE": "TRUE", "N": "010", "TEXT": "a 'b' $HOME; é", "EMPTY": ""}
        assert wanted.items() <= echo["env"].items()
        assert echo["env"]["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0"
    assert user.index.requests == ["echo", "echo-1.0.tar.gz"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_recipe_saved_on_windows(user, encoding):
    user.project()
    text = "source:  \r\n  path: project \r\nenv:\r\n  WHO: café\t\r\n"
    (user.folder / "r.yaml").write_bytes(text.encode(encoding))
    assert user.build("r.yaml")["env"]["WHO"] == "café"


BAD_RECIPES = [
    (LOCAL + "patchs: []", "r.yaml:2: unknown key 'patchs'", "did you mean 'patches'?"),
    (LOCAL + "sha256: abc", "r.yaml:2: unknown key", "under `source`"),
    (LOCAL + "env: [A=1]", "r.yaml:2: env must be a mapping", "not a list"),
    (LOCAL + "env: {A: [1]}", "A must be text", "not a list"),
    (LOCAL + "env: {A B: 1}", "'A B'", "not a variable's name"),
    (LOCAL + "env: {TORCH_CUDA_ARCH_LIST: 8.0}", "r.yaml:2", "`arch`"),
    (LOCAL + "python: {a: b}", "python must be text or a list", "not a mapping"),
    (LOCAL + "python: 311", "'311' is not a Python version", "3.11"),
    (LOCAL + "arch: Hopper", "r.yaml:2", "'Hopper' is not a GPU architecture"),
    (LOCAL + "requires: [-e .]", "r.yaml:2", "not a requirement"),
    (LOCAL + "subdir: ../up", "r.yaml:2", "not within the source"),
    (LOCAL + "subdir: nowhere", "no pyproject.toml or setup.py", "nowhere"),
    (LOCAL + "patches: [gone.patch]", "no patch file", "gone.patch"),
    (LOCAL + LOCAL, "r.yaml:2", "given twice"),
    (LOCAL + "---\n" + LOCAL, "r.yaml:3", "second YAML document"),
    ("source:\n\tpath: project", "r.yaml:2", "not tabs"),
    ("source:\n\xa0\xa0path: project", "not indented with spaces", "no-break spaces"),
    ("name:\xa0echo\n" + LOCAL, "not valid YAML", "U+00A0"),
    ("```yaml\n" + LOCAL + "```\n", "not valid YAML", "Markdown code block"),
    ("source: {url: 'file:///a.tgz'}", "r.yaml", "needs the archive's sha256"),
    ("source: {git: /a, commit: main}", "commit's id", "can move"),
    ("source: {path: project, git: /a, commit: abcdef1}", "r.yaml", "only one of"),
    ("source: {sha256: " + "a" * 64 + "}", "r.yaml", "needs name and version"),
    ("name: echo", "r.yaml", "needs a source"),
    ("# nothing\n", "r.yaml", "empty"),
    ("env: " + "[" * 100_000, "r.yaml:1", "limit of 16"),
    ("a: &a [x]\nb: [" + "*a," * 101 + "]", "r.yaml:2", "limit of 100 aliases"),
    ("#" * 300_000, "r.yaml", "limit of 262144 bytes"),
]


@pytest.mark.parametrize("text, first, second", BAD_RECIPES, ids=[c[2] for c in BAD_RECIPES])
def test_bad_recipe(user, text, first, second):
    user.project()
    user.write({"r.yaml": text})
    said = user.refusal("r.yaml")
    assert first in said and second in said


@pytest.mark.parametrize(
    "args, expected",
    [
        (["torch-scater"], "did you mean torch-scatter-2.1.2?"),
        (["zzz"], "`farmctl recipes` lists"),
        (["echo==1.*"], "not one package at one version"),
        (["project", "--source", "gone"], "there is no folder or archive gone"),
        (["project", "--arch", "8"], "--arch: '8' is not a GPU architecture"),
        (["project", "--python", "3"], "--python: '3' is not a Python version"),
        (["project", "--platform", "vax"], "'vax' is not a CPU type"),
        (["project", "--profile", "fast"], "no profile 'fast'"),
        (["project", "--label", "a b"], "cannot be part of a version"),
        (["project", "--like", "gone/python"], "no interpreter"),
        (["project", "--like", sys.executable, "--torch", "2.11.0"], "cannot be combined"),
    ],
)
def test_bad_command_line(user, args, expected):
    user.project()
    assert expected in user.refusal(*args)


def test_arch_spellings_are_one_build(user):
    user.project()
    assert user.build("project")["env"]["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0+PTX"
    echo = user.build("project", "--arch", "12.0+PTX;8.0;9.0a")
    assert echo["env"]["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0a;12.0+PTX"
    again = ["--arch", "sm_80, sm_90a 120+ptx 8.0", "--like", user.farm.like]
    assert user.submit("project", *again)["cached"]


@needs_uv
def test_requirements_and_matrix(user):
    user.project()
    for name, version in ("ninja", "1.0"), ("tool", "1.0"), ("tool", "2.0"):
        user.index.add(name, version)
    for version in "2.1.0", "2.10.0", "2.11.0":
        user.index.add_torch(version)
    user.write({"r.yaml": LOCAL + "requires: [tool<2]\ntorch: [2.10, 2.11.0]\n"})
    builds = user.submit("r.yaml")["wheels"]
    packages = [read_echo(wheel["path"])["packages"] for wheel in builds]
    assert [(p["torch"], p["tool"]) for p in packages] == [("2.10.0", "1.0"), ("2.11.0", "1.0")]
    (wheel,) = user.submit("r.yaml", "--torch", "2.1.0")["wheels"]
    assert read_echo(wheel["path"])["packages"]["torch"] == "2.1.0"


@needs_uv
def test_python_3_10_is_not_3_1(user):
    user.project()
    user.write({"r.yaml": LOCAL + "python: 3.10"})
    report = user.farm.submit("r.yaml", cwd=user.folder, env=user.env, check=False)
    if report["wheels"]:
        assert read_echo(report["wheels"][0]["path"])["python"] == "3.10"
    else:
        assert report["error"]["message"].startswith("Python 3.10 is not installed")


def test_matrix_limit(user):
    user.project()
    axis = ",".join(f"3.{minor}" for minor in range(7))
    said = user.refusal("project", "--python", axis, "--torch", axis, "--cuda", axis)
    assert "343 builds; the limit is 256" in said


def with_patches(user, *patches, lines=LINES):
    names = [f"{number}.patch" for number in range(len(patches))]
    for name, patch in zip(names, patches, strict=True):
        (user.folder / name).write_bytes(patch.encode())
    user.write({"r.yaml": f"{LOCAL}patches: {names}"})
    return user.project({"a.txt": lines})


@pytest.mark.parametrize(
    "patch",
    [
        "Why it is needed.\n\n" + PATCH,
        "\ufeff" + PATCH,
        PATCH.replace("\n", "\r\n"),
        PATCH.rstrip("\n"),
        PATCH.replace("\n \n", "\n\n"),
    ],
    ids=["preface", "bom", "crlf", "no last newline", "trimmed"],
)
def test_patch_as_editors_save_it(user, patch):
    project = with_patches(user, patch)
    assert user.build("r.yaml")["files"] == {"a.txt": PATCHED}
    assert (project / "a.txt").read_text() == LINES


def test_patch_adds_renames_and_removes(user):
    other = user.project({"a.txt": PATCHED, "old.txt": "x\n"}, name="other")
    user.commit(other)
    (other / "new.sh").write_text("echo\n")
    (other / "new.sh").chmod(0o755)
    user.git(other, "rm -q old.txt", "mv a.txt b.txt", "add .")
    project = with_patches(user, PATCH, user.git(other, "diff --cached") + "\n")
    (project / "old.txt").write_text("x\n")
    echo = user.build("r.yaml")
    assert echo["files"] == {"b.txt": PATCHED, "new.sh": "echo\n"}
    assert echo["programs"] == ["new.sh"]


@pytest.mark.parametrize(
    "patch, lines, expected",
    [
        (PATCH, "one\n\nTWO\nthree\n", "a.txt:1"),
        (PATCH, PATCHED, "a.txt:1"),
        (PATCH, LINES.replace("\n", "\r\n"), "only in white space or line ends"),
        (PATCH.replace("\n", " \n"), LINES, "spaces were added"),
        (PATCH.replace("a.txt", "b.txt"), LINES, "b.txt: No such file"),
        (PATCH.replace("a.txt", "../a.txt"), LINES, "not within the source"),
        ("just words\n", LINES, "No valid patches"),
    ],
)
def test_patch_that_does_not_apply(user, patch, lines, expected):
    with_patches(user, patch, lines=lines)
    said = user.refusal("r.yaml")
    assert "0.patch does not apply" in said and expected in said


@pytest.mark.parametrize("lines", [LINES, PATCHED], ids=["plain", "patched already"])
def test_source_option_keeps_the_recipe_and_needs_no_index(user, lines):
    recipe = f"name: echo\nversion: 1.0\nsource: {{sha256: {'a' * 64}}}\npatches: [a.patch]\n"
    user.write({"r.yaml": recipe + "env: {KEPT: yes}", "a.patch": PATCH})
    project = user.project({"a.txt": lines})
    archive = shutil.make_archive(user.folder / "mine", "zip", user.folder, "project")
    for source in project, archive:
        echo = user.build("r.yaml", "--source", source)
        assert (echo["files"], echo["env"]["KEPT"]) == ({"a.txt": PATCHED}, "yes")
    assert user.index.requests == []


@contextlib.contextmanager
def with_settings(user, files, env):
    """URL is the user's index, and EMPTY one that has nothing. https ends at the user's index."""
    user.env = {"HOME": user.folder, "https_proxy": user.index.url, "no_proxy": ""}
    if "pip" in str([*files, *env]).lower():
        user.env["UV_NO_CONFIG"] = "1"
    with PackageIndex() as empty:

        def fill(text):
            return text.replace("URL", user.index.url).replace("EMPTY", empty.url)

        user.write({name: fill(text) for name, text in files.items()})
        user.env |= {name: fill(text) for name, text in env.items()}
        yield


SETTINGS = [
    ({}, {"PIP_INDEX_URL": "URL/"}),
    ({}, {"PIP_INDEX_URL": "EMPTY", "UV_INDEX_URL": "URL"}),
    ({}, {"UV_DEFAULT_INDEX": "EMPTY", "UV_INDEX": "mine=URL"}),
    ({".config/pip/pip.conf": "\ufeff[global]\r\n# mine\r\nindex_url: URL \r\n"}, {}),
    ({".pip/pip.conf": "[global]\nindex-url=EMPTY\nextra-index-url=\n EMPTY\n# b\n\tURL"}, {}),
    ({".pip/pip.conf": "[global]\nindex-url = EMPTY\n"}, {"PIP_INDEX_URL": "URL"}),
    ({".config/uv/uv.toml": "\ufeff[[index]]\r\nurl = 'URL'\r\ndefault = true\r\n"}, {}),
    ({"uv.toml": "pip.index-url = 'URL'", ".config/uv/uv.toml": "index-url = 'EMPTY'"}, {}),
    ({"pyproject.toml": "[[tool.uv.index]]\nurl = 'URL'\ndefault = true"}, {}),
    ({"pyproject.toml": "[broken", ".config/uv/uv.toml": "index-url = 'URL'"}, {}),
]


@pytest.mark.parametrize("files, env", SETTINGS)
def test_index_is_the_users(user, files, env):
    user.publish({"a.txt": "mine"})
    with with_settings(user, files, env):
        assert user.build("echo==1.0")["files"] == {"a.txt": "mine"}


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("uv.toml", "\nindex-url = 'URL", "bad TOML at line 2"),
        ("uv.toml", "[index]\nurl = 'URL'", "must be lists"),
        ("uv.toml", "index-url = URL", "bad TOML at line 1"),
        ("uv.toml", "[[index]]\nname = 'a'", "an index has no URL"),
        ("pyproject.toml", "[tool.uv]\nindex-url = 'URL", "bad TOML at line 2"),
        (".pip/pip.conf", "index-url = URL", "such as [global]"),
        (".pip/pip.conf", "[global]\nindex-url URL", "is not `key = value`"),
        (".pip/pip.conf", "[\0g\0", "not UTF-8"),
    ],
)
def test_bad_index_settings_are_not_skipped(user, name, text, expected):
    with with_settings(user, {name: text}, {}):
        said = user.refusal("echo==1.0")
    assert name in said and expected in said


@pytest.fixture
def new_farm(tmp_path_factory):
    """Its worker will start with the settings of the first submit."""
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


@needs_uv
def test_password_is_used_and_never_shown_or_kept(user, new_farm):
    user.farm = new_farm
    user.publish({"pyproject.toml": PROJECT["pyproject.toml"].replace("[]", '["tool"]')})
    user.index.add("tool", "1.0")
    user.index.login = "me:s3cret"
    user.env["UV_DEFAULT_INDEX"] = user.index.url.replace("://", "://me:wr0ng@")
    said = user.refusal("echo==1.0")
    assert "status 401" in said and "wr0ng" not in said

    user.env["UV_DEFAULT_INDEX"] = user.index.url.replace("://", "://me:s3cret@")
    echo = read_echo(user.submit("echo==1.0")["wheels"][0]["path"])
    assert echo["packages"] == {"tool": "1.0"} and "s3cret" not in json.dumps(echo)
    user.write({"r.yaml": LOCAL + "requires: [missing]"})
    user.project()
    report = new_farm.submit("r.yaml", cwd=user.folder, env=user.env, check=False)
    assert "missing" in report["error"]["cause"] and "s3cret" not in json.dumps(report)
    search = ["grep", "-rlD", "skip", "s3cret", new_farm.home]
    assert subprocess.run(search, capture_output=True).stdout == b""
