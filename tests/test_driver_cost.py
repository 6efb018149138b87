"""What builds cost the worker that drives them is bounded, and they share it."""

import os
import signal
import time

from comparison import ENDLESS, ENDLESS_FLAGS
from ready_project import LIKE, finish, project, read_until
from shims import preloading

from harness import needs_nvcc, wait_until, write_files

SLOW_TO_DELETE = r"""
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int unlinkat(int dir, const char *name, int flags)
{
    while (!strcmp(name, "slow") && access(getenv("GO"), F_OK))
        usleep(10000);
    return syscall(SYS_unlinkat, dir, name, flags);
}
"""
DEEP_TREE = "import os\nfor _ in range(300): os.mkdir('d'); os.chdir('d')\nos.chmod('..', 0o500)"
FLOOD = """
import os, socket, time
os.chdir(os.environ["FARM_CC_DRIVER"])
calls = [socket.socket(socket.AF_UNIX) for _ in range(110)]
for call in calls:
    call.connect("socket")
print("holding", flush=True)
time.sleep(600)
"""


def with_descriptors(count):
    return ["prlimit", f"--nofile={count}:{count}"]


def test_no_build_waits_for_a_scratch_folder_to_be_deleted_and_none_stays(farm, tmp_path):
    builds, go = farm.root / "box/driver/builds", tmp_path / "go"
    write_files(builds, {"of-a-killed-worker/slow": ""})
    farm.start_coordinator()
    env = preloading(farm, tmp_path, SLOW_TO_DELETE) | {"GO": go}
    farm.start_worker("--slots", 1, name="box", env=env, launcher=with_descriptors(128))
    try:
        folder = write_files(project(farm, "touch slow; python3 deep.py"), {"deep.py": DEEP_TREE})
        assert farm.submit(*LIKE, "--no-check", folder)["state"] == "succeeded"
        assert len(list(builds.iterdir())) == 2
    finally:
        go.touch()
    wait_until(lambda: not list(builds.iterdir()), "the scratch folders to go")


def submit_hung_call(farm, name, words):
    """A build with no sources, and so no scout, whose one compiler call never ends."""
    folder = project(farm, f"cc -wrapper ./hold {words} & cc --version; echo holding; wait", name)
    write_files(folder, {"hold": "#!/bin/sh\nexec sleep 654\n"})
    (folder / "hold").chmod(0o755)
    (folder / "a.c").rename(folder / "a")
    return farm.spawn("farmctl", "submit", "-v", *LIKE, folder)


def hung_calls(farm):
    return sum(words.startswith("sleep 654") for words in farm.processes().values())


def test_the_builds_of_a_worker_share_its_slots(farm):
    farm.start_coordinator()
    farm.start_worker("--slots", 1)
    for child in [submit_hung_call(farm, name, "a -o program") for name in ("one", "two")]:
        read_until(child, "| holding")
    wait_until(lambda: hung_calls(farm), "a link")
    time.sleep(1)
    assert hung_calls(farm) == 1


def test_a_step_waits_for_the_memory_of_a_local_compile(farm):
    farm.start_coordinator()
    farm.start_worker("--slots", 2, "--memory", "3G")
    submit_hung_call(farm, "one", "-x c -c a -o a.o")
    wait_until(lambda: hung_calls(farm), "the compile")
    write_files(farm.work, small_sources(1))
    run = farm.spawn("farmctl", "run", "cc", "-c", "f0.c")
    wait_until(lambda: len(farm.info()["builds"]) == 2 and farm.events(2, "step_started"), "a step")
    time.sleep(1)
    assert not farm.events(2, "step_finished")
    farm.ctl("cancel", 1)
    finish(run, 0)


def count_in_proc(process, folder):
    return len(os.listdir(f"/proc/{process.pid}/{folder}"))


def small_sources(count):
    return {f"f{i}.c": f"int f{i}(void) {{ return {i}; }}\n" for i in range(count)}


def take_the_only_slot(farm, launcher=None):
    """With build 1, so that no compile of build 2 ends."""
    farm.start_coordinator()
    worker = farm.start_worker("--slots", 1, launcher=launcher)
    write_files(farm.work, {"endless.cpp": ENDLESS})
    farm.spawn("farmctl", "run", "c++", *ENDLESS_FLAGS.split(), "-c", "endless.cpp")

    def compilers():
        return [pid for pid, words in farm.processes().items() if "cc1plus" in words]

    wait_until(lambda: farm.info()["builds"] and farm.events(1, "step_started"), "the step")
    os.kill(wait_until(compilers, "the compiler")[0], signal.SIGSTOP)
    return worker


def planned(farm, condition, what):
    def sources():
        events = farm.events(2, "planned") if len(farm.info()["builds"]) == 2 else []
        found = [event["data"]["source"] for event in events]
        return condition(found) and found

    return wait_until(sources, what, pause=0.2)


@needs_nvcc
def test_few_scouted_compiles_run_at_once_and_the_long_ones_do_not_start_last(farm):
    worker = take_the_only_slot(farm, with_descriptors(128))  # a build's limit is then 16
    task = "for f in f*.c; do cc -c $f; done; cc -c large.c; nvcc -arch=sm_80 -c k.cu"
    files = small_sources(60) | {"large.c": "int large;" * 99, "k.cu": "__global__ void k() {}\n"}
    farm.spawn("farmctl", "submit", "--arch=8.0", *LIKE, write_files(project(farm, task), files))
    sources = planned(farm, lambda found: "k.cu" in found and len(found) > 8, "the last plan")
    assert len(sources) <= 8 + 2  # and the real pass's first
    assert count_in_proc(worker, "task") < 60 + os.cpu_count()
    farm.ctl("cancel", 1)
    sources = planned(farm, lambda found: "large.c" in found, "the large source's plan")
    assert sources.index("large.c") < 40


def test_calls_are_let_in_as_the_farm_grows(farm):
    take_the_only_slot(farm)
    write_files(farm.work, small_sources(72))
    farm.spawn("farmctl", "run", "sh", "-c", "for f in f*.c; do cc -c $f & done; wait")
    planned(farm, lambda found: len(found) >= 64, "the first plans")
    time.sleep(1)
    assert len(farm.events(2, "planned")) == 64
    farm.start_worker("--slots", 17, "--sandbox", "none")  # it can run none of them
    planned(farm, lambda found: len(found) == 72, "the other plans")


def test_a_flood_of_connections_leaves_descriptors_for_a_neighbour(farm):
    farm.start_coordinator()
    worker = farm.start_worker("--slots", 1, launcher=with_descriptors(128))
    folder = write_files(project(farm, "python3 flood.py"), {"flood.py": FLOOD})
    read_until(farm.spawn("farmctl", "submit", "-v", *LIKE, folder), "| holding")
    report = farm.submit(*LIKE, "--no-check", project(farm, "cc -c a.c", "neighbour"))
    assert report["compiles"]["ran"] == 1
    assert count_in_proc(worker, "task") < 60 + os.cpu_count()
