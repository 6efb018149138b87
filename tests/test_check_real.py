"""Real kernels on a real GPU."""

import os
import subprocess
import sys

import pytest
from checking import check, states

from harness import BIN, needs_nvcc

pytestmark = needs_nvcc


@pytest.fixture(scope="module")
def capability():
    found = subprocess.run([BIN / "farm-gpu", "list"], capture_output=True, text=True)
    lines = found.stdout.splitlines()
    if len(lines) < 2:
        pytest.skip(f"there is no GPU: {found.stderr.strip()}")
    return int(lines[1].split("\t")[1])


def submit_sample(farm, sample, *flags):
    flags = ["--like", sys.executable, "--check", sample / "check.py", *flags]
    return farm.submit(sample, *flags, check=False)


def test_the_sample_passes_and_a_wrong_kernel_fails(capability, farm, sample):
    [wheel] = submit_sample(farm, sample, "--require-gpu")["wheels"]
    assert states(wheel["checks"]) == ("passed", "passed"), wheel["check"]
    assert wheel["check"]["gpu"]["arch"] == f"{capability // 10}.{capability % 10}"

    kernel = sample / "csrc/saxpy.cu"
    kernel.write_text(kernel.read_text().replace("x[i] + y[i]", "x[i] - y[i]"))
    report = submit_sample(farm, sample)
    assert states(report["wheels"][0]["checks"]) == ("passed", "failed")
    assert "saxpy is wrong" in report["error"]["cause"]


def test_a_wheel_for_another_gpu_is_not_checked(capability, farm, sample):
    other = "9.0" if capability // 10 == 8 else "8.0"
    [wheel] = submit_sample(farm, sample, "--arch", other)["wheels"]
    assert states(wheel["checks"]) == ("passed", "not checked")
    assert f"the wheel has code for {other}, and " in wheel["check"]["reason"]


@pytest.mark.usefixtures("capability")
@pytest.mark.parametrize("recipe", ["causal-conv1d-1.7.0", "torch-scatter-2.1.2"])
def test_a_recipes_wheel_passes(farm, recipe):
    if not (python := os.environ.get("FARM_TEST_TORCH")):
        pytest.skip("FARM_TEST_TORCH names no Python that has torch")
    flags = ["--like", python]
    if sdists := os.environ.get("FARM_TEST_SDISTS"):
        name, _, version = recipe.rpartition("-")
        flags += ["--source", f"{sdists}/{name.replace('-', '_')}-{version}.tar.gz"]
    build = farm.ctl("submit", "--detach", recipe, *flags).stdout.strip()
    assert farm.spawn("farmctl", "watch", build, stderr=None).wait() == 0
    assert states(check(farm, build, "--require-gpu")) == ("passed", "passed")
