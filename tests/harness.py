"""Runs the real programs in a home of their own, and checks that they leave nothing behind."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("FARM_TEST_BIN", ROOT / "build/bin")).resolve()
SAMPLE = ROOT / "kernels/sample"
TIMEOUT = 600  # seconds; it only keeps a hang from lasting for ever
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error:")

# Pythons do not come from the package index. This holds for all that a test starts, through a farm
# or not, and whichever variables the test drops.
NO_DOWNLOADS = {"UV_PYTHON_DOWNLOADS": "never"}
os.environ.update(NO_DOWNLOADS)

ORDINARY_ID = 54321
AS_ORDINARY = ["setpriv", f"--reuid={ORDINARY_ID}", f"--regid={ORDINARY_ID}", "--clear-groups"]

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc on PATH")
slow = pytest.mark.skipif(not os.environ.get("FARM_TEST_SLOW"), reason="needs ./dev test --all")


def slow_case(*values):
    return pytest.param(*values, marks=slow)


def wait_until(condition, what, timeout=120, pause=0.01):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def write_files(folder, files):
    """Writes {relative path: text} below a folder, and returns the folder."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def find(folder, ending):
    """The paths below a folder that end in this pattern. Unlike Path.rglob, it bears with folders
    that vanish on the way, as they do in the home of a running farm."""
    paths = (Path(at, name) for at, folders, files in os.walk(folder) for name in folders + files)
    return [path for path in paths if path.match(ending)]


def open_the_way(folder):
    """Lets every user reach a folder below the temporary one."""
    for path in [folder, *folder.parents]:
        if Path(tempfile.gettempdir()).resolve() in path.parents:
            path.chmod(path.stat().st_mode | 0o011)
    return folder


def copy_programs(folder):
    """For another user, who may not reach ours. Returns their bin folder."""
    shutil.copytree(BIN.parent / "share", open_the_way(folder) / "share")
    return shutil.copytree(BIN, folder / "bin", ignore=shutil.ignore_patterns("uv", "bench-*"))


def lock_holder(home):
    """The pid of the daemon in this home, or None. To try the lock might turn a new one away."""
    with contextlib.suppress(OSError, ValueError):
        pid = int((home / "lock").read_text())
        if Path(f"/proc/{pid}/comm").read_text().startswith("farm-") and is_alive(pid):
            return pid
    return None


def parent_of(pid):
    """None once the process has ended."""
    with contextlib.suppress(OSError, IndexError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if state in "ZX" else int(parent)
    return None


def is_alive(pid):
    return parent_of(pid) is not None


def proc_strings(pid, name):
    with contextlib.suppress(OSError):
        return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).split("\0")
    return []


