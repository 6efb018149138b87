"""Placeholders, profiles, several wheels, and the folders that hold recipes."""

import json
import re
from pathlib import Path

import pytest
from echo_project import PROJECT, User, below, quiet_farm, read_echo
from package_index import PackageIndex

from harness import ROOT

LOCAL = "source: {path: project}\n"


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    yield from quiet_farm(tmp_path_factory.mktemp("farm"))


@pytest.fixture
def user(farm, tmp_path):
    with PackageIndex() as index:
        user = User(farm, index, tmp_path)
        user.env["XDG_CONFIG_HOME"] = tmp_path / "config"
        yield user


def ctl(user, *args, check=True):
    return user.farm.ctl(*args, cwd=user.folder, env=user.env, check=check)


def submit(user, *args):
    """The report, and what was said."""
    flags = "--json", "--no-check", "--like", user.farm.like, "--out", user.folder / "dist"
    done = ctl(user, "submit", *args, *flags)
    return json.loads(done.stdout), done.stderr


def listed(user):
    return {r["name"]: r for r in json.loads(ctl(user, "recipes", "--json").stdout)["recipes"]}


PLACEHOLDERS = """
env:
  TOP: ${source}/a.txt
  PLAIN: $${source} $ORIGIN $$
  ARCHS: ${arch sm_80,sm_90a}
settings:
  top: ${source}
  archs: ${arch cmake}
"""


@pytest.mark.parametrize("sandbox", [[], ["--sandbox", "none"]], ids=["bwrap", "none"])
def test_placeholders_are_filled(user, sandbox):
    user.project({"ask.sh": 'cat "$TOP"'}, name="project/py")
    user.write({"project/a.txt": "found", "r.yaml": LOCAL + "subdir: py" + PLACEHOLDERS})
    if sandbox:
        user.farm.stop()
    report, _ = submit(user, "r.yaml", "--arch", "9.0a 8.6", *sandbox)
    if sandbox:
        user.farm.stop()
    echo = read_echo(report["wheels"][0]["path"])
    assert echo["answer"] == "found" and echo["cwd"].startswith("/wf/") != bool(sandbox)
    assert echo["env"]["PLAIN"] == "${source} $ORIGIN $$"
    assert echo["env"]["ARCHS"] == "sm_86,sm_90a"
    assert echo["settings"] == {"top": str(Path(echo["cwd"]).parent), "archs": "86-real;90a-real"}


PROFILES = """
status: never built
patches: [a.patch]
trees:
  .deps/a: {git: "http://127.0.0.1:1/a.git", commit: abcdef1}
modules: [echo._C]
env: {KEPT: 1, CHANGED: 1, GONE: 1}
profiles:
  wide:
    env: {MORE: 1}
  Core_Only:
    description: no externals
    status: built
    omits: [flash attention, Rust]
    trees: {}
    patches: []
    modules:
    env: {CHANGED: 2, GONE: null, NEW: "${arch 80;90}"}
"""


@pytest.fixture
def profiles(user):
    user.project({"a.txt": "one\n"})
    patch = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+two\n"
    user.write({"recipes/mine/recipe.yaml": "source: {path: ../../project}" + PROFILES})
    user.write({"recipes/mine/a.patch": patch})


@pytest.mark.usefixtures("profiles")
def test_wheel_with_parts_left_out_says_so(user):
    report, said = submit(user, "mine", "--profile", "core-only", "--label", "fork")
    (wheel,) = report["wheels"]
    assert wheel["name"] == "echo-1.0+core.only.fork-py3-none-any.whl"
    assert wheel["audit"]["omits"] == ["flash attention", "Rust"]
    assert "left out  flash attention, Rust" in said and "(mine+Core_Only)" in said
    echo = read_echo(wheel["path"])
    assert echo["files"] == {"a.txt": "one\n"}
    seen = [echo["env"].get(name) for name in ("KEPT", "CHANGED", "GONE", "NEW", "MORE")]
    assert seen == ["1", "2", None, "80;90", None]

    report, said = submit(user, "mine", "--profile", "core-only", "--label", "fork")
    assert report["cached"] and "left out  flash attention, Rust" in said
    ctl(user, "publish", report["id"], "site")
    (manifest,) = (json.loads(p.read_text()) for p in (user.folder / "site").rglob("manifest.json"))
    assert manifest["settings"]["profile"] == "Core_Only"
    assert manifest["settings"]["omits"] == ["flash attention", "Rust"]


