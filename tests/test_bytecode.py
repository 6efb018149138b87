"""The two steps that give a new environment its bytecode."""

import base64
import subprocess
import sys

from harness import ROOT, write_files

SCRIPT = ROOT / "lib/driver/python/bytecode.py"


def step(command, site, input=b""):
    words = [sys.executable, "-SB", SCRIPT, command, site]
    return subprocess.check_output(words, input=input, env={"PYTHONPATH": str(site)})


def test_what_was_imported_is_not_compiled_again(tmp_path):
    files = {"numpy/__init__.py": "print('noise', end='')\nfrom . import used", "numpy/used.py": ""}
    site = write_files(tmp_path, files | {"numpy/unused.py": ""})
    listed = step("list", site)
    assert not list(site.rglob("*.pyc"))
    step("compile", site, listed)

    assert sorted(path.name.split(".")[0] for path in site.rglob("*.pyc")) == ["__init__", "used"]
    words = [sys.executable, "-SBv", "-c", "import numpy"]
    log = subprocess.run(words, cwd=site, capture_output=True, text=True, check=True).stderr
    assert log.count(f"matches {site}/numpy/") == 2


def test_only_new_bytecode_within_the_site_is_written(tmp_path):
    site = write_files(tmp_path / "site", {"old.pyc": "old"})
    (site / "link").symlink_to(tmp_path)
    names = ["old.pyc", "../out.pyc", "link/out.pyc", f"{tmp_path}/out.pyc", "a.pth", "new.pyc"]
    lines = [b"%s %s\n" % (base64.b64encode(b"new"), name.encode()) for name in names]
    step("compile", site, b"".join([b"x y.pyc\n", *lines, b"bmV3"]))

    found = {path.name: path.read_text() for path in [*tmp_path.glob("*.*"), *site.glob("*.*")]}
    assert found == {"old.pyc": "old", "new.pyc": "new"}
