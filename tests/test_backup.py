"""`farmctl backup`, and coordinators that start from what it wrote."""

import hashlib
import json
import random
import shutil

import pytest
from cache_project import cache, compile_all, stop_daemons, write_source
from gated_project import assert_ran_once
from ready_project import failure, project
from relay import Relay
from secure_farm import SecureFarm

from harness import slow, wait_until, write_files


def backup(farm, folder):
    return json.loads(farm.ctl("backup", "--json", folder).stdout)


def test_a_backup_from_mid_build_finishes_that_build(farm, other_farm, gated):
    farm.start_coordinator()
    farm.start_worker()
    child = gated.hold(farm)
    folder = farm.root / "backup"
    assert "state.db" in backup(farm, folder)["files"]
    assert not any(path.stat().st_mode & 0o077 for path in [folder, folder / "state.db"])
    gated.assert_unharmed(farm, child)

    shutil.copytree(folder, other_farm.home / "coordinator")
    other_farm.ctl("cache", "verify")
    gated.report(other_farm, other_farm.spawn("farmctl", "watch", "--json", 1))
    wheel = other_farm.work / other_farm.ctl("download", 1).stdout.strip()
    assert wheel.read_bytes() == gated.wheel
    assert_ran_once(other_farm, 1)


def test_workers_and_tokens_outlast_the_loss_of_the_home(farm):
    secure = SecureFarm(farm)
    secure.join("box")
    user, revoked = secure.token("submit"), secure.token("admin")
    farm.ctl("token", "revoke", revoked)
    folder, home = farm.root / "backup", farm.home / "coordinator"
    failure(farm, 2, "backup", folder, env=secure.user(user))
    assert not list(folder.iterdir())
    farm.ctl("backup", folder, env=secure.user(secure.token("admin")))

    secure.coordinator.kill()
    secure.coordinator.wait()
    shutil.rmtree(home)
    shutil.copytree(folder, home)
    secure.restart()
    farm.ctl("token", "confirm")
    wait_until(lambda: farm.info()["workers"], "the worker to come back")
    write_source(farm.work, "a")
    assert farm.run("cc -c a.c", env=secure.user(user)).report["steps"]["ran"] == {"g++": 1}
    failure(farm, 2, "status", env=secure.user(revoked))


def test_an_interrupted_backup_leaves_the_earlier_one(farm, other_farm):
    farm.start_coordinator()
    folder = farm.root / "backup"
    farm.ctl("run", "true")
    backup(farm, folder)
    source = project(farm)
    (source / "noise").write_bytes(random.Random(1).randbytes(6 << 20))
    farm.ctl("submit", "--detach", source)
    with Relay(farm.port) as relay:
        relay.at("down", 3 << 20, relay.flowing.clear)
        child = farm.spawn("farmctl", "backup", folder, env={"FARM_COORDINATOR": relay.address})
        wait_until(lambda: not relay.flowing.is_set(), "the backup to be half done")
        assert "another backup" in failure(farm, 2, "backup", folder)
        farm.ctl("cancel", 2)
        cache(farm, "gc", "--to", 0)
        assert [p for p in farm.home.glob("coordinator/store/blobs/*/*") if p.stat().st_size >> 22]
        child.kill()
        child.wait()
    shutil.copytree(folder, other_farm.home / "coordinator")
    assert [build["id"] for build in other_farm.info()["builds"]] == [1]
    assert backup(farm, folder)["new_bytes"] >= 6 << 20


@slow
def test_a_later_backup_takes_only_what_changed(farm, other_farm):
    folder, home = farm.root / "backup", farm.home / "coordinator"
    for name in ["old", "new"]:
        write_source(farm.work, name, 2_000_000)
    compile_all(farm, "old")
    write_files(home, {"notes/gone": "1"})
    first = backup(farm, folder)
    assert (folder / "notes/gone").read_text() == "1"

    (home / "notes/gone").unlink()
    compile_all(farm, "new")
    second = backup(farm, folder)
    assert 2_000_000 < second["new_bytes"] < 3_000_000 < first["new_bytes"]
    assert not (folder / "notes/gone").exists()
    shutil.copytree(folder, other_farm.home / "coordinator")
    assert compile_all(other_farm, "old", "new", cwd=farm.work) == []

    cache(farm, "gc", "--to", 0)
    backup(farm, folder)
    assert not list(folder.glob("store/blobs/*/*"))


def test_damage_on_either_side_is_not_kept(farm):
    write_source(farm.work, "a", 2_000_000)
    compile_all(farm, "a")
    made, folder = (farm.work / "a.o").read_bytes(), farm.root / "backup"

    def spoil(home):
        (path,) = (p for p in home.glob("store/blobs/*/*") if p.stat().st_size == len(made))
        path.chmod(0o644)
        path.write_bytes(bytes(len(made)))
        return path

    backup(farm, folder)
    copy = spoil(folder)
    assert backup(farm, folder)["new_bytes"] == len(made)
    assert copy.read_bytes() == made
    spoil(farm.home / "coordinator")
    report = backup(farm, farm.root / "second")
    assert (report["left_out"], report["blobs"] > 0) == (1, True)


@slow
@pytest.mark.parametrize("loss", ["removed", "cut short"])
def test_what_the_coordinator_has_lost_stays_in_the_backup(farm, loss):
    farm.start_coordinator()
    farm.start_worker()
    write_source(farm.work, "a", 2_000_000)
    compile_all(farm, "a")
    made, folder = (farm.work / "a.o").read_bytes(), farm.root / "backup"
    backup(farm, folder)
    name = f"store/blobs/*/{hashlib.sha256(made).hexdigest()}"
    (path,) = (farm.home / "coordinator").glob(name)
    path.unlink()
    if loss == "cut short":
        path.write_bytes(made[:1_500_000])
    backup(farm, folder)
    assert [path.read_bytes() for path in folder.glob(name)] == [made]


def test_a_linked_folder_is_taken_and_no_copy_or_backup_within_the_home(farm):
    home = farm.home / "coordinator"
    home.mkdir(parents=True)
    (home / "linked").symlink_to(write_files(farm.root / "elsewhere", {"key": "1"}))
    write_files(home, {"engine/store/blob": "", "s3/part": ""})
    farm.start_coordinator()
    files = backup(farm, home / "backup")["files"]
    assert [name for name in files if "/" in name] == ["linked/key"]
    assert backup(farm, home / "backup")["files"] == files


def test_no_empty_farm_is_made_to_be_backed_up(farm):
    assert "there is no farm" in failure(farm, 2, "backup", farm.root / "backup")
    assert not (farm.root / "backup").exists()


@pytest.mark.parametrize("what", ["files", "file", "home", "another farm"])
def test_nothing_else_is_overwritten(farm, what):
    folder = farm.root / "backup"
    farm.ctl("status")
    if what == "files":
        write_files(folder, {"state.db": "mine"})
    elif what == "file":
        folder.write_text("mine")
    else:
        backup(farm, folder)
        stop_daemons(farm)
        if what == "home":
            assert farm.spawn("farm-coordinator", "--home", folder, "--idle-exit", 1).wait() == 0
        else:
            shutil.rmtree(farm.home / "coordinator")
            farm.ctl("status")
    kept = folder if what == "file" else folder / "state.db"
    before = kept.read_bytes()
    assert "name a new or empty folder" in failure(farm, 2, "backup", folder)
    assert kept.read_bytes() == before
