"""Workers that come for a while: they drain on a signal, and leave when idle."""

import json
import shutil
import signal

import pytest
from gated_project import workers_of
from secure_farm import SecureFarm

from harness import TIMEOUT, wait_until, write_files

SLOW_BWRAP = '#!/bin/sh\nsleep 0.5\nexec {} "$@"\n'


def states(farm):
    return [w["state"] for w in json.loads(farm.ctl("workers", "--json").stdout)["workers"]]


def test_a_worker_ends_its_build_before_it_leaves(farm, gated):
    farm.start_coordinator()
    worker = farm.start_worker(name="leaving")
    child = gated.hold(farm)
    worker.send_signal(signal.SIGUSR1)
    wait_until(lambda: states(farm) == ["draining"], "the worker to drain")
    gated.assert_unharmed(farm, child)
    assert worker.wait(TIMEOUT) == 0 and workers_of(farm, "started") == ["leaving"]


def test_an_idle_worker_leaves_nothing_behind(farm, tmp_path):
    env = {"FARM_JOIN": SecureFarm(farm).token("worker") + "\n", "FARM_COORDINATOR": None}
    worker = farm.spawn(
        "farm-worker", "--temporary-home", "--idle-exit=2", env=env | {"TMPDIR": tmp_path}
    )
    messages = worker.communicate(timeout=TIMEOUT)[1]
    assert worker.returncode == 0 and " joined 127.0.0.1" in messages
    assert not list(tmp_path.iterdir()) and not states(farm)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_during_start_up_leaves_nothing_behind(farm, tmp_path, number):
    slow_probe = write_files(farm.root / "bin", {"bwrap": SLOW_BWRAP.format(shutil.which("bwrap"))})
    (slow_probe / "bwrap").chmod(0o755)
    env = {"TMPDIR": tmp_path, "PATH": f"{slow_probe}:{farm.env['PATH']}"}
    worker = farm.spawn("farm-worker", "--temporary-home", env=env)
    wait_until(lambda: list(tmp_path.glob("wheelfarm-worker-*")), "its home")
    worker.send_signal(number)
    assert worker.wait(TIMEOUT) == 0 and not list(tmp_path.glob("wheelfarm-worker-*"))


def test_hiring_that_cannot_work_is_refused(farm):
    for flags, text in [
        (["--hire", "pbs"], "slurm or kubernetes"),
        (["--hire", "slurm"], "--listen tls:"),
        (["--hire", "kubernetes:a/b"], "not a Deployment"),
        (["--hire", "kubernetes:a"], "only in a pod"),
        (["--sbatch-arg", "--time=5"], "--hire slurm"),
        (["--hire", "slurm", "--sbatch-arg", "gpu"], "--name=VALUE"),
    ]:
        child = farm.spawn("farm-coordinator", *flags, env={"KUBERNETES_SERVICE_HOST": None})
        assert text in child.communicate(timeout=TIMEOUT)[1] and child.returncode == 2