def send_signal(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def ended_within(pids, seconds):
    deadline = time.monotonic() + seconds
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not any(map(is_alive, pids))


class Farm:
    """One FARM_HOME. farmctl starts the embedded farm in it, unless start_coordinator() came first.

    `env` is what every program gets. A call's own `env` adds to it; None removes a name.
    """

    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.work = root / "work"  # the default working folder
        self.work.mkdir()
        self.bin = BIN
        self.launcher = []  # words before each program, such as setpriv's
        self.ordinary_bin = None  # if set, start_worker() runs these programs without root's rights
        self.children = []
        self.serial = itertools.count(1)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("FARM_")}
        self.env["FARM_HOME"] = str(self.home)
        self.env["WHEELFARM_TEST"] = str(root)  # marks the processes that are ours to end
        self.env["ASAN_OPTIONS"] = f"log_path='{root}/sanitizer'"
        self.env["UBSAN_OPTIONS"] = f"log_path='{root}/sanitizer':print_stacktrace=1"

    def environment(self, changes=None):
        env = self.env | (changes or {}) | NO_DOWNLOADS
        return {k: str(v) for k, v in env.items() if v is not None}

    def spawn(self, program, *args, cwd=None, env=None, launcher=None, **options):
        """Starts one of our programs in a process group of its own, by default with pipes."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        child = subprocess.Popen(
            list(map(str, [*(launcher or self.launcher), self.bin / program, *args])),
            cwd=cwd or self.work,
            env=self.environment(env),
            start_new_session=True,
            text=True,
            errors="replace",
            **streams | {"stderr": subprocess.PIPE} | options,
        )
        self.children.append(child)
        return child

    def ctl(self, *args, cwd=None, env=None, check=True, input=""):
        """Runs farmctl, and returns the completed process."""
        child = self.spawn("farmctl", *args, cwd=cwd, env=env, stdin=subprocess.PIPE)
        out, err = child.communicate(input, timeout=TIMEOUT)
        assert not SANITIZER_REPORT.search(err), err
        if check:
            assert child.returncode == 0, f"farmctl {args} gave {child.returncode}:\n{err}{out}"
        return subprocess.CompletedProcess(child.args, child.returncode, out, err)

    def submit(self, *args, cwd=None, env=None, check=True):
        """Returns the report of `farmctl submit`, with the wheels' paths made absolute."""
        done = self.ctl("submit", "--json", *args, cwd=cwd, env=env, check=check)
        report = json.loads(done.stdout)
        for wheel in report["wheels"]:
            if "path" in wheel:
                wheel["path"] = str(Path(cwd or self.work, wheel["path"]))
        return report

    def run(self, command, cwd=None, env=None, check=True, input="", flags=()):
        """`farmctl run -q` on a list of words or a line of shell. The result has a `report`."""
        words = ["sh", "-c", command] if isinstance(command, str) else command
        path = self.root / f"report-{next(self.serial)}.json"
        args = ["run", "-q", *flags, "--report", path, "--", *words]
        done = self.ctl(*args, cwd=cwd, env=env, check=check, input=input)
        done.report = json.loads(path.read_text()) if path.exists() else None
        return done

    def events(self, build, type=None):
        """A build's events so far, each with `sequence`, `time_ms`, `type` and `data`."""
        events = map(json.loads, self.ctl("logs", "--json", build).stdout.splitlines())
        return [event for event in events if type in (None, event["type"])]

    def info(self):
        """`farmctl status --json`: `workers`, `slots` and `builds`."""
        return json.loads(self.ctl("status", "--json").stdout)

    def daemon_pid(self, name):
        """The pid of the embedded "coordinator" or "worker", or None if it is not running."""
        return lock_holder(self.home / name)

    def start_daemon(self, program, name, args, ready, env=None, launcher=None):
        log = self.root / f"{name}.log"
        with log.open("a") as file:
            child = self.spawn(program, *args, env=env, launcher=launcher, stdout=file, stderr=file)
        wait_until(lambda: child.poll() is not None or ready(), f"{name} to start")
        assert child.poll() is None, log.read_text()
        return child

    def start_coordinator(self, *args, port=None, launcher=None):
        """Starts a coordinator, without workers, on a loopback port, and points farmctl at it."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = port or probe.getsockname()[1]
        address = self.env["FARM_COORDINATOR"] = f"127.0.0.1:{self.port}"

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        args = ["--listen", address, *args]
        return self.start_daemon("farm-coordinator", "coordinator", args, listening, None, launcher)

    def start_worker(self, *args, name=None, env=None, launcher=None):
        """Starts one more worker, with a home of its own, and waits until it has joined."""
        name = name or f"worker-{next(self.serial)}"
        before = self.info()["workers"]
        embedded = f"unix:{self.home}/coordinator/socket"
        env = {"FARM_COORDINATOR": self.env.get("FARM_COORDINATOR", embedded)} | (env or {})
        home, program = self.root / name, "farm-worker"
        if self.ordinary_bin:
            home.mkdir(exist_ok=True)
            launcher = launcher or []
            subprocess.run([*map(str, [*launcher, "chown", "-R", ORDINARY_ID, home])], check=True)
            launcher, program = [*launcher, *AS_ORDINARY], self.ordinary_bin / program
            env = {"HOME": "/nonexistent", "PATH": "/usr/bin:/bin"} | env
        args = ["--home", home, "--name", name, *args]
        return self.start_daemon(
            program, name, args, lambda: self.info()["workers"] > before, env, launcher
        )

    def processes(self):
        """{pid: command line} of all that this farm started, in sandboxes too."""
        parents = {int(p): parent_of(p) for p in os.listdir("/proc") if p.isdigit()}
        mark = f"WHEELFARM_TEST={self.root}"
        found = new = {pid for pid in parents if mark in proc_strings(pid, "environ")}
        while new := {pid for pid, parent in parents.items() if parent in new} - found:
            found = found | new
        return {pid: " ".join(proc_strings(pid, "cmdline")) for pid in found if is_alive(pid)}

    def stop(self):
        """Stops the daemons in order. Fails if a process stays, or a sanitizer has spoken."""
        processes = self.processes()
        started = [child.pid for child in reversed(self.children) if child.poll() is None]
        for pid in filter(None, [*started, *map(self.daemon_pid, ["worker", "coordinator"])]):
            send_signal(pid, signal.SIGTERM)
            ended_within([pid], 30)
        processes |= self.processes()
        ended_within(processes, 10)
        left = {pid: command for pid, command in processes.items() if is_alive(pid)}
        for pid in left:
            send_signal(pid, signal.SIGKILL)
        for child in self.children:
            with child:  # closes its pipes, and reaps it
                pass
        assert not left, f"processes were left behind: {left}"
        self.check_sanitizers()

    def check_sanitizers(self):
        # gcc's UBSan ignores log_path when ASan is loaded too, so the logs are read as well.
        logs = [*self.root.glob("*.log"), *self.home.glob("*.log")]
        texts = [path.read_text(errors="replace") for path in logs]
        reports = [text for text in texts if SANITIZER_REPORT.search(text)]
        reports += [path.read_text(errors="replace") for path in self.root.glob("sanitizer.*")]
        assert not reports, "\n".join(reports)
