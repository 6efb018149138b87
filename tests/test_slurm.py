"""Workers from a real Slurm of one node, which listens on loopback and has a key of its own."""

import json
import os

import pytest
from checking import check, wheel_of
from gated_project import workers_of
from peers import Servers, is_listening, output, program
from ready_project import LIKE, read_until
from reapi_client import Client
from seaweed import free_ports
from secure_farm import SecureFarm

from harness import slow, wait_until, write_files

pytestmark = [slow, pytest.mark.skipif(os.geteuid() != 0, reason="slurmd needs root")]
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
DefMemPerCPU=2000
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=cpu Nodes=localhost Default=YES
PartitionName=shut Nodes=localhost State=DOWN
"""
# The daemons bind the address of their host's name.
AS_LOCALHOST = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-"]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("slurm"), free_ports(2)
    write_files(folder, {"slurm.conf": CONFIG.format(folder=folder, ports=ports)})
    (folder / "key").write_bytes(os.urandom(64))
    files = [f"--{name}-file={folder}/{name}" for name in ["key", "pid", "seed"]]
    with Servers(folder) as servers, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        socket = folder / "munge.socket"
        servers.start(
            "munge", program("munged"), "-Ff", f"--socket={socket}", *files, ready=socket.exists
        )
        for name, port in zip(["slurmctld", "slurmd"], ports, strict=True):
            servers.start(
                name, *AS_LOCALHOST, program(name), "-D", ready=lambda p=port: is_listening(p)
            )
        wait_until(lambda: "idle" in output("sinfo"), "the node", pause=0.2)
        yield
        output("scancel", "--user=root")
        wait_until(lambda: not jobs(), "the jobs to end", pause=0.2)


def jobs():
    return output("squeue", "--noheader", "--format=%t").split()


def tokens(farm):
    return json.loads(farm.ctl("token", "list", "--json").stdout)["credentials"]


def start(farm, *flags):
    farm.env |= {"HOME": farm.root, "SLURM_CONF": os.environ["SLURM_CONF"], "SQUEUE_STATES": "F"}
    hire = ["--hire=slurm", "--hire-slots=1", "--hire-idle=3", "--hire-limit=2"]
    return SecureFarm(farm, "--lease-ms=2000", *hire, *flags)


def start_compiles(farm, count=12):
    write_files(farm.work, {f"{i}.c": f"int a{i};\n" for i in range(count)})
    script = "for f in *.c; do cc -c $f & done; wait"
    return farm.spawn("farmctl", "run", "--report", farm.root / "report", "sh", "-c", script)


def assert_all_gone(farm):
    wait_until(
        lambda: not jobs() and not tokens(farm), "the jobs and their tokens to go", pause=0.2
    )


def test_workers_come_up_to_the_limit_and_leave_when_idle(slurm, farm):
    start(farm, "--worker-arg=--gpus=none")
    assert not jobs()
    child = start_compiles(farm)
    assert child.wait() == 0 and len(list(farm.work.glob("*.o"))) == 12
    assert all(name.startswith("slurm-") for name in workers_of(farm, "step_finished"))
    first, *_ = json.loads(farm.ctl("workers", "--json").stdout)["workers"]
    assert (first["slots"], first["memory_bytes"]) == (1, 2000 << 20)
    assert_all_gone(farm)
    assert (farm.root / "coordinator.log").read_text().count("submitted Slurm job") == 2
    assert "warnings" not in json.loads((farm.root / "report").read_text())


def test_a_check_hires_a_worker(slurm, farm):
    start(farm, "--worker-arg=--gpus=none", "--worker-arg=--allow-like=/")
    assert check(farm, wheel_of(farm, {}), *LIKE)["worker"].startswith("slurm-")
    assert_all_gone(farm)


def test_a_worker_drains_before_its_time_ends(slurm, farm, gated):
    """Slurm looks at time limits twice a minute, and then signals this job at once."""
    start(farm, "--sbatch-arg=--time=4", "--hire-limit=1")
    child = farm.spawn("farmctl", "submit", "-v", "--json", "--no-check", gated.words[0])
    read_until(child, "| holding")
    wait_until(lambda: "draining" in farm.ctl("workers").stdout, "the signal", pause=0.5)
    report = gated.report(farm, child)
    assert report["state"] == "succeeded" and len(workers_of(farm, "started")) == 1
    assert_all_gone(farm)


def test_waiting_jobs_outlast_a_restart_and_go_with_the_last_build(slurm, farm):
    secure = start(farm, "--sbatch-arg=--partition=shut")
    write_files(farm.work, {"setup.py": ""})
    build = farm.ctl("submit", "--detach", farm.work).stdout.strip()
    wait_until(lambda: jobs() == ["PD"], "a job", pause=0.2)
    secure.restart()
    farm.ctl("cancel", build)
    assert_all_gone(farm)
    log = (farm.root / "coordinator.log").read_text()
    assert log.count("submitted Slurm job") == 1 and "warning" not in log


def test_an_action_that_no_hired_worker_could_run_is_refused(slurm, farm):
    secure = start(farm, "--worker-arg=--sandbox=none")
    client = Client(secure.port, secure.authority, secure.token("submit"))
    assert "worker with a sandbox" in client.run(client.action("true")).status.message


@pytest.mark.parametrize(
    ("flag", "cause", "hint"),
    [
        ("--sbatch-arg=--partition=none", "nvalid partition", "--sbatch-arg"),
        ("--worker-arg=--it's $(touch made) wrong", "", "slurm-ID.out"),
    ],
)
def test_a_job_that_fails_is_reported_once(slurm, farm, flag, cause, hint):
    start(farm, flag)
    child = start_compiles(farm, 1)
    wait_until(lambda: farm.info()["builds"] and farm.events(1, "warning"), "a warning", pause=0.2)
    farm.start_worker()
    assert child.wait() == 0
    [warning] = json.loads((farm.root / "report").read_text())["warnings"]
    assert cause in warning["cause"] and hint in warning["hint"]
    assert (farm.root / "coordinator.log").read_text().count(warning["message"]) == 1
    assert_all_gone(farm)
    assert not (farm.root / "made").exists()
