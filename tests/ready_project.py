"""A project with a ready-made wheel, and ways to hold a farmctl in the middle of its work."""

import json
import os
import sys

from package_index import make_wheel

from harness import TIMEOUT, write_files

LIKE = ("--like", sys.executable)
WHEEL, WHEEL_BYTES = make_wheel("ready", "1.0", {"ready.py": ""})
HOLD = "echo holding; sleep 654"

PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = f"""
import shutil, subprocess

def build_wheel(folder, settings):
    subprocess.run(["sh", "-e", "task.sh"], check=True)
    shutil.copy("wheel.zip", folder + "/{WHEEL}")
    return "{WHEEL}"
"""


def project(farm, task="", name="ready"):
    """A project whose backend runs a shell script, and hands over a ready-made wheel."""
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "task.sh": task}
    folder = write_files(farm.work / name, files | {"a.c": "int a(void) { return 1; }\n"})
    (folder / "wheel.zip").write_bytes(WHEEL_BYTES)
    return folder


def read_until(child, text):
    lines = []
    while text not in "".join(lines):
        lines.append(child.stderr.readline())
        assert lines[-1], f"farmctl ended before it said {text!r}:\n{''.join(lines)}"
    return "".join(lines)


def holding_submit(farm, task=HOLD):
    child = farm.spawn("farmctl", "submit", "-v", "--json", *LIKE, project(farm, task))
    read_until(child, "| holding")
    return child


def holding_run(farm, *flags):
    child = farm.spawn("farmctl", "run", *flags, "sh", "-c", "echo holding >&2; exec sleep 654")
    read_until(child, "holding")
    return child


def finish(child, status):
    out, err = child.communicate(timeout=TIMEOUT)
    assert child.returncode == status, err
    return out, err


def without_daemons(farm):
    daemons = set(map(farm.daemon_pid, ["coordinator", "worker"]))
    return {pid: command for pid, command in farm.processes().items() if pid not in daemons}


def only_daemons_remain(farm):
    return not without_daemons(farm)


def only_index(farm, url):
    env = {name: None for name in farm.env if name.startswith(("PIP_", "UV_"))}
    env |= {"UV_NO_CONFIG": 1, "PIP_CONFIG_FILE": os.devnull}
    return env | {"UV_DEFAULT_INDEX": url, "UV_CACHE_DIR": farm.root / "uv"}


def state_of(farm, build):
    return json.loads(farm.ctl("status", "--json", build).stdout)["state"]


def failure(farm, status, *args, env=None):
    done = farm.ctl(*args, env=env, check=False)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert (done.returncode, len(errors)) == (status, 1), done.stderr
    return done.stderr
