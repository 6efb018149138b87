"""A project whose wheel tells what its backend was given, and a user who submits it."""

import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

from harness import BIN, Farm, write_files

UV = shutil.which("uv", path=f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}")

BACKEND = """
import base64, hashlib, importlib.metadata, json, os, subprocess, sys, zipfile
from pathlib import Path

def describe(path):
    if path.is_symlink():
        return "-> " + os.readlink(path)
    return path.read_bytes()[:200].decode(errors="replace")

def build_wheel(folder, settings=None, metadata_directory=None):
    paths = [p for p in Path().rglob("*") if not p.is_dir() and ".git" not in p.parts]
    asked = Path("ask.sh").exists() and subprocess.check_output(["sh", "ask.sh"], text=True)
    echo = {
        "files": {str(p): describe(p) for p in paths if p.stem not in ("backend", "pyproject")},
        "programs": [str(p) for p in paths if p.lstat().st_mode & 0o100 and not p.is_symlink()],
        "answer": asked,
        "cwd": os.getcwd(),
        "env": dict(os.environ),
        "settings": settings,
        "python": "%d.%d" % sys.version_info[:2],
        "packages": {d.metadata["Name"]: d.version for d in importlib.metadata.distributions()},
    }
    info = "echo-1.0.dist-info/"
    members = {
        "echo.json": json.dumps(echo),
        info + "METADATA": "Metadata-Version: 2.1\\nName: echo\\nVersion: 1.0\\n",
        info + "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    record = info + "RECORD,,\\n"
    with zipfile.ZipFile(Path(folder, "echo-1.0-py3-none-any.whl"), "w") as wheel:
        for name, text in members.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()
            record += f"{name},sha256={digest.rstrip('=')},{len(text)}\\n"
            wheel.writestr(name, text)
        wheel.writestr(info + "RECORD", record)
    return "echo-1.0-py3-none-any.whl"
"""

PROJECT = {
    "backend.py": BACKEND,
    "pyproject.toml": "[build-system]\nrequires = []\n"
    'build-backend = "backend"\nbackend-path = ["."]\n',
}

GIT_SETTINGS = """
[user]
name = Test
email = test@example.org
[init]
defaultBranch = main
[uploadpack]
allowFilter = true
[protocol "file"]
allow = always
"""


def below(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def make_sdist(files, compression="gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as tar:
        for name, text in below("echo-1.0", PROJECT | files).items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def read_echo(path):
    with zipfile.ZipFile(path) as wheel:
        return json.loads(wheel.read("echo.json"))


def quiet_farm(root):
    """Yields a farm that has an empty interpreter in `like`, and no settings of this machine's."""
    farm = Farm(root)
    venv.create(root / "like", symlinks=True)
    farm.like = root / "like/bin/python"
    ours = ("UV_", "PIP_", "XDG_", "GIT_", "VIRTUAL_ENV", "CONDA_")
    farm.env = {k: v for k, v in farm.env.items() if not k.startswith(ours)} | {
        "GIT_CONFIG_GLOBAL": str(write_files(root, {"gitconfig": GIT_SETTINGS}) / "gitconfig"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "UV_CACHE_DIR": str(root / "uv"),
        "PATH": f"{Path(sys.executable).parent}:{Path(UV or '/').parent}:{os.environ['PATH']}",
    }
    # Our indexes speak plain HTTP. What would go to the default index is refused here instead.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        farm.env = {k: v for k, v in farm.env.items() if not k.lower().endswith("_proxy")}
        farm.env["https_proxy"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield farm
        farm.stop()


class User:
    """Works in a folder of their own, with `index` as their only package index."""

    def __init__(self, farm, index, folder):
        self.farm, self.index, self.folder = farm, index, folder
        self.env = {"UV_DEFAULT_INDEX": index.url, "UV_NO_CONFIG": "1"}

    def write(self, files):
        write_files(self.folder, files)

    def project(self, files=None, name="project"):
        return write_files(self.folder / name, PROJECT | (files or {}))

    def publish(self, files=None, file="echo-1.0.tar.gz"):
        """Puts an sdist that no other test has on the index, and returns its hash."""
        self.index.files[file] = make_sdist({"backend.txt": str(self.folder)} | (files or {}))
        return sha256(self.index.files[file])

    def git(self, folder, *commands):
        """Returns what the last command printed."""
        for command in commands:
            words = ["git", "-C", folder, *command.split()]
            out = subprocess.check_output(words, env=self.farm.environment(), text=True)
        return out.strip()

    def commit(self, folder):
        return self.git(folder, "init -q", "add -A", "commit -qm next", "rev-parse HEAD")

    def submit(self, *args):
        return self.farm.submit(*args, cwd=self.folder, env=self.env)

    def build(self, *args):
        """What the backend saw, in a build that needs no environment."""
        return read_echo(self.submit(*args, "--like", self.farm.like)["wheels"][0]["path"])

    def refusal(self, *args):
        """The one error of a submit that must be refused before a build starts."""
        done = self.farm.ctl("submit", *args, cwd=self.folder, env=self.env, check=False)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert done.stderr.startswith("error: ") and "\nerror: " not in done.stderr, done.stderr
        return done.stderr
