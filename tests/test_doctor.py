"""`farmctl doctor` on this machine, and with one thing broken at a time."""

import json
import os
import shutil

import pytest
from checking import fake_driver
from secure_farm import free_port

from harness import needs_nvcc, slow, slow_case, write_files

NAMES = ["compilers", "python", "tools", "cuda", "sandbox", "driver", "disk", "coordinator"]


def examine(farm, status, **env):
    done = farm.ctl("doctor", "--json", env=env, check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (status, not status), done.stdout
    assert [check["name"] for check in report["checks"]] == NAMES
    assert all(bool(check["mend"]) == (check["state"] != "ok") for check in report["checks"])
    return {check["name"]: check for check in report["checks"]}


def failed(checks):
    return [name for name, check in checks.items() if check["state"] == "failed"]


@needs_nvcc
def test_a_sound_machine(farm):
    checks = examine(farm, 0)
    assert all(checks[name]["state"] == "ok" for name in set(NAMES) - {"driver", "disk"})
    assert checks["cuda"]["text"].startswith("nvcc 1")
    assert "ok       compilers    g++" in farm.ctl("doctor").stdout


def test_missing_programs(farm, tmp_path):
    (tmp_path / "bwrap").symlink_to(shutil.which("bwrap"))
    (tmp_path / "true").symlink_to(shutil.which("true"))
    checks = examine(farm, 3, PATH=tmp_path)
    assert "compilers" in failed(checks) and "apt install g++" in checks["compilers"]["mend"]
    assert checks["python"]["state"] == checks["tools"]["state"] == "warning"
    assert "no git" in checks["tools"]["text"]


@needs_nvcc
def test_a_host_compiler_that_nvcc_refuses(farm, tmp_path):
    newer = f'#!/bin/sh\nexec {shutil.which("gcc")} -w -U__GNUC__ -D__GNUC__=99 "$@"\n'
    (write_files(tmp_path, {"gcc": newer}) / "gcc").chmod(0o755)
    checks = examine(farm, 3, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert failed(checks) == ["cuda"] and "unsupported GNU version" in checks["cuda"]["text"]


@slow
def test_no_sandbox(farm):
    farm.start_coordinator()
    farm.launcher = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    checks = examine(farm, 3, FARM_COORDINATOR=None)
    assert failed(checks) == ["sandbox"] and "--sandbox none" in checks["sandbox"]["mend"]
    checks = examine(farm, 0)  # a client of another farm can do without
    assert checks["sandbox"]["state"] == checks["coordinator"]["state"] == "warning"
    assert "no worker" in checks["coordinator"]["text"]


def test_a_full_disk_and_a_coordinator_that_is_away(farm):
    farm.home.mkdir()
    farm.launcher = ["bwrap", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", farm.home]
    checks = examine(farm, 3, FARM_COORDINATOR=f"127.0.0.1:{free_port()}")
    assert failed(checks) == ["disk", "coordinator"] and "cache gc" in checks["disk"]["mend"]
    assert "FARM_COORDINATOR" in checks["coordinator"]["mend"]


@needs_nvcc
@pytest.mark.parametrize(
    ("gpus", "state", "text"),
    [
        ({"H100": 90}, "ok", "H100 (9.0)"),
        ({"broken": 90}, "failed", "broken"),
        slow_case({}, "failed", "driver"),
    ],
)
def test_the_driver(farm, gpus, state, text):
    driver = examine(farm, 3 * (state == "failed"), **fake_driver(farm.root / "driver", gpus))[
        "driver"
    ]
    assert driver["state"] == state and text in driver["text"]
