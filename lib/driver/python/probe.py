"""Describes an interpreter and its packages as JSON, without importing any of them.

probe.py interpreter              the interpreter alone
probe.py torch SITE               the torch that is installed in this folder
probe.py packages REQUIREMENT...  both, all distributions, and the requirements that are missing
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import site
import sys

# The mangled end of a constructor in libc10.so that takes a std::string of the old ABI.
OLD_ABI_SYMBOL = b"NS_14SourceLocationESs"
# Build tools that do their job just as well when the system has installed them.
PROGRAMS = ("cmake", "meson", "ninja", "patchelf")


def read(*parts: str) -> bytes:
    try:
        with open(os.path.join(*parts), "rb") as file:
            return file.read()
    except OSError:
        return b""


def normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def list_folders() -> list[str]:
    """Also those that a sandbox does not show yet, which `site` has therefore passed over."""
    folders = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix, *sys.path}
    if site.ENABLE_USER_SITE and site.USER_SITE:
        folders.add(site.USER_SITE)
    for folder in [] if sys.flags.no_site else filter(os.path.isdir, sys.path):
        for name in [name for name in os.listdir(folder) if name.endswith(".pth")]:
            for line in os.fsdecode(read(folder, name)).splitlines():
                if line.strip() and not line.startswith(("#", "import ", "import\t")):
                    folders.add(os.path.abspath(os.path.join(folder, line.rstrip())))
    return sorted(folders)


def describe_interpreter() -> dict[str, object]:
    return {
        "executable": sys.executable,
        "version": ".".join(map(str, sys.version_info[:2])) + "t" * ("t" in sys.abiflags),
        "release": " ".join([*sys.version.split(), sys.abiflags]).strip(),
        "folders": list_folders(),
        "user_base": site.USER_BASE if site.USER_SITE in sys.path else None,
    }


def describe_torch(folders: list[str]) -> dict[str, object] | None:
    for folder in folders:
        text = read(folder, "torch", "version.py").decode(errors="replace")
        values = dict(re.findall(r"""^(\w+)\s*(?::[^=\n]*)?=\s*["']([^"']*)["']""", text, re.M))
        if "__version__" in values:
            return {
                "version": values["__version__"],
                "cuda": values.get("cuda"),
                "cxx11_abi": OLD_ABI_SYMBOL not in read(folder, "torch", "lib", "libc10.so"),
            }
    return None


def list_distributions(folders: list[str]) -> dict[str, str]:
    """Each name's version and the digest of its RECORD. As with imports, the first one wins."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, folders):
        for entry in sorted(os.listdir(folder)):
            stem, extension = os.path.splitext(entry)
            if extension in (".dist-info", ".egg-info"):
                name, _, version = stem.partition("-")
                record = read(folder, entry, "RECORD") or read(folder, entry, "PKG-INFO")
                found.setdefault(normalize(name), f"{version} {hashlib.sha256(record).hexdigest()}")
    return found


def marker_applies(marker: str) -> bool:
    """Without `packaging` nobody can tell, and the backend will say if it misses something."""
    if not marker:
        return True
    try:
        return bool(__import__("packaging.markers").markers.Marker(marker).evaluate())
    except (ImportError, ValueError):
        return False


def is_missing(requirement: str, distributions: dict[str, str]) -> bool:
    name = normalize(re.split(r"[^\w.-]", requirement.strip())[0])
    if name in distributions:
        return False
    if name in PROGRAMS and any(os.path.exists(f"{p}/bin/{name}") for p in ("/usr", "/usr/local")):
        return False
    setuptools = [int(n) for n in re.findall(r"\d+", distributions.get("setuptools", ""))[:2]]
    if name == "wheel" and setuptools >= [70, 1]:  # which makes wheels by itself
        return False
    return marker_applies(requirement.partition(";")[2].strip())


def main(mode: str, *arguments: str) -> None:
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    answer = describe_interpreter()
    if mode == "torch":
        answer["torch"] = describe_torch(list(arguments))
    elif mode == "packages":
        answer["torch"] = describe_torch(sys.path)
        answer["distributions"] = distributions = list_distributions(sys.path)
        wanted = dict.fromkeys(arguments)  # the project and its recipe may name the same one
        answer["missing"] = [text for text in wanted if is_missing(text, distributions)]
    # On a line of its own, the last: a .pth file may have printed something.
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
