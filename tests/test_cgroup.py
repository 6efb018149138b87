"""The hard limit on steps, under a kernel of the test's own, since it needs a whole cgroup tree.

FARM_TEST_UML names a user-mode Linux, such as linux.uml of Debian's user-mode-linux.
"""

import os
import subprocess

import pytest

from harness import BIN, TIMEOUT, write_files

UML = os.environ.get("FARM_TEST_UML")

# It takes far more than 100 MiB to compile.
HUNGRY = """
struct Table {
    int a[1500000];
    constexpr Table() : a() { for (int i = 0; i < 1500000; i++) a[i] = i; }
};
constexpr Table table;
int get() { return table.a[5]; }
"""

# Process 1. As systemd would, it hands one cgroup to a user who has no other rights.
INIT = """#!/bin/sh
cd "$(dirname "$0")"
exec > report 2>&1
export PATH=/mnt/bin:/usr/bin:/bin FARM_HOME=/mnt/home
mount -t proc proc /proc; mount -t sysfs sys /sys
mount -t tmpfs tmp /mnt; cp -r bin *.cpp /mnt; cd /mnt; mount -t tmpfs tmp /tmp
C=/sys/fs/cgroup
mount -t cgroup2 -o nsdelegate none $C
echo +memory > $C/cgroup.subtree_control
mkdir $C/farm; chown -R nobody $C/farm /mnt
user="setpriv --reuid nobody --regid nogroup --clear-groups"
$user farm-coordinator &
sh -c "echo 0 > $C/farm/cgroup.procs; exec $user farm-worker --memory 100M" &
export FARM_COORDINATOR=unix:$FARM_HOME/coordinator/socket
until $user farmctl status --json 2>/dev/null | grep -q '"workers": *1'; do sleep 1; done
run="$user farmctl run -q --require-farm -- g++ -c"
$run -fconstexpr-loop-limit=2000000 -fconstexpr-ops-limit=999999999 hungry.cpp; echo "hungry: $?"
$run small.cpp; echo "small: $?"
grep oom_kill $C/farm/steps/memory.events
echo o > /proc/sysrq-trigger; sleep 60
"""


@pytest.mark.skipif(not UML, reason="FARM_TEST_UML names no user-mode Linux")
def test_steps_are_held_to_the_workers_memory_without_root(tmp_path):
    write_files(tmp_path, {"init": INIT, "hungry.cpp": HUNGRY, "small.cpp": "int a = 1;\n"})
    (tmp_path / "init").chmod(0o755)
    subprocess.run(["cp", "-rL", BIN, tmp_path / "bin"], check=True)
    boot = ["mem=1500M", "rootfstype=hostfs", "rw", "quiet", f"init={tmp_path}/init"]
    subprocess.run(
        [UML, *boot, f"uml_dir={tmp_path}"],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        timeout=TIMEOUT,
        check=False,
    )
    report = (tmp_path / "report").read_text()
    assert "a cgroup limits all steps together to 100" in report, report
    assert "was killed 4 times" in report, report
    assert "small: 0" in report and "oom_kill 4" in report, report
