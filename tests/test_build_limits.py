"""The limits of a build, and what a sandbox keeps of the kernel, on root's workers and a user's."""

import sys
import textwrap

import pytest
from native_project import public_python
from ready_project import failure, finish, project, read_until
from secure_farm import SecureFarm

from harness import Farm, open_the_way

# The scout's object is a placeholder, which is no ELF file.
IN_SCOUT = "cc -c a.c; if ! grep -q ELF a.o; then {}; exit; fi; "


def python(code):
    return f"python3 - <<'END'\n{textwrap.dedent(code)}\nimport time; time.sleep(654)\nEND\n"


@pytest.fixture(scope="module", params=["root", "user"])
def limited(request, tmp_path_factory, choose_workers_user):
    farm = choose_workers_user(Farm(tmp_path_factory.mktemp("farm")), request.param)
    farm.like = ["--like", public_python(open_the_way(farm.root) / "python"), "--no-check"]
    farm.start_coordinator()
    farm.start_worker()
    yield farm
    farm.stop()


def build(farm, task, *flags):
    folder = project(farm, task, f"project-{next(farm.serial)}")
    return farm.submit(folder, *farm.like, *flags, check=False)


def assert_stopped(report, flag):
    assert report["state"] == "failed"
    said = " ".join(report["error"].values())
    assert f"passed its limit on {flag.removeprefix('--max-')} ({flag} " in said
    assert f"raise it with `farmctl submit {flag}`" in said


PAST = {
    "time": ("--max-time=3s", "while sleep 0.2; do echo busy; done"),
    "silence": ("--max-silence=2s", "echo once; sleep 654"),
    "output": ("--max-output=1M", "yes"),
    "processes": (
        "--max-processes=60",
        "for i in $(seq 99); do (setsid sleep 654 &); done; sleep 654",
    ),
    "threads": (
        "--max-processes=60",
        python("""
        import threading, time
        for _ in range(99): threading.Thread(target=time.sleep, args=[654]).start()
        """),
    ),
    "memory": ("--max-memory=150M", python("held = b'x' * (200 << 20)")),
    "shared memory": ("--max-memory=100M", "head -c 150M /dev/zero > /dev/shm/x; sleep 654"),
    "memfd": (
        "--max-memory=100M",
        python("import os; os.posix_fallocate(os.memfd_create('x'), 0, 150 << 20)"),
    ),
    "disk": ("--max-disk=50M", "head -c 60M /dev/zero > /tmp/x; sleep 654"),
    "sparse file": ("--max-disk=50M", "truncate -s 60M x; sleep 654"),
    "empty files": ("--max-disk=8M", "seq 3000 | xargs touch; sleep 654"),
    "deleted file": ("--max-disk=50M", "exec 5> x; rm x; head -c 60M /dev/zero >&5; sleep 654"),
}


@pytest.mark.parametrize("case", PAST)
def test_a_build_past_a_limit_ends_with_its_name(limited, case):
    flag, task = PAST[case]
    assert_stopped(build(limited, task, flag), flag.partition("=")[0])
    assert not [command for command in limited.processes().values() if "654" in command]


def test_its_steps_stay_cached_and_its_neighbour_goes_on(limited):
    waiting = project(limited, "echo holding; sleep 654", "neighbour")
    neighbour = limited.spawn("farmctl", "submit", "-v", "--json", *limited.like, waiting)
    read_until(neighbour, "| holding")
    task = "echo 'int unique;' > b.c; cc -c b.c; grep -q ELF b.o; seq 300000"
    stopped = build(limited, task, "--max-output=1M")
    assert_stopped(stopped, "--max-output")
    assert limited.info()["builds"][1]["state"] == "running"
    again = build(limited, task)
    assert (again["state"], again["compiles"]["cached"]) == ("succeeded", 1)
    neighbour.terminate()
    finish(neighbour, 130)


def test_shared_pages_count_once(limited):
    task = python("""
    import os, time
    held = b'x' * (60 << 20)
    children = [os.fork() or (time.sleep(1.5), os._exit(0)) for _ in range(8)]
    for child in children: os.waitpid(child, 0)
    raise SystemExit
    """)
    assert build(limited, task, "--max-memory=300M")["state"] == "succeeded"


def test_a_compile_under_way_is_no_silence(limited):
    task = "mkfifo slow.h; (sleep 5; echo > slow.h) & cc -E -include slow.h a.c -o a.i"
    assert build(limited, task, "--max-silence=3s")["state"] == "succeeded"


