"""`farmctl cache export` and `import`: one CI job hands its cache to the next."""

import io
import os
import random
import shutil
import signal
import subprocess
import tarfile

import pytest
from cache_project import cache, compile_all, last_steps, reasons, stop_daemons, write_source
from ready_project import LIKE, failure, finish, project, read_until
from relay import Relay

from harness import TIMEOUT, needs_nvcc, slow, wait_until, write_files


def check_out_again(folder):
    """The same files at the same path, with new inodes and times."""
    old = folder.rename(folder.with_name("old"))
    shutil.copytree(old, folder, copy_function=shutil.copy)


def test_the_next_job_hits_in_a_new_home_and_checkout(farm, other_farm, tmp_path):
    write_source(farm.work, "a", 3_000_000)
    write_source(farm.work, "b")
    compile_all(farm, "a", "b")
    folder = project(farm, "cc -c a.c")
    wheel = farm.submit(folder, *LIKE)["wheels"][0]
    archive = tmp_path / "cache.tar.zst"
    exported = cache(farm, "export", archive)
    # Three compiles, their steps, a build, its lock, and the two records that pin the farm's tools.
    assert exported["entries"] == 10
    assert os.listdir(tmp_path) == [archive.name]

    check_out_again(farm.work)
    other_farm.start_coordinator()
    other_farm.start_worker()
    for _ in range(2):
        assert cache(other_farm, "import", archive) == exported
    assert cache(other_farm, "export", archive) == exported
    assert compile_all(other_farm, "a", "b", cwd=farm.work) == []
    report = other_farm.submit(folder, *LIKE)
    assert (report["cached"], report["wheels"][0]["sha256"]) == (True, wheel["sha256"])

    other_farm.run("cc -O1 -c b.c", cwd=farm.work)
    assert reasons(other_farm) == [{"kind": "flags", "removed": [], "added": ["-O1"]}]
    assert "against an imported result" in other_farm.ctl("explain").stdout
    assert cache(other_farm, "forget", "a.c")["steps"] == 2


@slow
def test_an_archive_of_many_pages_and_what_damage_leaves_of_it(farm, other_farm, tmp_path):
    write_source(farm.work, "a")
    farm.run("for n in $(seq 70); do cc -c a.c -Da=a$n; done")
    archive = tmp_path / "cache"
    assert cache(farm, "export", archive)["entries"] == 140
    assert cache(other_farm, "import", archive)["entries"] == 140
    cache(other_farm, "gc", "--to", "0")

    plain = subprocess.run(["zstd", "-dc", archive], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        pages = [member for member in tar if member.name.startswith("entries/")]
        members = [tar.getmembers()[1], pages[0], pages[1]]
    for member, intact in zip(members, [0, 0, 128], strict=True):
        flipped = bytearray(plain)
        flipped[member.offset_data + member.size // 2] ^= 1
        for damaged in [flipped, plain[: member.offset], plain[: member.offset_data + 1]]:
            archive.write_bytes(damaged)
            message = failure(other_farm, 2, "cache", "import", archive)
            assert "is damaged" in message
            assert f"the {intact} intact entries" in message
            entries = cache(other_farm, "stats")["entries"]
            assert entries["compiles"] + entries["steps"] == intact
    other_farm.ctl("cache", "verify")


def tar_of(*members):
    """Only the headers of (name, size) pairs."""
    infos = [tarfile.TarInfo(name) for name, _ in members]
    for info, (_, size) in zip(infos, members, strict=True):
        info.size = size
    return b"".join(info.tobuf(tarfile.PAX_FORMAT) for info in infos) + bytes(1024)


START = ("wheelfarm-cache-1", 0)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "no archive of a cache"),
        (b"text\n" * 1000, "no archive of a cache"),
        (tar_of(("wheelfarm-cache-2", 0)), "has format 2"),
        (tar_of(START, ("../escaped", 0)), "does not belong"),
        (tar_of(START, (f"blobs/{'0' * 64}/{1 << 40}", 1 << 40)), "over 16 GiB"),
        (tar_of(START, (f"entries/{'0' * 64}/{1 << 30}", 1 << 30)), "over 4 MiB"),
    ],
    ids=["empty", "text", "newer", "foreign", "huge-blob", "huge-page"],
)
def test_what_is_no_archive_is_refused(shared_farm, tmp_path, content, named):
    (tmp_path / "cache").write_bytes(content)
    assert named in failure(shared_farm, 2, "cache", "import", tmp_path / "cache")


