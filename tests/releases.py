"""Small releases to build, list and install, for the tests of the index and of publishing."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import urllib.error
import urllib.request

from package_index import zip_wheel
from ready_project import LIKE, PYPROJECT

from harness import BIN, TIMEOUT, write_files

JSON = "application/vnd.pypi.simple.v1+json"
BACKEND = """
import glob, shutil

def build_wheel(folder, settings):
    (ready,) = glob.glob("*.ready")
    shutil.copy(ready, f"{folder}/{ready[:-5]}whl")
    return ready[:-5] + "whl"
"""
PATCH = "--- a/notes\n+++ b/notes\n@@ -1 +1 @@\n-plain\n+patched\n"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def folder(farm, name, version="1.0", value=1, padding=0, python="py3"):
    """A project whose wheel holds the module NAME, with `value` and so many random bytes."""
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "notes": "plain\n"}
    project = write_files(farm.root / f"project-{next(farm.serial)}", files)
    stem = f"{name}-{version}"
    members = {
        f"{name}/__init__.py": f"value = {value!r}\n".encode(),
        f"{name}/padding": random.Random(0).randbytes(padding),
        f"{stem}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: >=3.8,<4\n"
        ).encode(),
        f"{stem}.dist-info/WHEEL": (
            f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {python}-none-any\n"
        ).encode(),
    }
    (project / f"{stem}-{python}-none-any.ready").write_bytes(zip_wheel(stem, members))
    return project


def recipe(farm, name, version="1.0", more="", **contents):
    """The same as a pinned archive. The recipe has `fix.patch` beside it."""
    project = folder(farm, name, version, **contents)
    archive = shutil.make_archive(str(project), "gztar", project.parent, project.name)
    with open(archive, "rb") as file:
        pin = f"source:\n  url: file://{archive}\n  sha256: {sha256(file.read())}\n"
    files = {"recipe.yaml": f'name: {name}\nversion: "{version}"\n{pin}{more}', "fix.patch": PATCH}
    return write_files(farm.root / f"recipe-{next(farm.serial)}", files) / "recipe.yaml"


def build(farm, what, *flags):
    """The report's one wheel, with the id of its `build`, and its `bytes`."""
    report = farm.submit(what, *LIKE, *flags)
    (wheel,) = report["wheels"]
    with open(wheel["path"], "rb") as file:
        return wheel | {"build": report["id"], "bytes": file.read()}


def publish(farm, *args, env=None):
    return json.loads(farm.ctl("publish", "--json", *args, env=env).stdout)


class NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments):
        return None


def get(url, method="GET", **headers):
    """The status, headers and body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), NoRedirects)
    request = urllib.request.Request(url, headers=headers, method=method)
    try:
        response = opener.open(request, timeout=TIMEOUT)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.headers, response.read()


class Installers:
    """The real uv and pip, with no index but those that they are given."""

    def __init__(self, root):
        self.root = root
        dropped = ("PIP_", "UV_", "VIRTUAL_ENV")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(dropped)} | {
            "UV_NO_CONFIG": "1",
            "UV_CACHE_DIR": str(root / "uv-cache"),
            "UV_DEFAULT_INDEX": root.as_uri(),
            "UV_PYTHON": sys.executable,
            "UV_PYTHON_DOWNLOADS": "never",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": root.as_uri(),
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "no_proxy": "*",
        }

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.root, env=self.env, capture_output=True, text=True, timeout=TIMEOUT
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def sync(self, requirement, lines):
        """`uv sync` of a project that has these lines pasted into it."""
        project = '[project]\nname = "app"\nversion = "0"\nrequires-python = ">=3.8,<4"\n'
        text = f'{project}dependencies = ["{requirement}"]\n\n{lines}'
        write_files(self.root, {"pyproject.toml": text})
        return self.run(BIN / "uv", "sync")

    def synced_value(self, name):
        code = f"import {name}; print({name}.value)"
        return self.run(self.root / ".venv/bin/python", "-B", "-c", code).strip()

    def pip_value(self, name, *arguments):
        """The `value` of what pip installs, and what it said."""
        place = self.root / "pip"
        shutil.rmtree(place, ignore_errors=True)
        said = self.run(sys.executable, "-m", "pip", "install", "--target", place, *arguments)
        return (place / name / "__init__.py").read_text().split()[-1], said
