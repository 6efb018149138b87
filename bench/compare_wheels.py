"""What `./dev compare` observes of a wheel, and how two such observations differ."""

import email
import hashlib
import json
import re
import shlex
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from packaging.requirements import Requirement

# The folders whose names hold the version, to which Wheelfarm may add a local part.
VERSIONED = re.compile(r"^[^/]+-[^/]+(\.dist-info|\.data)/")
MODULE = re.compile(r"(\w+(?:/\w+)*?)(?:/__init__)?(?:\.py|(?:\.cpython-[^./]+|\.abi3)?\.so)")
REWRITTEN = {"*.dist-info/METADATA", "*.dist-info/RECORD", "*.dist-info/WHEEL"}

# Each module is imported in a process of its own, so that none relies on one that came before.
IMPORT_EACH = """
import importlib, json, os, sys, traceback
imported = []
for name in sys.argv[2:]:
    if not (child := os.fork()):
        try:
            importlib.import_module(name)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if os.waitpid(child, 0)[1] == 0:
        imported.append(name)
with open(sys.argv[1], "w") as file:
    json.dump(imported, file)
"""


@dataclass
class Contents:
    files: dict[str, str]  # each name's content; "" where two builds cannot be expected to agree
    executable: list[str]
    requirements: list[str]
    modules: list[str]
    native_modules: list[str]


def unversioned(name: str) -> str:
    return VERSIONED.sub(r"*\1/", name)


def modules_among(files: Iterable[str]) -> list[str]:
    installed = (re.sub(r"^\*\.data/(pure|plat)lib/", "", name) for name in files)
    names = {found[1].replace("/", ".") for name in installed if (found := MODULE.fullmatch(name))}
    return sorted(name for name in names if not name.endswith("__main__"))


def read_wheel(wheel: Path, build_folder: Path) -> Contents:
    """Binaries are stripped, and a file that names the folder of its build differs every time."""
    contents = Contents({}, [], [], [], [])
    with zipfile.ZipFile(wheel) as archive:
        for member in (member for member in archive.infolist() if not member.is_dir()):
            name, data = unversioned(member.filename), archive.read(member)
            binary = data.startswith((b"\x7fELF", b"!<arch>\n"))
            varies = binary or name in REWRITTEN or bytes(build_folder) in data
            contents.files[name] = "" if varies else hashlib.sha256(data).hexdigest()
            if member.external_attr >> 16 & 0o100:
                contents.executable.append(name)
            if name == "*.dist-info/METADATA":
                contents.requirements = email.message_from_bytes(data).get_all("Requires-Dist", [])
    contents.modules = modules_among(contents.files)
    contents.native_modules = modules_among(name for name in contents.files if name.endswith(".so"))
    return contents


def requirement_differences(pips: Contents, ours: Contents, audit: dict[str, Any]) -> list[str]:
    was, now = (
        {Requirement(edit[side]) for edit in audit["requirements"] if edit[side]}
        for side in ("was", "now")
    )
    theirs, our = (set(map(Requirement, contents.requirements)) for contents in (pips, ours))
    lost = [f"the requirement {lost} is missing" for lost in theirs - our - was]
    return sorted(lost + [f"the requirement {added} was added" for added in our - theirs - now])


def content_differences(pips: Contents, ours: Contents, audit: dict[str, Any]) -> list[str]:
    """Those that the audit, which is part of the manifest, does not record."""
    removed = {unversioned(entry["path"]) for entry in audit["removed"]}
    shared = sorted(pips.files.keys() & ours.files.keys())
    kinds = {
        "is missing": sorted(pips.files.keys() - ours.files.keys() - removed),
        "was added": sorted(ours.files.keys() - pips.files.keys()),
        "has other content": [n for n in shared if pips.files[n] not in ("", ours.files[n])],
        "is not executable": [
            n for n in shared if n in pips.executable and n not in ours.executable
        ],
    }
    found = [f"{name} {kind}" for kind, names in kinds.items() for name in names]
    return found + requirement_differences(pips, ours, audit)


def import_command(python: Path, modules: list[str], results: Path) -> list[str]:
    return [str(python), "-I", "-c", IMPORT_EACH, str(results), *modules]


def read_imported(results: Path) -> list[str]:
    return list(json.loads(results.read_text())) if results.exists() else []


def remove_installed(source: Path, modules: list[str]) -> None:
    """Takes the package out of its source, so that its tests can only find the installed one."""
    for top in {name.partition(".")[0] for name in modules} - {"test", "tests"}:
        for folder in (source, source / "src"):
            shutil.rmtree(folder / top, ignore_errors=True)
            (folder / f"{top}.py").unlink(missing_ok=True)


def test_command(python: Path, tests: str, results: Path) -> list[str]:
    """A package's own options for pytest mostly ask for plug-ins, such as that for coverage."""
    options = ["--override-ini=addopts=", "--continue-on-collection-errors", "--quiet"]
    return [str(python), "-m", "pytest", *options, f"--junitxml={results}", *shlex.split(tests)]


def read_passed(results: Path) -> list[str]:
    """A test's name may hold a path, so the folder that it ran in is left out."""
    cases = ElementTree.parse(results).iter("testcase") if results.exists() else ()
    return sorted(
        f"{case.get('classname')}.{case.get('name')}".replace(str(results.parent), "")
        for case in cases
        if not any(child.tag in ("failure", "error", "skipped") for child in case)
    )
