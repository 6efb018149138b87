"""GPU workers, with a driver that has no GPU behind it. test_check_real.py uses a real one."""

import json
import os
import signal
import sys

import pytest
from checking import check, fake_driver, kernel_wheel, script, states, wheel_of
from native_project import Maker, empty_python, run, site_of
from ready_project import LIKE, failure, finish, holding_submit, read_until

from harness import ROOT, SAMPLE, ended_within, needs_nvcc, wait_until, write_files

pytestmark = needs_nvcc
PASSED = ("passed", "passed")
HANG = "import time; time.sleep(654)"
ONLY_ON = "import os, sys; sys.exit(not os.environ['CUDA_VISIBLE_DEVICES'].startswith('GPU-0%d'))"


@pytest.fixture(scope="module")
def two_gpus(tmp_path_factory):
    return fake_driver(tmp_path_factory.mktemp("driver") / "lib", {"Old": 86, "New": 100})


@pytest.fixture(scope="module")
def gpu_farm(module_farm, two_gpus):
    """A worker that only builds, and one that only has GPUs."""
    module_farm.start_coordinator()
    module_farm.start_worker("--gpus", "none", name="builder", env=two_gpus)
    module_farm.start_worker("--slots", 0, "--drivers", 0, name="box", env=two_gpus)
    return module_farm


def gpu_worker(farm, gpus, cuda=13000, *flags):
    name = f"box-{next(farm.serial)}"
    return farm.start_worker(
        *flags, name=name, env=fake_driver(farm.root / f"{name}-lib", gpus, cuda)
    )


def listed(farm):
    return [wheel["sha256"] for wheel in json.loads(farm.ctl("index", "--json").stdout)["wheels"]]


@pytest.mark.parametrize("arch", [75, 90, 120])
def test_the_self_test_assembles(tmp_path, arch):
    run("nvcc", "-cubin", f"-arch=sm_{arch}", ROOT / "kernels/selftest/selftest.ptx", cwd=tmp_path)
    assert b"selftest" in (tmp_path / "selftest.cubin").read_bytes()


def test_a_build_is_checked_on_the_gpu_worker_for_whose_gpus_it_was_made(gpu_farm):
    code = "import ctypes, farm_sample; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
    flags = [SAMPLE, *LIKE, *script(gpu_farm, code), "--require-gpu"]
    report = gpu_farm.submit(*flags)
    [wheel] = report["wheels"]
    assert wheel["audit"]["arch"] == ["8.6", "10.0"]
    assert (states(wheel["checks"]), wheel["check"]["worker"]) == (PASSED, "box")
    gpu = {"name": "Old", "arch": "8.6", "driver": "580.1.2", "cuda": "13.0"}
    assert wheel["check"]["gpu"] == gpu
    again = gpu_farm.ctl("submit", *flags).stderr
    assert "kernels   passed on Old (8.6), driver 580.1.2 for CUDA 13.0, in an earlier" in again


@pytest.mark.parametrize(("code", "number"), [("sm_80", 0), ("sm_100a", 1), ("compute_90", 1)])
def test_a_check_goes_to_a_gpu_that_runs_the_code(gpu_farm, code, number):
    wheel = kernel_wheel(gpu_farm, code)
    assert states(check(gpu_farm, wheel, *LIKE, *script(gpu_farm, ONLY_ON % number))) == PASSED


def test_a_wheel_for_other_gpus_is_only_imported(gpu_farm):
    flags = [kernel_wheel(gpu_farm, "sm_90"), *LIKE, *script(gpu_farm, "pass")]
    result = check(gpu_farm, *flags)
    assert states(result) == ("passed", "not checked")
    assert result["reason"].startswith("the wheel has code for 9.0, and Old is 8.6; ")
    assert "and New is 10.0" in failure(gpu_farm, 1, "check", *flags, "--require-gpu")


@pytest.mark.parametrize(
    ("code", "state", "reason"),
    [
        ("assert 1 == 2, 'sum is wrong'", "failed", "AssertionError: sum is wrong"),
        ("import os; os.abort()", "failed", "it died of SIGABRT"),
        ("import os; os.kill(os.getpid(), 9)", "not checked", "killed, most likely for memory"),
        ("import pkg.gone", "failed", "No module named 'pkg.gone'"),
        ("print('needs two GPUs'); exit(77)", "not checked", "skipped: needs two GPUs"),
        ("import rare_reference", "not checked", "needs the module rare_reference"),
        ("'Tests.'\nimport pkg\ndef test_sum(): assert 0", "not checked", "calls none of them"),
        ("import pkg\nif pkg\n", "not checked", "(check.py, line 2)"),
        ("def test_sum(): assert 0, 'wrong'\nresult = test_sum()", "failed", "wrong"),
    ],
)
def test_how_a_script_ends_is_the_result(gpu_farm, code, state, reason):
    flags = [wheel_of(gpu_farm, {}), *LIKE, *script(gpu_farm, code)]
    result = check(gpu_farm, *flags, status=int(state == "failed"))
    assert states(result) == ("passed", state)
    assert reason in result["reason"]