@pytest.mark.usefixtures("profiles")
def test_unreachable_git_host_points_to_a_profile_without_git(user):
    done = ctl(user, "submit", "mine", check=False)
    assert done.returncode != 0 and "`--profile Core_Only` needs no git host" in done.stderr


@pytest.mark.usefixtures("profiles")
@pytest.mark.parametrize(
    "args, expected",
    [
        (["--profile", "core"], "did you mean Core_Only? Its profiles are: wide, Core_Only"),
        (["--profile", "zzz"], "its profiles are: wide, Core_Only"),
        (["--wheel", "a"], "it names no wheels"),
        (["--profile", "core-only", "--arch", "9.0a"], "no word for the a and f targets"),
        (["--profile", "core-only", "--arch", "9.0+PTX"], "no word for PTX"),
    ],
)
def test_bad_choice_of_profile(user, args, expected):
    assert expected in user.refusal("mine", *args)


@pytest.mark.usefixtures("profiles")
def test_profiles_are_listed_with_their_own_status(user):
    mine = listed(user)["mine"]
    states = [(p["name"], p["status"], p["omits"]) for p in [mine, *mine["profiles"]]]
    assert states == [
        ("mine", "never built", []),
        ("wide", None, []),
        ("Core_Only", "built", ["flash attention", "Rust"]),
    ]
    assert re.search(r"\n  --profile Core_Only +built +no externals\n", ctl(user, "recipes").stdout)


WHEELS = """
env: {BOTH: 1}
status: never built
wheels:
  first:
    supports: [8.0, 9.0, 12.0]
    arch: 9.0
    status: built
  second:
    subdir: second
    supports: 10.0 12.0
    env: {OWN: 1}
    trees:
      second/extra: {path: extra}
profiles:
  other: {env: {BOTH: 2}}
"""


@pytest.fixture
def wheels(user):
    second = {name: text.replace("echo-1.0", "second-1.0") for name, text in PROJECT.items()}
    second["backend.py"] = second["backend.py"].replace("Name: echo", "Name: second")
    user.project(below("second", second))
    user.write({"recipes/two/recipe.yaml": "source: {path: ../../project}" + WHEELS})
    user.write({"recipes/two/extra/x.txt": "x"})


def built(report):
    """The architectures that each wheel's backend was given."""
    echoes = {w["name"].split("-")[0]: read_echo(w["path"]) for w in report["wheels"]}
    return {name: echo["env"]["TORCH_CUDA_ARCH_LIST"] for name, echo in echoes.items()}


@pytest.mark.usefixtures("wheels")
def test_each_wheel_takes_the_architectures_that_it_supports(user):
    report, said = submit(user, "two", "--arch", "9.0;10.0;12.0")
    assert built(report) == {"echo": "9.0;12.0", "second": "10.0;12.0"}
    assert [build["asked"]["wheel"] for build in report["builds"]] == ["first", "second"]
    first, second = (read_echo(wheel["path"]) for wheel in report["wheels"])
    assert (first["env"]["BOTH"], second["env"]["BOTH"], second["env"]["OWN"]) == ("1", "1", "1")
    assert "OWN" not in first["env"] and "second/extra/x.txt" not in first["files"]
    assert second["files"] == {"extra/x.txt": "x"}
    assert "two:first is built for 9.0;12.0" in said

    report, _ = submit(user, "two", "--wheel", "Second")
    assert built(report) == {"second": "10.0;12.0"}
    report, said = submit(user, "two", "--arch", "9.0")
    assert built(report) == {"echo": "9.0"}
    assert "two:second is not built: it supports only 10.0;12.0" in said


@pytest.mark.usefixtures("wheels")
@pytest.mark.parametrize(
    "args, expected",
    [
        (["--wheel", "secnd"], "did you mean second?"),
        (["--wheel", ","], "its wheels are: first, second"),
        (["--wheel", "first,First"], "names first twice"),
        (["--arch", "7.5;9.0"], "two:first supports 8.0;9.0;12.0, and two:second supports"),
        (["--arch", "8.6"], "ask for 8.0, whose code runs on those GPUs too"),
        (["--arch", "9.0", "--wheel", "first,second"], "two:second cannot be built for 9.0"),
    ],
)
def test_bad_choice_of_wheel(user, args, expected):
    assert expected in user.refusal("two", *args)