@pytest.mark.parametrize(
    ("flag", "excess"), [("--max-output=1M", "yes"), ("--max-memory=150M", "python3 hog.py")]
)
def test_a_scout_past_a_limit_costs_only_itself(limited, flag, excess):
    task = "echo \"held = b'x' * (200 << 20); import time; time.sleep(654)\" > hog.py\n"
    assert build(limited, task + IN_SCOUT.format(excess) + "sleep 2", flag)["state"] == "succeeded"


def test_a_step_has_the_limits_of_its_build(limited):
    source = 'asm(".rept 99999\\n.warning \\"' + "much " * 20 + '\\"\\n.endr");'
    report = build(limited, f"cat > b.c <<'END'\n{source}\nEND\ncc -c b.c", "--max-output=1M")
    assert_stopped(report, "--max-output")
    assert "a step passed" in " ".join(report["error"].values())


KERNEL = """
import ctypes, os, platform, re, stat
def may_change(path):
    try: os.chmod(path, stat.S_IMODE(os.stat(path).st_mode))  # to the mode that it has
    except OSError: return os.path.isfile(path) and os.access(path, os.W_OK)
    return True
files = [os.path.join(at, name) for at, _, names in os.walk("/proc/sys") for name in names]
files += [entry.path for entry in os.scandir("/proc") if entry.is_file(follow_symlinks=False)]
# An ordinary user may change the settings of the sandbox's own IPC and PID namespaces.
own = re.compile(r"/mqueue/|/kernel/(.*msg|sem|shm|ns_last_pid|pid_max)" if os.getuid() else "^$")
files = [path for path in files if not own.search(path)]
devices = ["/dev/null", "/dev/zero", "/dev/urandom", "/dev/tty", "/proc/self/fd/0"]
assert len(files) > 50
open_to_us = [path for path in files + devices if may_change(path)]
assert not open_to_us, open_to_us
status = dict(line.split(":") for line in open("/proc/self/status"))
assert {int(status[name], 16) for name in status if name.startswith("Cap")} == {0}
libc = ctypes.CDLL(None)
KEYCTL, NEW_USER = {"x86_64": 250, "aarch64": 219}[platform.machine()], 0x10000000
assert libc.syscall(KEYCTL, 0, ctypes.c_long(-4), 0) == -1 and libc.unshare(NEW_USER) == -1
open("/dev/null", "w").write("devices can be used,")
open("/proc/self/comm", "w").write("threads named")
os.openpty()
"""


def test_a_build_can_change_nothing_of_the_kernels(limited):
    report = build(limited, f"cat > kernel.py <<'END'\n{KERNEL}\nEND\npython3 kernel.py")
    assert report["state"] == "succeeded", limited.ctl("logs", report["id"]).stdout


@pytest.mark.parametrize("flag", ["--max-time=5", "--max-disk=0", "--max-processes=many"])
def test_a_malformed_limit_is_refused(farm, flag):
    assert f"{flag.partition('=')[0]} takes" in failure(farm, 2, "submit", ".", flag)
    coordinator = farm.spawn("farm-coordinator", flag)
    assert f"{flag.partition('=')[0]} takes" in finish(coordinator, 2)[1]


def test_the_operators_limits_hold_for_all_and_the_defaults_for_untrusted_tokens(farm):
    secure = SecureFarm(farm, "--max-silence=1s", "--max-output=100K", "--max-time=1h")
    farm.start_worker()
    folder, untrusted = project(farm, "sleep 654"), secure.user(secure.token("untrusted"))
    assert_stopped(farm.submit(folder, "--like", sys.executable, check=False), "--max-silence")
    assert "allows --max-time 1h at most" in failure(farm, 2, "submit", folder, "--max-time=2h")
    assert "--max-output 100K at most" in failure(farm, 2, "submit", folder, "--max-output=1M")
    said = failure(farm, 2, "submit", folder, "--max-disk=1T", env=untrusted)
    assert "untrusted token cannot set --max-disk" in said

    (folder / "loud.c").write_text(f"#warning {'much ' * 6000}\n")
    done = farm.run("for i in $(seq 40); do cc -c loud.c -DN=$i; done", folder, untrusted, False)
    assert done.returncode != 0
    assert "passed its limit on output" in done.stderr.splitlines()[-2]
    assert_stopped(farm.info()["builds"][0], "--max-output")
