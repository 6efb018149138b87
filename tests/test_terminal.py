"""What farmctl shows while it follows a build, in a real terminal emulator and off one."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pyte
import pytest
from ready_project import LIKE, failure, finish, project, read_until
from seeing import ESCAPES, build_files, held_compile

from harness import TIMEOUT, slow, wait_until, write_files

OWN_SEQUENCES = re.compile(r"\x1b\[[\d;]*m|\r\x1b\[\d+A\x1b\[J|\x1b\[\?7[hl]|\r\n")


class Terminal:
    def __init__(self, columns=100):
        self.outer, self.inner = pty.openpty()
        fcntl.ioctl(self.inner, termios.TIOCSWINSZ, struct.pack("4H", 200, columns, 0, 0))
        self.screen = pyte.Screen(columns, 200)
        self.stream, self.raw = pyte.ByteStream(self.screen), b""

    def text(self):
        while select.select([self.outer], [], [], 0)[0]:
            self.raw += (data := os.read(self.outer, 1 << 16))
            self.stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def await_text(self, pattern):
        return wait_until(lambda: re.search(pattern, self.text()), pattern, pause=0.1)

    def finish(self, child, status=0):
        wait_until(lambda: self.text() is None or child.poll() is not None, "the end", TIMEOUT, 0.1)
        assert child.returncode == status, self.text()
        return self.text()


@pytest.fixture
def terminal(farm):
    farm.env |= {"TERM": "xterm", "NO_COLOR": ""}
    terminal = Terminal()
    yield terminal
    os.close(terminal.inner)
    os.close(terminal.outer)


def test_progress_is_live_and_leaves_nothing_behind(farm, terminal):
    with held_compile(farm, stderr=terminal.inner) as child:
        terminal.await_text(r"0 done, 1 running, 0 queued, 0 cached")
    assert re.match(r"build 1 \(ready\): submitted\n  http://\S+#/builds/1\n", terminal.text())
    screen = terminal.finish(child)
    assert "queued," not in screen and screen.count("compiled  a.c") == 1
    assert re.search(r"imports +not checked.*next +pip install dist/ready-1.0\S*whl$", screen, re.S)
    assert b"\x1b[1;32msucceeded" in terminal.raw


def test_a_running_step_is_shown_against_its_usual_time(farm, terminal):
    """A stopped worker holds the step for as long as its lease lasts."""
    farm.start_coordinator("--lease-ms", "600000")
    farm.start_worker("--slots", "0", name="driver")
    worker = farm.start_worker("--drivers", "0", name="box")
    build_files(farm, {"src/k.c": "int a;\n"})
    write_files(farm.work / "ready", {"src/k.c": "int b;\n"})
    worker.send_signal(signal.SIGSTOP)
    words = ["submit", "ready", *LIKE, "--no-check"]
    child = farm.spawn("farmctl", *words, stderr=terminal.inner)
    try:
        terminal.await_text(
            r"1 running.*; about \d+:\d\d left\n +\d:\d\d of \d:\d\d +k\.c  g\+\+  on box$"
        )
    finally:
        worker.send_signal(signal.SIGCONT)
    terminal.finish(child)


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}, {"TERM": "dumb"}], ids=str)
def test_a_builds_text_stays_text(farm, terminal, env):
    files = {f"src/a{ESCAPES}.c": "#warning first\n", "src/b.c": f'#error second{ESCAPES}"\n'}
    task = 'cat src/b.c; for file in src/*; do cc -fdiagnostics-color=always -c "$file"; done'
    folder = write_files(project(farm, task), files)
    for flags in [[], ["-v"]]:
        child = farm.spawn(
            "farmctl", "submit", folder, *LIKE, *flags, stderr=terminal.inner, env=env
        )
        screen = terminal.finish(child, 1)
    assert re.search(r"#warning first.*\n +1 \| #warning first\n +\| +\^~+\n", screen)
    assert re.search(r"#error second.*\n +1 \| #error second", screen)
    raw = terminal.raw.decode()
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", OWN_SEQUENCES.sub("", raw))
    assert bool(re.search(r"\x1b\[[\d;]*m", raw)) == (not env) and "\x1b[8m" not in raw
    assert "TERM" not in env or "\x1b" not in raw


def test_many_compiles_and_warnings_come_at_a_calm_rate(farm):
    files = {f"src/{number}.c": f"#warning w{number}\n" for number in range(7)}
    folder = write_files(project(farm), files)
    task = "for f in src/*; do cc -c $f; done; for i in $(seq 150); do cc -c a.c; done"
    write_files(folder, {"task.sh": task})
    said = farm.ctl("submit", folder, *LIKE, "--no-check").stderr
    assert said.count("  warning   in ") == 5 and said.count("more files have warnings") == 1
    assert 20 <= said.count("  cached    a.c") < 149 and "157 (149 cached" in said
    assert "\x1b" not in said and farm.ctl("logs", 1).stdout.count("  cached    a.c") == 149


@slow
def test_off_a_terminal_progress_is_a_plain_line(farm):
    with held_compile(farm) as child:
        assert "\x1b" not in read_until(child, "0 done, 1 running, 0 queued, 0 cached")
    finish(child, 0)


def test_every_command_has_examples_whose_flags_it_knows(shared_farm, tmp_path):
    overview = shared_farm.ctl("--help").stdout
    commands = [name.strip() for name in re.findall(r"^  ([a-z].{14})", overview, re.M)]
    assert {"ui", "doctor", "cache gc"} <= set(commands) and "Examples:" in overview
    for command in commands:
        examples = re.findall(
            r"^    farmctl (.*?) +# ", shared_farm.ctl(*command.split(), "--help").stdout, re.M
        )
        assert examples and all(example.startswith(command) for example in examples)
        for example in examples:
            line = example.replace(command, f"{command} --help", 1)
            script = f'"{shared_farm.bin}/farmctl" {line}'
            subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["sumbit", "x"], "`farmctl submit`"),
        (["cache", "stat"], "`farmctl cache stats`"),
        (["gc"], "`farmctl cache gc`"),
        (["submit", "x", "--pyhton", "3"], "--python"),
        (["submit", "torch-scater"], "torch-scatter-2.1.2"),
    ],
)
def test_a_slip_gets_a_suggestion(shared_farm, words, meant):
    assert f"did you mean {meant}" in failure(shared_farm, 2, *words)
