"""farmctl publish: to a folder, to a real S3 server, and to a stand-in for Hugging Face."""

import contextlib
import http.client
import json
import os
import shlex
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import seaweed
from hub import TOKEN, Hub, serving
from ready_project import failure, finish, read_until
from releases import PATCH, Installers, build, folder, get, publish, recipe, sha256
from shims import HANG_FOR_A_NAME, HUNG_HOST, preloading

from harness import TIMEOUT, write_files

MORE = """
patches: [fix.patch]
env:
  FAST: "yes"
  SOME_TOKEN: hunter2
  MIRROR: https://me:hunter2@mirror.example/x
  SIGNED: https://a.example/x?sig=hunter2#part https://b.example/?t=hunter2
  APIKEY: hunter2
  GITHUB_PAT: hunter2
  PATCHED: -DHUB=hf_hunter2hunter2hunter2
  PATHS: hf_models
"""


def variables(farm, **ours):
    """None of the machine's own credentials, and an endpoint on loopback whatever the target."""
    nowhere = f"http://127.0.0.1:{seaweed.free_ports(1)[0]}"
    env = {name: None for name in farm.env if name.startswith(("AWS_", "HF_"))}
    env |= {"AWS_ENDPOINT_URL": nowhere, "HF_ENDPOINT": nowhere, "HF_HOME": farm.root / "hf"}
    return env | {"no_proxy": "*"} | ours


@pytest.fixture(scope="module")
def wheel(shared_farm):
    built = build(shared_farm, recipe(shared_farm, "sent", more=MORE, padding=500_000))
    return built | {"place": f"wheels/{built['tag']}/{built['name']}"}


@pytest.fixture
def rival(shared_farm, other_farm):
    """Two farms' wheels of one name and version, from different sources."""
    name = f"rival{next(shared_farm.serial)}"
    pairs = [(shared_farm, 1), (other_farm, 2)]
    return [(farm, build(farm, folder(farm, name, value=value))) for farm, value in pairs]


def check_pasted_lines(result, place):
    user = Installers(place)
    user.sync("sent", result["uv"])
    assert user.synced_value("sent") == "1"
    assert "nstalled" not in user.sync("sent", result["uv"])
    assert user.pip_value("sent", *shlex.split(result["pip"])[2:])[0] == "1"


def check_rivals(rival, target, env=None):
    (farm, first), (other_farm, second) = rival
    publish(farm, first["build"], target, env=env)
    assert "from another source" in failure(
        other_farm, 2, "publish", second["build"], target, env=env
    )
    return second


def test_a_folder_is_a_static_index(shared_farm, wheel, tmp_path):
    site = tmp_path / "a site's 100%"
    result = publish(shared_farm, wheel["build"], site)
    beside = (site / wheel["place"]).parent
    assert (site / wheel["place"]).read_bytes() == wheel["bytes"]
    assert (beside / "patches/01-fix.patch").read_text() == PATCH
    check_pasted_lines(result, write_files(tmp_path / "user", {"empty": ""}))
    index = result["wheels"][0]["index_url"]
    assert Installers(tmp_path).pip_value("sent", "--index-url", index, "sent")[0] == "1"

    done = shared_farm.ctl("publish", wheel["build"], site, "--url", "https://wheels.example/x/")
    assert "there already" in done.stderr
    assert 'url = "https://wheels.example/x/simple/any/"\nexplicit = true' in done.stdout
    assert '[tool.uv.sources]\nsent = { index = "wheelfarm-any" }' in done.stdout


@pytest.mark.parametrize("to_folder", [False, True])
def test_the_pasted_lines_never_give_a_fork(shared_farm, tmp_path, to_folder):
    farm, name = shared_farm, f"own{next(shared_farm.serial)}"
    target = [tmp_path / 'a "site"'] * to_folder
    own = build(farm, folder(farm, name))["build"]
    assert "{ index = " in publish(farm, own, *target)["uv"]
    publish(farm, build(farm, folder(farm, name, value=2), "--label", "fork")["build"], *target)
    user = Installers(write_files(tmp_path / "user", {"empty": ""}))
    user.sync(f"{name}==1.0", publish(farm, own, *target)["uv"])
    assert user.synced_value(name) == "1"


