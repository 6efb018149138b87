"""farmctl as its users meet it: commands, statuses, JSON and the embedded farm."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from package_index import PackageIndex, make_wheel
from ready_project import (
    HOLD,
    LIKE,
    WHEEL,
    failure,
    finish,
    holding_run,
    holding_submit,
    only_daemons_remain,
    only_index,
    project,
    read_until,
    state_of,
)

from harness import BIN, ROOT, ended_within, find, wait_until, write_files


def test_help_and_version_start_nothing(farm):
    overview = farm.ctl("--help").stdout
    commands = [
        "submit",
        "run",
        "status",
        "watch",
        "logs",
        "cancel",
        "download",
        "explain",
        "recipes",
    ]
    commands += [
        f"cache {verb}" for verb in ["stats", "gc", "verify", "forget", "export", "import"]
    ]
    for command in commands:
        assert f"\n  {command} " in overview
        text = farm.ctl(*command.split(), "--help").stdout
        assert text.startswith(f"usage: farmctl {command} ")
        flags = {word for word in text.split() if word.startswith("--")} - {"--help"}
        manual = (ROOT / "docs/farmctl.md").read_text()
        assert not [flag for flag in flags if flag not in manual]
    assert farm.ctl("--version").stdout.startswith("farmctl 0.")
    bare = farm.ctl(check=False)
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", overview)
    assert not farm.home.exists()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["sbumit"], "unknown command 'sbumit'"),
        (["submit"], "needs WHAT"),
        (["submit", "a", "b"], "unexpected argument 'b'"),
        (["submit", ".", "--arc", "8.0"], "unknown flag --arc"),
        (["submit", ".", "--arch"], "--arch needs a value"),
        (["submit", ".", "--arch", "--json"], "--arch needs a value"),
        (["submit", ".", "--arch=8.0", "--arch=9.0"], "--arch is given twice"),
        (["submit", ".", "--json=yes"], "--json takes no value"),
        (["submit", ".", "--sandbox", "off"], "--sandbox"),
        (["submit", ".", "--out", "/dev/null"], "/dev/null is not a folder"),
        (["submit", ".", "--out", "/dev/null/dist"], "/dev/null is not a folder"),
        (["submit", "no-such-recipe"], "no-such-recipe"),
        (["run"], "needs [--] COMMAND"),
        (["run", "--report", "missing/r.json", "true"], "missing/r.json"),
        (["status", "--detach"], "unknown flag --detach"),
        (["watch", "first"], "'first' is not the id of a build"),
        (["logs", "0"], "'0' is not the id"),
        (["cancel", "9" * 30], "is not the id"),
    ],
)
def test_bad_usage_starts_no_farm(farm, args, named):
    assert named in failure(farm, 2, *args)
    assert not farm.daemon_pid("coordinator")


@pytest.mark.parametrize("command", ["status", "watch", "logs", "cancel", "download"])
def test_unknown_build(shared_farm, command):
    assert "there is no build 987654" in failure(shared_farm, 2, command, 987654)


def test_recipes(farm):
    shipped = sorted(path.parent.name for path in ROOT.glob("recipes/*/recipe.yaml"))
    listed = json.loads(farm.ctl("recipes", "--json").stdout)["recipes"]
    assert [recipe["name"] for recipe in listed] == shipped

    own = write_files(farm.work, {"broken/recipe.yaml": "colour: red\n"})
    done = farm.ctl("recipes", env={"FARM_RECIPES": own}, check=False)
    assert done.returncode == 2
    assert "broken" in done.stderr
    rows = [line for line in done.stdout.splitlines() if not line.startswith(" ")]
    assert [row.split()[0] for row in rows] == shipped


def test_a_build_from_submit_to_download(farm):
    folder = project(farm, "echo from the backend")
    done = farm.ctl("submit", folder, *LIKE)
    assert done.stdout == ""
    assert "from the backend" not in done.stderr
    wheel = (farm.work / "dist" / WHEEL).read_bytes()
    for line in [f"dist/{WHEEL}", hashlib.sha256(wheel).hexdigest(), "kernels   not checked"]:
        assert line in done.stderr

    again = farm.submit(folder, *LIKE, "--out", "other place")
    assert (again["id"], again["state"], again["cached"]) == (2, "succeeded", True)
    assert Path(again["wheels"][0]["path"]).read_bytes() == wheel

    assert [build["id"] for build in farm.info()["builds"]] == [2, 1]
    assert farm.ctl("status").stdout.count("succeeded") == 2
    assert WHEEL in farm.ctl("status", 1).stdout
    assert "| from the backend" in farm.ctl("logs", 1).stdout
    events = farm.events(1)
    assert (events[0]["type"], events[-1]["type"]) == ("queued", "finished")
    assert "has ended already" in farm.ctl("cancel", 1).stderr
    assert json.loads(farm.ctl("watch", "--json", 1).stdout)["state"] == "succeeded"

    for copy in find(farm.home / "client/store", "*"):
        if copy.is_file() and copy.read_bytes() == wheel:
            copy.chmod(0o600)
            copy.write_bytes(wheel[::-1])
    assert farm.ctl("download", 1, "--out", "third").stdout == f"third/{WHEEL}\n"
    assert (farm.work / "third" / WHEEL).read_bytes() == wheel


def test_a_failed_build_gives_1_and_its_output_as_plain_text(farm):
    folder = project(farm, r"printf '\033]0;title\a\033[31mred words\033[0m\n'; exit 7")
    done = farm.ctl("submit", "--json", folder, *LIKE, check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["state"], report["wheels"]) == (1, "failed", [])
    assert report["error"]["message"] in done.stderr
    assert "| red words\n" in done.stderr
    assert "\033" not in done.stderr
    assert not (farm.work / "dist").exists()
    assert farm.ctl("watch", 1, check=False).returncode == 1
    assert state_of(farm, 1) == "failed"
    assert "has no wheel" in failure(farm, 2, "download", 1)


def test_a_failure_says_when_the_worker_has_an_older_path(farm):
    submit = ("submit", project(farm, "exit 7"), *LIKE)
    assert "another PATH" not in farm.ctl(*submit, check=False).stderr
    worker = farm.daemon_pid("worker")
    mended = {"PATH": f"{farm.work}:{farm.environment()['PATH']}"}
    assert f"`kill {worker}`" in farm.ctl(*submit, env=mended, check=False).stderr
    os.kill(worker, signal.SIGTERM)
    assert ended_within([worker], 30)
    again = farm.ctl(*submit, env=mended, check=False)
    assert again.returncode == 1
    assert "another PATH" not in again.stderr


@pytest.mark.skipif(not (BIN / "uv").exists(), reason="uv is not beside farm-worker")
def test_a_matrix_gives_the_worst_status_and_every_wheel(farm):
    folder = project(farm, "cp $(python -c 'import torch; print(torch.__version__)') wheel.zip")
    with PackageIndex() as index:
        index.add("ninja", "1.0")
        for version in ["2.1.0", "2.2.0", "2.3.0"]:
            index.add_torch(version)
        for version in ["2.1.0", "2.3.0"]:
            files = {"ready.py": f"# {version}"}
            (folder / version).write_bytes(make_wheel("ready", "1.0", files)[1])
        args = ["submit", "--json", folder, "--torch", "2.1.0,2.2.0,2.3.0"]
        done = farm.ctl(*args, env=only_index(farm, index.url), check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["state"]) == (1, "failed"), done.stderr
    assert [build["state"] for build in report["builds"]] == ["succeeded", "failed", "succeeded"]
    wheels = {wheel["path"]: wheel["sha256"] for wheel in report["wheels"]}
    assert list(wheels) == [f"dist/{WHEEL}", f"dist/build-3/{WHEEL}"]
    for path, sha256 in wheels.items():
        assert hashlib.sha256((farm.work / path).read_bytes()).hexdigest() == sha256


def test_json_is_printed_when_no_build_was_made(farm):
    report = farm.submit("no-such-recipe", check=False)
    assert (report["state"], report["compiles"]["total"]) == ("failed", 0)
    assert "no-such-recipe" in report["error"]["message"]


def test_a_farm_that_cannot_be_had_gives_3(farm):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        env = {"FARM_COORDINATOR": f"127.0.0.1:{silent.getsockname()[1]}"}
        for args in [["status"], ["submit", project(farm), *LIKE]]:
            assert "FARM_COORDINATOR" in failure(farm, 3, *args, env=env)

    (farm.home / "coordinator/state.db").mkdir(parents=True)
    assert "the embedded coordinator could not start" in failure(farm, 3, "status")


def test_bad_variables(farm):
    assert "FARM_IDLE_EXIT" in failure(farm, 2, "status", env={"FARM_IDLE_EXIT": "2m"})
    assert "FARM_COORDINATOR" in failure(farm, 2, "status", env={"FARM_COORDINATOR": "unix:"})
    assert "/dev/null" in failure(farm, 3, "status", env={"FARM_HOME": "/dev/null/home"})


def test_detach_then_watch_or_cancel(farm):
    held = farm.ctl("submit", "--detach", *LIKE, project(farm, HOLD, "held")).stdout
    assert held == "1\n"
    assert "farmctl watch 1" in failure(farm, 2, "download", 1)
    report = farm.submit("--detach", *LIKE, project(farm))
    assert "succeeded" in farm.ctl("watch", report["id"]).stderr
    assert not (farm.work / "dist").exists()

    watchers = [farm.spawn("farmctl", "watch", "-v", 1) for _ in range(2)]
    for watcher in watchers:
        read_until(watcher, "| holding")
    watchers[0].send_signal(signal.SIGINT)
    finish(watchers[0], -signal.SIGINT)
    assert state_of(farm, 1) == "running"
    farm.ctl("cancel", 1)
    finish(watchers[1], 130)
    wait_until(lambda: only_daemons_remain(farm), "the build's processes to end")


def test_a_build_outlives_its_client_and_the_farm(farm):
    gate = farm.work / "gate"
    folder = project(farm, f"echo holding; until test -e '{gate}'; do sleep 0.05; done")
    child = farm.spawn("farmctl", "submit", "-v", "--sandbox", "none", *LIKE, folder)
    read_until(child, "| holding")
    daemons = [farm.daemon_pid("coordinator"), farm.daemon_pid("worker")]
    os.kill(daemons[0], signal.SIGKILL)
    child.kill()
    assert ended_within(daemons, 60)
    gate.touch()
    assert "succeeded" in farm.ctl("watch", "--sandbox", "none", 1).stderr


def test_a_dead_embedded_worker_is_replaced(farm):
    child = holding_submit(farm)
    os.kill(farm.daemon_pid("worker"), signal.SIGKILL)
    read_until(child, "| holding")
    assert len(farm.events(1, "started")) == 2
    farm.ctl("cancel", 1)
    finish(child, 130)


def test_concurrent_farmctls_share_one_farm(farm):
    folders = [project(farm, f"echo {n}", f"p{n}") for n in range(3)]
    submits = [farm.spawn("farmctl", "submit", "--json", *LIKE, folder) for folder in folders]
    others = [farm.spawn("farmctl", "run", "true"), farm.spawn("farmctl", "status")]
    assert len({json.loads(finish(child, 0)[0])["id"] for child in submits}) == 3
    for child in others:
        finish(child, 0)
    info = farm.info()
    assert (info["workers"], len(info["builds"])) == (1, 4)
    assert (farm.home / "coordinator.log").read_text().count("listening on") == 1


def test_an_idle_farm_leaves_and_comes_back_with_its_cache(farm):
    farm.env["FARM_IDLE_EXIT"] = "1"
    folder = project(farm, "sleep 1.5")
    assert not farm.submit(folder, *LIKE)["cached"]
    wait_until(lambda: not farm.processes(), "the farm to leave")
    assert farm.submit(folder, *LIKE)["cached"]


def test_a_home_deleted_under_a_running_farm_starts_afresh(farm):
    folder = project(farm)
    farm.submit(folder, *LIKE)
    old = [farm.daemon_pid("coordinator"), farm.daemon_pid("worker")]
    wait_until(lambda: not any(farm.home.glob("worker/driver/builds/*")), "the scratch to go")
    shutil.rmtree(farm.home)
    assert not farm.submit(folder, *LIKE)["cached"]
    os.kill(old[0], signal.SIGTERM)
    assert ended_within(old, 60)
    assert farm.submit(folder, *LIKE)["cached"]


@pytest.mark.parametrize(
    "name", ["my höme's 100% #1?", "/".join(["long" * 25] * 4)], ids=["odd", "long"]
)
def test_unusual_homes(farm, name):
    farm.home = farm.work / name
    farm.env["FARM_HOME"] = name  # relative, too
    folder = project(farm, "cc -c a.c")
    assert farm.submit(folder, *LIKE)["compiles"]["ran"] == 1
    for result in ["ran", "cached"]:
        assert farm.run("cc -O1 -c ready/a.c").report["compiles"][result] == 1


def test_run_refuses_a_home_that_cannot_be_on_path(farm):
    farm.home = farm.env["FARM_HOME"] = farm.root / "a:b"
    assert "colon" in failure(farm, 2, "run", "true")


def test_the_default_home_is_in_the_cache_folder(farm):
    farm.home = farm.root / "cache/wheelfarm"
    farm.ctl("status", env={"FARM_HOME": None, "XDG_CACHE_HOME": farm.root / "cache"})
    assert farm.daemon_pid("coordinator")


def test_the_farm_keeps_no_descriptor_of_its_starter(farm):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    finish(farm.spawn("farmctl", "run", "true", pass_fds=[writer]), 0)
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_run_is_transparent(shared_farm, tmp_path):
    script = 'cat; printf "[%s]" "$@" "$PWD" "$OWN"; echo aside >&2; exit 42'
    command = ["sh", "-c", script, "sh", "a b", "", "--json", "$HOME"]
    done = shared_farm.run(command, cwd=tmp_path, env={"OWN": "x"}, input="in", check=False)
    assert done.stdout == f"in[a b][][--json][$HOME][{tmp_path}][x]"
    assert (done.returncode, done.stderr, done.report["state"]) == (42, "aside\n", "failed")
    assert shared_farm.ctl("run", "echo", "-q").stdout == "-q\n"


@pytest.mark.parametrize(
    ("command", "status"), [(["no-such-program"], 127), (["/dev/null"], 126), ("kill -9 $$", 137)]
)
def test_run_gives_a_shells_status(shared_farm, command, status):
    done = shared_farm.run(command, check=False)
    assert (done.returncode, done.report["state"]) == (status, "failed")


def test_run_passes_descriptors_and_ignored_signals_on(shared_farm):
    """As make's job server and nohup need."""
    reader, writer = os.pipe()
    script = f"echo token >/dev/fd/{writer}; kill -HUP $$; yes | head -1"
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    child = shared_farm.spawn("farmctl", "run", "-q", "sh", "-c", script, pass_fds=[writer])
    signal.signal(signal.SIGHUP, before)
    os.close(writer)
    assert finish(child, 0) == ("y\n", "")
    with open(reader) as pipe:
        assert pipe.read() == "token\n"


def test_run_clears_what_a_killed_run_left(farm):
    runs = farm.home / "client/runs"
    child = holding_run(farm)
    scratch = list(runs.iterdir())
    farm.run("true")
    assert list(runs.iterdir()) == scratch != []
    os.killpg(child.pid, signal.SIGKILL)
    finish(child, -signal.SIGKILL)
    farm.run("true")
    assert not list(runs.iterdir())


def test_messages_do_not_reach_a_file_when_standard_error_is_closed(farm):
    args = ["run", "--report", "report.json", "true"]
    finish(farm.spawn("farmctl", *args, preexec_fn=lambda: os.close(2)), 0)
    assert json.loads((farm.work / "report.json").read_text())["state"] == "succeeded"


def test_output_that_cannot_be_written_is_an_error(shared_farm):
    with open("/dev/full", "w") as full:
        child = shared_farm.spawn("farmctl", "status", stdout=full, stderr=subprocess.PIPE)
    assert "standard output" in finish(child, 3)[1]
