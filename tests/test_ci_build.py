"""The script that the GitHub Action and the GitLab job run."""

import shutil
import signal

import pytest
from ready_project import HOLD, LIKE, project
from secure_farm import SecureFarm

from harness import BIN, TIMEOUT, wait_until

SCRIPT = "../share/wheelfarm/ci-build"


@pytest.fixture
def installed(tmp_path):
    """The build folder's script is a link into the source."""
    (tmp_path / "share/wheelfarm").mkdir(parents=True)
    (tmp_path / "bin").symlink_to(BIN)
    shutil.copy(BIN / SCRIPT, tmp_path / "share/wheelfarm")
    return tmp_path / "share/wheelfarm/ci-build"


def job(farm, script, folder, *args, **variables):
    env = {"FARM_CI_FLAGS": f"{LIKE[0]} '{LIKE[1]}'\n --no-check"}
    return farm.spawn(script, *args, cwd=folder, env=env | variables)


def test_without_secrets_the_jobs_own_cache_serves(farm, other_farm, installed):
    folder = project(farm, "cc -c a.c")
    absent = {"FARM_TOKEN": "", "FARM_S3": "s3://bucket", "AWS_SECRET_ACCESS_KEY": ""}
    absent |= {"FARM_COORDINATOR": "127.0.0.1:1", "FARM_CI_STATE": farm.root / "state"}
    for each, cached in [(farm, False), (other_farm, True)]:
        child = job(each, installed, folder, FARM_CI_OUT=each.root / "out", **absent)
        messages = child.communicate(timeout=TIMEOUT)[1]
        assert child.returncode == 0 and list((each.root / "out").glob("*.whl")), messages
        assert bool(each.events(1, "build_cached")) == cached


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_cancelled_job_cancels_its_build(farm, installed, number):
    secure = SecureFarm(farm)
    secure.join("box")
    folder, user = project(farm, HOLD), secure.user(secure.token("submit"))
    child = job(farm, installed, folder, **user)
    wait_until(lambda: "sleep 654 " in farm.processes().values(), "the build to start")
    child.send_signal(number)
    assert child.wait(TIMEOUT) != 0
    assert job(farm, installed, folder, "finish", **user).wait(TIMEOUT) == 0
    wait_until(lambda: farm.info()["builds"][0]["state"] == "cancelled", "the build to end")


def test_flags_stay_text_and_a_failure_is_the_jobs(farm, installed):
    folder = project(farm, "exit 1")
    assert job(farm, installed, folder).wait(TIMEOUT) == 1
    for flags in ["--arch '$(touch made)'", "--arch '9.0"]:
        assert job(farm, installed, folder, FARM_CI_FLAGS=flags).wait(TIMEOUT) == 2
    assert not (folder / "made").exists()