def test_the_manifest(shared_farm, wheel, tmp_path):
    publish(shared_farm, wheel["build"], tmp_path)
    text = (tmp_path / wheel["place"]).with_name("manifest.json").read_text()
    manifest = json.loads(text)
    assert manifest["wheel"]["sha256"] == wheel["sha256"]
    assert len(manifest["source"]["sha256"]) == 64
    assert [patch["sha256"] for patch in manifest["source"]["patches"]] == [sha256(PATCH.encode())]
    assert manifest["settings"]["env"] == [
        "APIKEY=(withheld)",
        "FAST=yes",
        "GITHUB_PAT=(withheld)",
        "MIRROR=https://mirror.example/x",
        "PATCHED=(withheld)",
        "PATHS=hf_models",
        "SIGNED=https://a.example/x#part https://b.example/",
        "SOME_TOKEN=(withheld)",
    ]
    assert "hunter2" not in text
    assert "pytest" in manifest["lock"]["distributions"]
    assert manifest["toolchain"]["compilers"]
    assert manifest["audit"] == wheel["audit"]
    assert manifest["checks"] == {"imports": "passed", "kernels": "not checked"}


def test_a_folder_is_resumed_and_never_overwritten(shared_farm, wheel, tmp_path):
    path = tmp_path / wheel["place"]
    write_files(path.parent, {"patches": "in the way"})
    assert "same command again" in failure(shared_farm, 3, "publish", wheel["build"], tmp_path)
    assert not (tmp_path / "simple").exists()
    inode = path.stat().st_ino
    path.with_name("patches").unlink()
    assert publish(shared_farm, wheel["build"], tmp_path)["wheels"][0]["sent"] == 2
    assert path.stat().st_ino == inode

    manifest = path.with_name("manifest.json")
    manifest.write_text(theirs := manifest.read_text().replace("FAST", "ELSEWHERE"))
    assert publish(shared_farm, wheel["build"], tmp_path)["wheels"][0]["sent"] == 0
    path.write_text("other")
    assert "with other bytes" in failure(shared_farm, 2, "publish", wheel["build"], tmp_path)
    assert (path.read_text(), manifest.read_text()) == ("other", theirs)


@pytest.mark.parametrize("page", ["simple/index.html", "simple/any/sent/index.html"])
def test_the_pages_of_another_index_are_not_overwritten(shared_farm, wheel, tmp_path, page):
    write_files(tmp_path, {page: "<a href='mine/'>mine</a>"})
    assert page in failure(shared_farm, 2, "publish", wheel["build"], tmp_path)
    assert (tmp_path / page).read_text() == "<a href='mine/'>mine</a>"


def test_several_publishers_share_a_folder(shared_farm, wheel, rival, tmp_path):
    children = [
        shared_farm.spawn("farmctl", "publish", each["build"], tmp_path)
        for each in [wheel, rival[0][1], wheel]
    ]
    for child in children:
        finish(child, 0)
    assert (tmp_path / "simple/any/index.html").read_text().count("<a ") == 2
    # Whoever may add wheels may take the lock.
    lock, wheels = ((tmp_path / name).stat().st_mode & 0o666 for name in (".lock", "wheels"))
    assert lock == wheels
    assert not (tmp_path / "wheels" / check_rivals(rival, tmp_path)["tag"]).exists()


@pytest.mark.parametrize(
    ("args", "env", "named"),
    [
        (["x"], {}, "neither"),
        (["999999"], {}, "there is no build 999999"),
        (["no.whl"], {}, "has not built no.whl"),
        (["1", "--url", "https://x.example"], {}, "needs a TARGET"),
        (["1", "site", "--url", "https://me:hunter2@x.example"], {}, "without credentials"),
        (["1", "ftp://me:hunter2@x.example"], {}, "that kind of place"),
        (["1", "/dev/null"], {}, "not a folder"),
        (["1", "s3://"], {}, "bucket's name"),
        (["1", "s3://me:hunter2@b"], {}, "bucket's name"),
        (["1", "s3://b/../c"], {}, "bucket's name"),
        (["1", "s3://b"], {}, "AWS_ACCESS_KEY_ID"),
        (["1", "s3://b"], {"AWS_REGION": "a/b"}, "not a region"),
        (["1", "hf://one"], {}, "OWNER/NAME"),
        (["1", "hf://a/b@c?d"], {}, "OWNER/NAME"),
        (["1", "hf://a/b"], {}, "HF_TOKEN"),
        (["1", "hf://a/b"], {"HF_TOKEN": "hunter2\nMore: x"}, "one word"),
    ],
)
def test_bad_usage(shared_farm, args, env, named):
    said = failure(shared_farm, 2, "publish", *args, env=variables(shared_farm, **env))
    assert named in said
    assert "hunter2" not in said


