"""Stand-ins for other machines: a small disk, and two network namespaces with a bad line."""

import collections
import contextlib
import os
import random
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest


@contextlib.contextmanager
def namespace(kind, what, command, **options):
    """Runs a command that prints "ready" and waits. Gives its pid, and the words to join it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # Root needs no user namespace for a mount, and within one there would be no other user.
    as_is = (
        kind == "-m"
        and subprocess.run(["unshare", "-m", "true"], check=False, **pipes).returncode == 0
    )
    user = [] if as_is else ["-U"]
    words = ["unshare", *["-r"] * len(user), kind, *map(str, command)]
    with subprocess.Popen(words, text=True, **pipes, **options) as holder:
        if (said := holder.stdout.readline()) != "ready\n":
            holder.stdin.close()  # or one that only warned would wait for ever
            pytest.skip(f"no {what} can be made in a user namespace: {said}{holder.stdout.read()}")
        enter = [shutil.which("nsenter"), "-t", holder.pid, *user, kind, "--preserve-credentials"]
        yield holder.pid, enter


@contextlib.contextmanager
def tmpfs(farm, folder, size="200m"):
    """Gives the path at which the test sees it, and a launcher that shows it at `folder`."""
    folder.mkdir(parents=True)
    script = f'mount -t tmpfs -o size={size},mode=700 disk "$0" && echo ready && read _'
    with namespace("-m", "tmpfs", ["sh", "-c", script, folder]) as (pid, enter):
        yield Path(f"/proc/{pid}/root{folder}"), [*enter, "env", "-C", farm.work]


def fill_disk(disk, spare):
    with (disk / "filler").open("ab", buffering=0) as file:
        with contextlib.suppress(OSError):
            while file.write(bytes(1 << 20)):
                pass
        file.truncate(file.tell() - spare)


# Makes a TUN device without packet headers, and hands its descriptor to the test.
TUN_HOLDER = """
import fcntl, os, socket, struct, subprocess, sys
tun = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH", b"line", 0x1001))
setup = f"link set lo up\\naddress add {sys.argv[1]}/24 dev line\\nlink set line up qlen 5000\\n"
subprocess.run(["ip", "-batch", "-"], input=setup, text=True, check=True)
socket.send_fds(socket.socket(fileno=int(sys.argv[2])), [b"."], [tun])
print("ready", flush=True)
sys.stdin.read()
"""


class Line:
    """Carries IP packets between two namespaces, so the kernel's own TCP meets every fault.

    `near` and `far` are launchers. Set `delay` (seconds, each way) and `loss` (a share) freely.
    """

    NEAR, FAR = "192.0.2.1", "192.0.2.2"

    def __init__(self):
        self.delay = self.loss = self.dropped = 0
        self.stack = contextlib.ExitStack()
        self.ended = threading.Event()

    def add_end(self, address):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [sys.executable, "-c", TUN_HOLDER, address, theirs.fileno()]
            path = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
            _, enter = self.stack.enter_context(
                namespace("-n", "TUN device", command, pass_fds=[theirs.fileno()], env=path)
            )
            (tun,) = socket.recv_fds(ours, 1, 1)[1]
        self.stack.callback(os.close, tun)
        return enter, tun

    def carry(self, source, sink):
        dice, queue = random.Random(source < sink), collections.deque()
        owed = 0  # of a packet; chance alone might drop none of a short exchange
        while not self.ended.is_set():
            wait = max(0, queue[0][0] - time.monotonic()) if queue else 0.1
            if select.select([source], [], [], wait)[0]:
                packet = os.read(source, 65536)
                owed += self.loss * dice.uniform(0, 2)
                if self.loss == 1 or (self.loss and owed >= 1):
                    owed = 0
                    self.dropped += 1
                else:
                    queue.append((time.monotonic() + self.delay, packet))
            while queue and queue[0][0] <= time.monotonic():
                os.write(sink, queue.popleft()[1])

    def __enter__(self):
        with contextlib.ExitStack() as self.stack:
            (self.near, near), (self.far, far) = self.add_end(self.NEAR), self.add_end(self.FAR)
            for ends in [(near, far), (far, near)]:
                thread = threading.Thread(target=self.carry, args=ends)
                thread.start()
                self.stack.callback(thread.join)
            self.stack.callback(self.ended.set)
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()