def test_bad_paths(shared_farm, tmp_path):
    assert "No such file" in failure(shared_farm, 2, "cache", "import", tmp_path / "missing")
    assert "No such file" in failure(shared_farm, 2, "cache", "export", tmp_path / "missing/cache")
    assert "not a regular file" in failure(shared_farm, 2, "cache", "export", tmp_path)


def test_an_interrupted_export_leaves_only_the_earlier_file(farm):
    farm.start_coordinator()
    farm.start_worker()
    (farm.work / "noise").write_bytes(random.Random(1).randbytes(2 << 20))
    write_files(farm.work, {"a.s": '.incbin "noise"\n'})
    farm.run("cc -c a.s")
    file = write_files(farm.root / "out", {"cache": "earlier"}) / "cache"
    with Relay(farm.port) as relay:
        relay.at("down", 1 << 20, relay.flowing.clear)
        env = {"FARM_COORDINATOR": relay.address}
        child = farm.spawn("farmctl", "cache", "export", file, env=env)
        wait_until(lambda: not relay.flowing.is_set(), "the export to be half done")
        child.send_signal(signal.SIGINT)
        finish(child, 130)
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "earlier")


def test_export_leaves_out_what_is_damaged(farm, other_farm, tmp_path):
    write_source(farm.work, "a", 3_000_000)
    write_source(farm.work, "b")
    compile_all(farm, "a", "b")
    stop_daemons(farm)
    size = (farm.work / "a.o").stat().st_size
    (blob,) = (p for p in farm.home.glob("coordinator/store/blobs/*/*") if p.stat().st_size == size)
    blob.chmod(0o644)
    blob.write_bytes(bytes(size))
    report = cache(farm, "export", tmp_path / "cache")
    assert (report["entries"], report["skipped"]) == (2, 2)
    cache(other_farm, "import", tmp_path / "cache")
    assert compile_all(other_farm, "a", "b", cwd=farm.work) == ["a"]


@slow
@needs_nvcc
def test_a_job_that_ran_out_of_time_goes_on_in_mid_compile(farm, other_farm, tmp_path):
    def finished_steps():
        return [event["data"] for event in farm.events(1, "step_finished")]

    # The host compile, which is the last step, waits for ever once no worker has a sandbox.
    farm.start_coordinator()
    sandboxed = farm.start_worker()
    farm.start_worker("--sandbox", "none")
    write_files(farm.work, {"k.cu": "__global__ void k(int *p) { *p = 7; }\n"})
    command = "nvcc -arch=sm_90 -c k.cu"
    script = f"echo holding >&2; read _; exec {command}"
    run = farm.spawn("farmctl", "run", "sh", "-c", script, stdin=subprocess.PIPE)
    read_until(run, "holding")
    sandboxed.terminate()
    sandboxed.wait()
    print(file=run.stdin, flush=True)
    wait_until(lambda: len(finished_steps()) == 4, "the device steps")
    run.terminate()
    assert run.wait(TIMEOUT) != 0
    done = {step["tool"]: 1 for step in finished_steps()}
    assert cache(farm, "export", tmp_path / "cache")["entries"] == 4

    check_out_again(farm.work)
    cache(other_farm, "import", tmp_path / "cache")
    other_farm.run(command, cwd=farm.work)
    assert last_steps(other_farm) == {"cached": done, "ran": {"host": 1}}
    resumed = (farm.work / "k.o").read_bytes()
    cache(other_farm, "forget", "k.cu")
    assert other_farm.run(command, cwd=farm.work).report["steps"]["cached"] == {}
    assert (farm.work / "k.o").read_bytes() == resumed