@pytest.fixture(scope="module")
def s3(shared_farm, tmp_path_factory):
    with seaweed.seaweed(tmp_path_factory.mktemp("seaweed")) as url:
        keys = {"AWS_ACCESS_KEY_ID": seaweed.KEY_ID, "AWS_SECRET_ACCESS_KEY": seaweed.KEY}
        yield variables(shared_farm, AWS_ENDPOINT_URL=url, **keys)


def test_s3(shared_farm, wheel, rival, s3, tmp_path):
    target = "s3://wheels/a b=c/"
    result = publish(shared_farm, wheel["build"], target, env=s3)
    (sent,) = result["wheels"]
    assert sent["sent"] == 5
    assert get(sent["url"])[2] == wheel["bytes"]
    assert get(sent["url"].rpartition("/")[0] + "/patches/01-fix.patch")[2] == PATCH.encode()
    check_pasted_lines(result, tmp_path)
    assert publish(shared_farm, wheel["build"], target, env=s3)["wheels"][0]["sent"] == 0
    check_rivals(rival, target, s3)


def test_s3_refusals(shared_farm, wheel, s3):
    args = ("publish", wheel["build"])
    said = failure(
        shared_farm, 2, *args, "s3://wheels", env=s3 | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    )
    assert "SignatureDoesNotMatch" in said
    assert "hunter2" not in said
    assert "NoSuchBucket" in failure(shared_farm, 2, *args, "s3://mistyped", env=s3)


def test_s3_is_resumed_and_a_race_overwrites_nothing(shared_farm, wheel, s3):
    """A relay fails the patch's upload, and later hides the wheel from the look before a PUT."""
    server, hidden, uploads, broken = s3["AWS_ENDPOINT_URL"], [], [], True

    def relay(request, path):
        if request.command == "PUT" and broken and "patches" in path:
            return 503, b"<Code>SlowDown</Code>"
        if path.endswith(".whl") and hidden:
            return hidden.pop(), b""
        link = http.client.HTTPConnection(urlsplit(server).netloc, timeout=TIMEOUT)
        with contextlib.closing(link):
            link.request(request.command, request.path, request.body, dict(request.headers))
            answer = link.getresponse()
            if request.command == "PUT":
                uploads.append((os.path.splitext(path)[1], answer.status))
            return answer.status, answer.read()

    with serving(relay) as url:
        env = s3 | {"AWS_ENDPOINT_URL_S3": url}
        args = (wheel["build"], "s3://wheels/relayed")
        assert "SlowDown" in failure(shared_farm, 3, "publish", *args, env=env)
        uploads.clear()
        broken = False
        publish(shared_farm, *args, env=env)
        assert uploads == [(".patch", 200), (".json", 200)]

        place = f"{server}/wheels/relayed/{wheel['place'].replace('+', '%2B')}"
        assert seaweed.put(place, "theirs")
        hidden.append(404)
        assert "with other bytes" in failure(shared_farm, 2, "publish", *args, env=env)
        assert uploads[2:] == [(".whl", 412)]
        assert get(place)[2] == b"theirs"


@pytest.fixture
def hub(request, shared_farm):
    with Hub(getattr(request, "param", "me/wheels")) as hub:
        hub.env = variables(shared_farm, HF_ENDPOINT=hub.url, HF_TOKEN=TOKEN)
        hub.target = f"hf://{hub.repository}"
        yield hub
        assert not hub.tokens_at_storage


REAL_CLIENT = """
from huggingface_hub import CommitOperationAdd, HfApi
sizes = {"small.whl": 1000, "large.whl": 500_000, "note.txt": 10}
files = [CommitOperationAdd(name, b"x" * size) for name, size in sizes.items()]
HfApi().create_commit("me/wheels", files, commit_message="Add", repo_type="dataset")
"""