@pytest.mark.usefixtures("wheels")
def test_status_of_a_wheel_holds_only_for_its_profile(user):
    two = listed(user)["two"]
    assert [wheel["status"] for wheel in two["wheels"]] == ["built", "never built"]
    assert [wheel["status"] for wheel in two["profiles"][0]["wheels"]] == [None, None]


def which_recipe(user, what):
    """Each of these recipes has a source that is missing, and named after the recipe."""
    found = re.search(r"there is no folder or archive /gone/(\S+)", user.refusal(what))
    return found and found[1]


def test_a_package_that_chooses_its_own_targets_gets_plain_numbers(user):
    user.write(below("plain/project", PROJECT) | {"plain/recipe.yaml": LOCAL + "plain_arch: true"})
    report, said = submit(user, "./plain", "--arch", "9.0a;9.0;12.1+PTX")
    assert report["environment"]["arch"] == ["9.0", "12.1"]
    assert "is built for 9.0;12.1: it chooses" in said
    assert "it chooses" not in submit(user, "./plain", "--arch", "9.0")[1]


def test_programs_are_looked_for_before_the_backend_runs(user):
    user.write(below("needy/project", PROJECT) | {"needy/recipe.yaml": LOCAL + "programs: sh"})
    assert submit(user, "./needy")[0]["state"] == "succeeded"
    user.write({"needy/recipe.yaml": LOCAL + "programs: [sh, no-such]\nenv: {OTHER: 1}"})
    done = ctl(user, "submit", "./needy", "--like", user.farm.like, check=False)
    assert done.returncode == 2 and "needs no-such, which the worker lacks" in done.stderr
    user.write({"needy/recipe.yaml": LOCAL + "programs: perl protoc"})
    assert "is not the name of one program" in user.refusal("./needy")


def test_a_folder_that_a_recipes_name_hides_is_pointed_out(user):
    recipe = {"mine-1.0/recipe.yaml": "source: {path: /gone}"}
    user.write(recipe | below("config/wheelfarm/recipes", recipe))
    assert "write ./mine-1.0 for the folder" in ctl(user, "submit", "mine-1.0", check=False).stderr
    assert "write ./" not in ctl(user, "submit", "./mine-1.0", check=False).stderr


def test_own_recipes_are_found(user):
    places = {
        "own": "own/Flash_Mine-2.9.0/recipe.yml",
        "hidden": "config/wheelfarm/recipes/flash-mine-2.9.0/recipe.yaml",
        "config": "config/wheelfarm/recipes/flash-mine-2.10.0.post1/recipe.yaml",
        "nearby": "recipes/flash-mine-3.0/recipe.yaml",
        "shadow": "recipes/sageattention-1.0.3/recipe.yaml",
    }
    user.write({path: f"source: {{path: /gone/{name}}}" for name, path in places.items()})
    user.env["FARM_RECIPES"] = user.folder / "own"
    assert which_recipe(user, "flash.mine==2.9") == "own"
    assert which_recipe(user, "FLASH_MINE-2.9.0") == "own"
    assert which_recipe(user, "Flash_Mine") == "config"
    assert which_recipe(user, "flash-mine-3.0") == "nearby"
    assert which_recipe(user, "flash-mine==3.0") is None
    assert listed(user)["sageattention-1.0.3"]["status"] == "built"
    user.env["FARM_RECIPES"] = user.folder / "own/Flash_Mine-2.9.0"
    assert "one recipe's folder, not the folder above it" in user.refusal("zzz")


def test_docs_say_what_was_done_with_each_recipe(user):
    def rows(words, entry):
        yield words, entry["status"]
        for kind in "wheel", "profile":
            for inner in entry.get(kind + "s", []):
                yield from rows(f"{words} --{kind} {inner['name']}", inner)

    shipped = dict(row for name, entry in listed(user).items() for row in rows(name, entry))
    section = (ROOT / "docs/recipes.md").read_text().split("## Shipped recipes")[1].split("\n#")[0]
    assert dict(re.findall(r"^\| `(.+?)` \| (.+?) \|", section, re.M)) == shipped
