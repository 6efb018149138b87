"""Wheels for aarch64 from a farm that has only x86_64 workers."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from checking import fake_driver, script
from emulation import cpus_in, needs_cross_tools, plain_project
from native_project import CPU, run
from package_index import PackageIndex
from ready_project import failure, project

from harness import ROOT, SAMPLE, find, slow, slow_case, write_files

pytestmark = pytest.mark.skipif(CPU != "x86_64", reason="this machine is not x86_64")
CROSS = ("--platform", "aarch64")


def emulated(farm, wheel, folder, code):
    """What the code prints in the farm's own aarch64 Python, beside the unpacked wheel."""
    zipfile.ZipFile(wheel["path"]).extractall(folder)
    [program] = find(farm.home, "toolchains/*/bin/python3.*.aarch64")
    return run(program.with_suffix(""), "-c", code, cwd=folder).strip()


def path_without(folder, names):
    """A PATH with all of the system's programs but these."""
    folder.mkdir()
    for path in Path("/usr/bin").iterdir():
        if not path.name.startswith(names):
            (folder / path.name).symlink_to(path)
    return {"PATH": folder}


@slow
@needs_cross_tools
def test_the_sample_computes_under_qemu(module_farm, tmp_path):
    report = module_farm.submit(SAMPLE, *CROSS, "--arch", "9.0", cwd=tmp_path)
    [wheel] = report["wheels"]
    assert report["compiles"] == {"total": 3, "cached": 0, "ran": 3, "passed_through": 0}
    assert report["environment"]["cross"] and cpus_in(wheel) == ["aarch64"]
    assert wheel["name"].endswith(
        f"manylinux_{wheel['audit']['glibc'].replace('.', '_')}_aarch64.whl"
    )
    assert wheel["checks"] == {"imports": "passed", "kernels": "not checked"}
    assert "under qemu" in wheel["check"]["notes"][0]
    code = "import farm_sample as s, platform; print(platform.machine(), s.block_count(1000))"
    assert emulated(module_farm, wheel, tmp_path / "site", code) == "aarch64 4"
    assert module_farm.submit(SAMPLE, *CROSS, "--arch", "9.0", cwd=tmp_path)["cached"]


@slow
@needs_cross_tools
def test_two_platforms_share_one_index_and_two_farms_agree(module_farm, other_farm, tmp_path):
    folder = plain_project(tmp_path / "plain")
    done = module_farm.ctl("submit", "--json", folder, "--platform", "amd64,arm64", cwd=tmp_path)
    builds = json.loads(done.stdout)["builds"]
    assert [build["asked"]["platform"] for build in builds] == ["x86_64", "aarch64"]
    assert "  aarch64  " in done.stderr[done.stderr.index("PLATFORM") :]
    wheels = [build["wheels"][0] for build in builds]
    for build in builds:
        module_farm.ctl("publish", build["id"])
    index = json.loads(module_farm.ctl("index", "--json").stdout)["wheels"]
    rows = [row for row in index if row["sha256"] in [wheel["sha256"] for wheel in wheels]]
    assert len(rows) == 2 and rows[0]["index"] == rows[1]["index"]

    [elsewhere] = other_farm.submit(folder, *CROSS)["wheels"]
    assert (elsewhere["sha256"], cpus_in(elsewhere)) == (wheels[1]["sha256"], ["aarch64"])


@slow
@needs_cross_tools
@pytest.mark.parametrize("name", ["setuptools-ninja", "cmake", "meson"])
def test_build_systems(module_farm, tmp_path, name):
    for part in "common", name:
        shutil.copytree(ROOT / "tests/projects" / part, tmp_path / "project", dirs_exist_ok=True)
    recipe = {"source": {"path": "project"}, "requires": ["ninja", "cmake"]}
    write_files(tmp_path, {"recipe.yaml": json.dumps(recipe)})
    report = module_farm.submit("recipe.yaml", *CROSS, "--arch", "8.0", cwd=tmp_path)
    [wheel] = report["wheels"]
    assert (report["compiles"]["total"], report["pass_through_reasons"]) == (2, {})
    assert cpus_in(wheel) == ["aarch64"] and wheel["audit"]["arch"]
    if name == "cmake":  # it links CUDA's shared runtime, and does not require it
        assert "libcudart.so" in wheel["check"]["reason"]
    else:
        assert wheel["checks"]["imports"] == "passed"