@pytest.mark.parametrize("hub", ["datasets/me/wheels"], indirect=True)
def test_the_real_client_and_ours_upload_to_one_stand_in(shared_farm, wheel, hub, tmp_path):
    switches = {f"HF_HUB_DISABLE_{name}": "1" for name in ["XET", "TELEMETRY", "UPDATE_CHECK"]}
    env = shared_farm.environment(hub.env | switches)
    subprocess.run([sys.executable, "-c", REAL_CLIENT], env=env, check=True, timeout=TIMEOUT)
    sizes = {name: len(data) for name, data in hub.files.items()}
    assert (sizes, hub.puts) == ({"small.whl": 1000, "large.whl": 500_000, "note.txt": 10}, 4)

    result = publish(shared_farm, wheel["build"], hub.target, env=hub.env)
    assert (hub.files[wheel["place"]], hub.commits, hub.puts) == (wheel["bytes"], 2, 7)
    assert not [name for name, data in hub.files.items() if TOKEN.encode() in data]
    check_pasted_lines(result, tmp_path)
    publish(shared_farm, wheel["build"], hub.target, env=hub.env)
    assert hub.commits == 2


def test_hub_is_resumed_verified_and_keeps_the_token(shared_farm, wheel, rival, hub):
    args = ("publish", wheel["build"], hub.target)
    said = failure(shared_farm, 2, *args, env=hub.env | {"HF_TOKEN": "hunter2"})
    assert "Bearer * is not known" in said

    hub.before_commit = lambda request: (500, {"seen": request.headers["Authorization"]})
    said += failure(shared_farm, 3, *args, env=hub.env)
    assert (hub.files, hub.puts) == ({}, 3)
    hub.before_commit, hub.garble = lambda request: None, True
    said += failure(shared_farm, 3, *args, env=hub.env)
    assert "did not come back as it was sent" in said
    assert hub.puts == 3
    assert not [word for word in ["hunter2", TOKEN, "presigned"] if word in said]

    hub.garble = False
    home = write_files(shared_farm.root / "logged-in", {"token": TOKEN + "\n"})
    check_rivals(rival, hub.target + "@main", hub.env | {"HF_TOKEN": None, "HF_HOME": home})
    assert not [log for log in shared_farm.home.glob("*.log") if TOKEN in log.read_text()]


def test_hub_race_overwrites_nothing(shared_farm, wheel, hub):
    def get_in_between(request):
        hub.files[wheel["place"]] = b"theirs"
        hub.commits += 1

    hub.before_commit = get_in_between
    said = failure(shared_farm, 2, "publish", wheel["build"], hub.target, env=hub.env)
    assert "with other bytes" in said
    assert hub.files == {wheel["place"]: b"theirs"}


def test_the_lines_for_several_pythons_have_markers(shared_farm, hub, tmp_path):
    ours = sys.version_info.minor
    project = folder(shared_farm, "several", python=f"cp3{ours}")
    first = build(shared_farm, project)
    other = folder(shared_farm, "several", "1.1", value=2, python=f"cp3{ours + 1}")
    builds = f"{build(shared_farm, other)['build']},{first['build']}"
    result = publish(shared_farm, builds, hub.target, env=hub.env)
    assert result["uv"].count("marker = ") == result["pip"].count("pip install") == 2
    user = Installers(tmp_path)
    user.sync(f"several; python_version == '3.{ours}'", result["uv"])
    assert user.synced_value("several") == "1"


@pytest.mark.parametrize("target", ["s3://wheels/hung", "hf://me/wheels"])
def test_an_interrupt_ends_a_wait_for_a_name_server(shared_farm, wheel, tmp_path, target):
    places = dict.fromkeys(["AWS_ENDPOINT_URL", "HF_ENDPOINT"], f"http://{HUNG_HOST}")
    keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN"], "made-up")
    shim = preloading(shared_farm, tmp_path, HANG_FOR_A_NAME)
    env = variables(shared_farm, **places, **keys, **shim)
    child = shared_farm.spawn("farmctl", "publish", wheel["build"], target, env=env)
    read_until(child, "looking up")
    child.send_signal(signal.SIGINT)
    finish(child, 130)
