"""kernels/sample from its folder to an imported module, with the real nvcc and g++."""

import shutil
import subprocess
import sys
import zipfile

from ready_project import LIKE, failure

from harness import needs_nvcc

pytestmark = needs_nvcc
OPTIONS = (*LIKE, "--arch", "8.0;9.0")


def counts(cached, ran):
    return {"total": 3, "cached": cached, "ran": ran, "passed_through": 0}


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_build_does_only_what_its_edit_needs(farm, other_farm, sample, tmp_path):
    cold = farm.submit(sample, *OPTIONS)
    assert cold["compiles"] == counts(cached=0, ran=3)
    steps = {"g++": 1, "cudafe++": 2, "cicc": 4, "ptxas": 4, "fatbinary": 2, "host": 2}
    assert cold["steps"]["ran"] == steps
    [wheel] = cold["wheels"]
    zipfile.ZipFile(wheel["path"]).extractall(tmp_path / "site")
    subprocess.run([sys.executable, "-c", "import farm_sample"], cwd=tmp_path / "site", check=True)

    copy = shutil.copytree(sample, tmp_path / "another folder/copy")
    elsewhere = other_farm.submit(copy, *OPTIONS)
    assert elsewhere["steps"]["ran"] == steps
    assert elsewhere["wheels"][0]["sha256"] == wheel["sha256"]

    again = farm.submit(copy, *OPTIONS)
    assert (again["cached"], again["compiles"]) == (True, counts(cached=3, ran=0))
    assert again["wheels"][0]["sha256"] == wheel["sha256"]

    assert "  saved  " not in farm.ctl("submit", copy, *OPTIONS).stderr

    replace_in(sample / "README.md", "# ", "# The ")
    reworded = farm.submit(sample, *OPTIONS)
    assert (reworded["cached"], reworded["compiles"]) == (False, counts(cached=3, ran=0))
    assert (reworded["steps"]["ran"], reworded["links"]["cached"]) == ({}, 1)

    with (sample / "csrc/saxpy.cu").open("a") as source:
        source.write("__global__ void clear(float *x) { *x = 0; }\n")
    edited = farm.submit(sample, *OPTIONS)
    assert edited["compiles"] == counts(cached=2, ran=1)
    assert edited["steps"]["ran"] == {
        "cudafe++": 1,
        "cicc": 2,
        "ptxas": 2,
        "fatbinary": 1,
        "host": 1,
    }
    assert edited["wheels"][0]["sha256"] != wheel["sha256"]


def test_a_compile_error_shows_message_file_and_architecture(farm, sample):
    with (sample / "csrc/saxpy.cu").open("a") as source:
        source.write('__global__ void hopper() { asm volatile("fence.proxy.async;"); }\n')
    text = failure(farm, 1, "submit", sample, *OPTIONS)
    assert "requires .target sm_90 or higher" in text
    assert "ptxas failed on csrc/saxpy.cu for sm_80" in text


def test_debug_info_is_made_only_on_request_and_the_wheel_is_the_same(farm, sample):
    replace_in(sample / "setup.py", '"-O2"', '"-O2", "-g"')
    options = (*LIKE, "--arch", "8.0", "--no-check")
    lean = farm.submit(sample, *options)
    assert lean["wheels"][0]["audit"]["compiles_without_debug_info"] == 3
    compiles = [event["data"] for event in farm.events(lean["id"], "compile")]
    assert all(c.get("without_debug_info", False) == (c["kind"] == "compile") for c in compiles)

    [wheel] = farm.submit(sample, *options, "--debug-info")["wheels"]
    assert wheel["audit"]["compiles_without_debug_info"] == 0
    assert wheel["sha256"] == lean["wheels"][0]["sha256"]
    with zipfile.ZipFile(farm.work / wheel["audit"]["debug_info"]["path"]) as symbols:
        assert b".debug_line" in symbols.read(symbols.namelist()[0])
