"""Other people's servers and linters, which `./dev test --all` installs."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest
from toolkits import HOME

from harness import TIMEOUT, wait_until


def program(name):
    """One of the system's, or by its path within the toolkits."""
    path = shutil.which(
        HOME / name if "/" in name else name, path=f"{os.environ['PATH']}:/usr/sbin"
    )
    return path or pytest.skip(f"there is no {name}; ./dev test --all installs it")


def output(*command, **options):
    """Standard output of a command that must succeed."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT, **options)
    assert done.returncode == 0, f"{words} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Servers(contextlib.ExitStack):
    """Processes that run in a folder, with their logs, until the end of a `with`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self, name, *command, ready=lambda: True, env=None):
        log = self.folder / f"{name}.log"
        with log.open("a") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            words = list(map(str, command))
            server = subprocess.Popen(
                words, cwd=self.folder, env=env, start_new_session=True, **streams
            )
        self.callback(self.stop, server)
        wait_until(lambda: server.poll() is not None or ready(), f"{name} to start", pause=0.1)
        assert server.poll() is None, log.read_text()
        return server

    @staticmethod
    def stop(server):
        if server.poll() is None:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(5)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