@pytest.mark.parametrize(("other", "state"), [("sm_90", "not checked"), ("sm_100", "failed")])
def test_a_missing_kernel_is_excused_only_in_a_binary_for_other_gpus(gpu_farm, other, state):
    flags = [kernel_wheel(gpu_farm, "compute_90", other), *LIKE]
    flags += script(gpu_farm, "exit('no kernel image is available')")
    assert check(gpu_farm, *flags, status=int(state == "failed"))["kernels"] == state


def test_a_torch_that_hangs_is_not_the_wheels_fault(gpu_farm, tmp_path):
    python = empty_python(tmp_path / "like")
    write_files(site_of(python) / "torch", {"__init__.py": HANG, "version.py": "__version__ = '2'"})
    flags = ["--like", python, *script(gpu_farm, "pass"), "--check-timeout", 2]
    result = check(gpu_farm, wheel_of(gpu_farm, {}), *flags)
    assert states(result) == ("passed", "not checked")
    assert "torch did not start within 2 s" in result["reason"]


def test_a_script_saved_on_windows_runs(gpu_farm):
    flags = script(gpu_farm, "\ufeffimport pkg\r\nprint('größer')\r\n")
    result = check(gpu_farm, wheel_of(gpu_farm, {}), *LIKE, *flags)
    assert (states(result), result["output"]) == (PASSED, "größer\n")


def test_a_hang_ends_at_the_limit(gpu_farm):
    flags = [wheel_of(gpu_farm, {}), *LIKE, *script(gpu_farm, HANG), "--check-timeout", 3]
    assert "3 s" in check(gpu_farm, *flags, status=1)["reason"]
    assert not [line for line in gpu_farm.processes().values() if "checker.py" in line]


def test_a_gpu_runs_one_check_at_a_time_whoever_offers_it(farm):
    farm.start_coordinator()
    env = fake_driver(farm.root / "lib", {"Only": 90})
    farm.start_worker(env=env)
    farm.start_worker(env=env)
    wheel = wheel_of(farm, {})
    first = farm.spawn("farmctl", "check", wheel, *LIKE, *script(farm, HANG))
    read_until(first, "checking the wheel")
    second = farm.spawn("farmctl", "check", wheel, *LIKE, *script(farm, "pass"))
    read_until(second, "waiting for a GPU")
    assert not farm.events(2, "check_started")
    farm.ctl("cancel", 1)
    assert "kernels   passed on Only" in second.communicate()[1]


def test_a_driver_or_gpu_that_will_not_do_means_not_checked(farm):
    farm.start_coordinator()
    gpu_worker(farm, {"Dated": 90}, 12080)
    gpu_worker(farm, {"A broken one": 90})
    gpu_worker(farm, {})
    result = check(farm, kernel_wheel(farm, "sm_90"), *LIKE, *script(farm, "pass"))
    assert states(result) == ("passed", "not checked")
    assert result["reason"].split("; ")[0] == (
        "the driver of Dated is too old: it runs CUDA 12.8, and the wheel needs 13.0"
    )
    assert "A broken one failed its self-test: word 777 " in result["reason"]
    assert "the GPU driver does not work: cuInit: the kernel module" in result["reason"]


def test_a_gpu_that_breaks_later_is_not_the_wheels_fault(farm):
    farm.start_coordinator()
    env = fake_driver(farm.root / "lib", {"Tired": 90})
    farm.start_worker(env=env)
    (farm.root / "lib/libnvidia-fault.so").touch()
    result = check(farm, wheel_of(farm, {}), *LIKE, *script(farm, "exit(1)"))
    assert states(result) == ("passed", "not checked")
    assert "Tired failed its self-test" in result["reason"]


