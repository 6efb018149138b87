"""Which GPUs a worker takes, and what a check sees of them."""

import json
import os

import pytest
from checking import check, fake_driver, script, wheel_of
from ready_project import LIKE

from harness import needs_nvcc, wait_until

pytestmark = needs_nvcc

# Gives the worker a /dev of its own, in which plain files stand for the driver's nodes.
NODES = """
mkdir -p "$0"; mount -t tmpfs none "$0"; cd "$0"; mkdir shm pts
for n in null zero full random urandom tty; do touch $n; mount --bind /dev/$n $n; done
touch nvidiactl nvidia-uvm nvidia-modeset nvidia0 nvidia1
mount --rbind "$0" /dev; cd /; exec "$@"
"""
LOOK = """
import glob, json, os
assert os.path.exists("/sys/devices/system/cpu/online")
print(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"], glob.glob("/dev/nv*"), os.listdir("/sys")]))
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return fake_driver(tmp_path_factory.mktemp("driver") / "lib", {"First": 90, "Second": 90})


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a /dev")
def test_a_check_sees_only_its_own_node(farm, driver):
    farm.start_coordinator()
    launcher = ["unshare", "-m", "sh", "-ec", NODES, farm.root / "dev"]
    for start in ["passed its self-test", "at an earlier start"]:
        worker = farm.start_worker("--remember-gpus", name="box", env=driver, launcher=launcher)
        assert (farm.root / "box.log").read_text().count(start) == 2
        result = check(farm, wheel_of(farm, {}), *LIKE, *script(farm, LOOK))
        uuid, nodes, system = json.loads(result["output"])
        own = f"/dev/nvidia{1 - int(uuid[5])}"
        assert set(nodes) == {"/dev/nvidiactl", "/dev/nvidia-uvm", own}
        assert not {"class", "block", "firmware", "fs"} & set(system)
        worker.terminate()
        wait_until(lambda w=worker: w.poll() is not None and not farm.info()["workers"], "its end")


@pytest.mark.parametrize("given", [None, "0,1"])
def test_a_slurm_job_without_gpus_takes_none(farm, driver, given):
    farm.start_coordinator()
    farm.start_worker(name="job", env=driver | {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": given})
    assert (farm.root / "job.log").read_text().count("passed its self-test") == (2 if given else 0)
