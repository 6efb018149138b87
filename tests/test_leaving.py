"""Workers that come for a while: they drain on a signal, and leave when idle."""

import json
import signal

from gated_project import workers_of
from secure_farm import SecureFarm

from harness import TIMEOUT, wait_until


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
