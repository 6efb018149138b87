"""The PEP 517 backend of Wheelfarm itself. Its wheel holds what `./dev bundle` makes.

`backend.py STAGED OUT_DIR` packs a bundle that is there already.
"""

import base64
import csv
import hashlib
import io
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
VERSION = re.findall(r'"(.+)"', (ROOT / "lib/base/version.h").read_text())[0]
NAME = f"wheelfarm-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.4
Name: wheelfarm
Version: {VERSION}
Summary: A build farm for Python wheels with CUDA code
Requires-Dist: uv
"""
SHARED = ("bash-completion", "fish", "man", "zsh")


def members(staged: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(filter(Path.is_file, staged.rglob("*"))):
        name = path.relative_to(staged)
        shared = name.parts[0] == "share" and name.parts[1] in SHARED
        yield f"data/{name}" if shared else f"data/lib/wheelfarm/{name}", path
    yield "data/lib/wheelfarm/bin/uv", HERE / "uv.sh"
    for program in ("farmctl", "farm-coordinator", "farm-worker"):
        yield f"scripts/{program}", HERE / "launcher.sh"


def pack(staged: Path, folder: Path) -> str:
    lines = (staged / "share/wheelfarm/release").read_text().split()
    release = dict(line.split("=") for line in lines)
    tag = f"py3-none-manylinux_{release['glibc'].replace('.', '_')}_{release['cpu']}"
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")

    with zipfile.ZipFile(folder / f"{NAME}-{tag}.whl", "w") as wheel:

        def add(name: str, data: bytes, executable: bool = False) -> None:
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if executable else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(data)])

        for name, path in members(staged):
            add(f"{NAME}.data/{name}", path.read_bytes(), bool(path.stat().st_mode & 0o100))
        info = f"{NAME}.dist-info"
        add(f"{info}/METADATA", METADATA.encode())
        about = f"Wheel-Version: 1.0\nGenerator: wheelfarm\nRoot-Is-Purelib: false\nTag: {tag}\n"
        add(f"{info}/WHEEL", about.encode())
        rows.writerow([f"{info}/RECORD", "", ""])
        add(f"{info}/RECORD", record.getvalue().encode())
    return f"{NAME}-{tag}.whl"


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    info = Path(metadata_directory, f"{NAME}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(METADATA)
    return info.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """An installer must not change the system, so missing packages are only named."""
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "wheelfarm")
        env = os.environ | {"FARM_DEV_INSTALL": "never"}
        if status := subprocess.call([ROOT / "dev", "bundle", staged], env=env):
            sys.exit(status)
        return pack(staged, Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Of the commit that is checked out."""
    path = Path(sdist_directory, f"{NAME}.tar.gz").absolute()
    info = f"--add-virtual-file={NAME}/PKG-INFO:{METADATA}"
    command = ["git", "archive", f"--prefix={NAME}/", info, f"--output={path}", "HEAD"]
    subprocess.run(command, cwd=ROOT, check=True)
    return path.name


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