@slow
@needs_cross_tools
def test_the_backend_sees_an_aarch64_machine(module_farm):
    task = """
        test "$(uname -m)" = aarch64
        python -c 'import subprocess, sys; subprocess.run([sys.executable, "-c",
            "import platform; assert platform.machine() == \\"aarch64\\""], check=True)'
        echo 'int main(void) { return (char)-1 < 0; }' | cc -xc - -o unsigned
        /wf/compilers/run ./unsigned
    """
    done = module_farm.ctl("submit", "-v", project(module_farm, task), *CROSS)
    assert "LD_PRELOAD" not in done.stderr


@slow
@needs_cross_tools
def test_what_python_reads_of_the_machine_is_in_the_build_key(farm, tmp_path):
    """The lib beside a compiler's bin is a folder that builds see, and that a test can write to."""
    prefix = write_files(tmp_path / "prefix", {"bin/clang": ""})
    lib = write_files(prefix / "lib", {"note": "one", "notes/a": ""})
    (prefix / "bin/clang").chmod(0o755)
    farm.env["PATH"] = f"{prefix}/bin:{farm.env['PATH']}"
    reads = f"import os; open('{lib}/note').read(); os.listdir('{lib}/notes')"
    args = [plain_project(tmp_path / "plain", reads), *CROSS, "--no-check"]
    assert [farm.submit(*args)["cached"] for _ in range(2)] == [False, True]
    for change in {"note": "two"}, {"notes/b": ""}:
        write_files(lib, change)
        assert not farm.submit(*args)["cached"]


@slow
@needs_cross_tools
def test_a_torch_without_cuda_is_pointed_out(module_farm, sample):
    with PackageIndex() as index:
        index.add_torch("2.9.1")
        flags = ["--torch", "2.9.1", "--torch-index", index.url, "--arch", "9.0", "--no-check"]
        done = module_farm.ctl("submit", sample, *CROSS, *flags)
    assert "torch 2.9.1 for aarch64 has no CUDA" in done.stderr


@slow
@needs_cross_tools
def test_a_gpu_of_the_other_type_neither_checks_nor_chooses(farm, tmp_path):
    farm.start_coordinator()
    farm.start_worker(env=fake_driver(tmp_path / "driver", {"Old": 86}))
    report = farm.submit(plain_project(tmp_path / "plain"), *CROSS, *script(farm, "pass"))
    [wheel] = report["wheels"]
    assert wheel["checks"] == {"imports": "passed", "kernels": "not checked"}
    assert wheel["check"]["reason"] == "a GPU worker is x86_64, and the wheel is for aarch64"
    assert report["environment"]["arch"] != ["8.6"]


@needs_cross_tools
@pytest.mark.parametrize(
    ("missing", "package"),
    [("qemu-aarch64", "qemu-user"), slow_case("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu")],
)
def test_a_missing_tool_is_named_with_its_package(farm, tmp_path, missing, package):
    env = path_without(tmp_path / "bin", missing)
    text = failure(farm, 2, "submit", project(farm), *CROSS, env=env)
    assert f"it lacks {missing}\n" in text and f"install {package} on it" in text


@slow
@needs_cross_tools
def test_the_worker_that_has_the_tools_drives(farm, tmp_path):
    farm.start_coordinator()
    farm.start_worker("--slots", 8, name="bare", env=path_without(tmp_path / "bin", "qemu-"))
    farm.start_worker("--slots", 1, name="equipped")
    build = farm.submit(project(farm), *CROSS)["id"]
    assert [event["data"]["worker"] for event in farm.events(build, "started")] == ["equipped"]


@needs_cross_tools
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--like", sys.executable], "--like cannot be combined with --platform aarch64"),
        (["--manylinux", "2_28"], "--manylinux needs an aarch64 worker"),
        slow_case(["--cuda", "12.8"], "CUDA 12.8 needs an aarch64 worker"),
    ],
)
def test_what_only_a_native_worker_can_do_is_refused(module_farm, flags, message):
    assert message in failure(module_farm, 2, "submit", project(module_farm), *CROSS, *flags)


def test_a_build_that_no_worker_can_take_does_not_wait(farm):
    text = failure(farm, 2, "submit", project(farm), *CROSS, "--sandbox", "none")
    assert "no worker can build for aarch64" in text and "needs a sandbox" in text
