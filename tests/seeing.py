"""Builds to look at, and the page that shows them."""

import contextlib
import json
import signal

from ready_project import LIKE, project
from releases import get

from harness import wait_until, write_files

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)<b>"
ESCAPES = "\x1b]0;title\x07\x1b[2J\x1b[8m\x9b31m\x1bP+q\x1b\\"


def page_of(farm, env=None):
    return json.loads(farm.ctl("ui", "--json", env=env).stdout)["url"]


def fetch(url):
    status, _, body = get(url)
    assert status == 200, body
    return json.loads(body)


def build_files(farm, files, *flags, task="", check=True):
    """Submits a project that compiles each of these files, and then runs `task`."""
    folder = write_files(project(farm, 'for file in src/*; do cc -c "$file"; done\n' + task), files)
    return farm.submit(folder, *LIKE, "--no-check", *flags, check=check)


@contextlib.contextmanager
def held_compile(farm, **options):
    """A submit whose one step stays on the worker "box", which is stopped, until the block ends."""
    farm.start_coordinator("--lease-ms", "600000")
    farm.start_worker("--slots", "0", name="driver")
    box = farm.start_worker("--drivers", "0", name="box")
    box.send_signal(signal.SIGSTOP)
    try:
        words = ["submit", project(farm, "cc -c a.c"), *LIKE, "--no-check"]
        child = farm.spawn("farmctl", *words, **options)
        wait_until(lambda: farm.info()["builds"] and farm.events(1, "step_started"), "its step")
        yield child
    finally:
        box.send_signal(signal.SIGCONT)
