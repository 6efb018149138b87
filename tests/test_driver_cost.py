"""What builds cost the worker that drives them is bounded, and they share it."""

import time

from ready_project import LIKE, finish, project, read_until
from shims import preloading

from harness import wait_until, write_files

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


def test_the_builds_of_a_worker_share_its_slots(farm):
    farm.start_coordinator()
    farm.start_worker("--slots", 1)

    def running():
        return [words for words in farm.processes().values() if words.startswith("sleep 65")]

    children = []
    for number in "12":
        task = f"cc -wrapper ./hold a.o -o a & cc --version; echo holding; wait # {number}"
        folder = write_files(project(farm, task, number), {"hold": "#!/bin/sh\nexec sleep 654\n"})
        (folder / "hold").chmod(0o755)
        (folder / "a.c").rename(folder / "a.o")  # with no sources it has no scout
        children.append(farm.spawn("farmctl", "submit", "-v", *LIKE, folder))
    for child in children:
        read_until(child, "| holding")
    wait_until(running, "a link")
    time.sleep(1)
    assert len(running()) == 1
    for number in 1, 2:
        farm.ctl("cancel", number)
    for child in children:
        finish(child, 130)