def test_the_embedded_worker_asks_for_its_gpus_again_only_when_they_may_have_changed(farm):
    env = fake_driver(farm.root / "lib", {"Known": 90})
    wheel, passing = wheel_of(farm, {}), script(farm, "pass")

    def start_and_check(env):
        """Whether the GPU was remembered, and what its check gave."""
        result = check(farm, wheel, *LIKE, *passing, env=env)
        worker = farm.daemon_pid("worker")
        os.kill(worker, signal.SIGTERM)
        assert ended_within([worker], 30)
        log = (farm.home / "worker.log").read_text()
        (farm.home / "worker.log").unlink()
        return "at an earlier start" in log, result["kernels"]

    assert start_and_check(env) == (False, "passed")
    assert start_and_check(env) == (True, "passed")
    (farm.root / "lib/libcuda.so.1").touch()
    assert start_and_check(env) == (False, "passed")
    env |= {"CUDA_VISIBLE_DEVICES": "0"}
    assert start_and_check(env) == (False, "passed")
    (farm.root / "lib/libnvidia-fault.so").touch()
    assert start_and_check(env) == (True, "not checked")
    assert start_and_check(env) == (False, "not checked")


@pytest.mark.parametrize("victim", ["worker", "coordinator"])
def test_a_check_outlives_its_worker_and_the_coordinator(farm, two_gpus, victim):
    patient = ("--lease-ms", 100_000)
    daemons = {"coordinator": farm.start_coordinator(*patient)}
    daemons["worker"] = farm.start_worker(env=two_gpus)
    farm.start_worker("--gpus", "none")
    wheel = wheel_of(farm, {})
    build = farm.ctl("check", "--detach", wheel, *LIKE, *script(farm, HANG)).stdout.strip()
    wait_until(lambda: farm.events(build, "check_started"), "the check")
    daemons[victim].send_signal(signal.SIGKILL)
    daemons[victim].wait()
    if victim == "worker":
        wait_until(lambda: farm.info()["workers"] == 1, "the worker to be missed")
        farm.start_worker(env=two_gpus)
    else:
        farm.start_coordinator(*patient, port=farm.port)
    wait_until(lambda: len(farm.events(build, "check_started")) == 2, "its second turn")
    assert farm.events(build, "check_started")[1]["data"]["gpu"] == "Old"
    farm.ctl("cancel", build)
    assert farm.ctl("watch", build, check=False).returncode == 130


def test_the_index_follows_the_newest_result_on_each_gpu(farm, tmp_path):
    farm.start_coordinator()
    farm.start_worker("--gpus", "none")
    maker = Maker(farm, tmp_path, sys.executable)
    maker.prepare({})
    report = farm.submit(*maker.command(), cwd=tmp_path)
    build, sha256 = report["id"], report["wheels"][0]["sha256"]
    farm.ctl("publish", build)
    assert listed(farm) == [sha256]

    first = gpu_worker(farm, {"First": 80})
    assert "leaves the index" in check(farm, build, *script(farm, "exit(1)"), status=1)["stderr"]
    assert listed(farm) == []

    first.terminate()
    wait_until(lambda: farm.info()["workers"] == 1, "the worker to leave")
    again = farm.submit(*maker.command(), cwd=tmp_path, check=False)
    assert again["error"]["cause"].startswith("on First, the script failed")
    assert again["wheels"][0]["checks"]["imports"] == "passed"
    second = gpu_worker(farm, {"Second": 90})
    assert states(check(farm, build, *script(farm, "pass"))) == PASSED
    assert "it failed a check" in failure(farm, 2, "publish", build)

    second.terminate()
    wait_until(lambda: farm.info()["workers"] == 1, "the worker to leave")
    gpu_worker(farm, {"First": 80})
    assert states(check(farm, build, *script(farm, "pass"))) == PASSED
    farm.ctl("publish", build)
    assert listed(farm) == [sha256]

    farm.ctl("publish", build, tmp_path / "site")
    manifest = json.loads(next(tmp_path.glob("site/wheels/*/manifest.json")).read_text())
    assert (states(manifest["checks"]), manifest["check"]["gpu"]["name"]) == (PASSED, "First")


def test_a_worker_that_is_being_drained_still_checks_its_build(farm):
    farm.start_coordinator()
    farm.start_worker(name="leaving")
    child = holding_submit(farm, "echo holding; while [ ! -e /wf/src/go ]; do sleep 0.05; done")
    farm.ctl("workers", "drain", "leaving")
    for source in farm.root.glob("leaving/driver/builds/*/*/src"):
        (source / "go").touch()
    [wheel] = json.loads(finish(child, 0)[0])["wheels"]
    assert wheel["checks"]["imports"] == "passed"
