"""Small real binaries, and a project that hands the farm a wheel made of them."""

import base64
import hashlib
import json
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from echo_project import UV
from ready_project import PYPROJECT

from harness import write_files

CPU = sysconfig.get_platform().removeprefix("linux-")
PYTHON = "cp{}{}".format(*sys.version_info)
TAGS = f"{PYTHON}-{PYTHON}-linux_{CPU}"
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

BACKEND = """
import glob, shutil

def build_wheel(folder, settings):
    (zipped,) = glob.glob("*.made")
    shutil.copy(zipped, folder + "/" + zipped.replace(".made", ".whl"))
    return zipped.replace(".made", ".whl")
"""

# Without Python's headers, which take longer to read than all the rest to compile.
MODULE = """
void *PyModule_Create2(void *, int);
static struct { long count; void *type, *init; long index; void *copy; const char *name, *doc;
                long size; void *rest[5]; } definition = {.count = 1, .name = "m", .size = -1};
void *PyInit_m(void) { return PyModule_Create2(&definition, 3); }
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_wheel(path, files, programs=()):
    """`files` maps names to bytes, or to lists of pieces. `path` is named NAME-VERSION-..."""
    record = "-".join(path.name.split("-")[:2]) + ".dist-info/RECORD"
    rows = [f"{record},,\n"]
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            pieces = data if isinstance(data, list) else [data]
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if name in programs else 0o100644) << 16
            member.compress_type = zipfile.ZIP_DEFLATED if len(pieces) > 1 else zipfile.ZIP_STORED
            digest = hashlib.sha256()
            with wheel.open(member, "w", force_zip64=len(pieces) > 1) as file:
                for piece in pieces:
                    file.write(piece)
                    digest.update(piece)
            text = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
            rows.append(f"{name},sha256={text},{sum(map(len, pieces))}\n")
        wheel.writestr(zipfile.ZipInfo(record), "".join(rows))


def empty_python(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


def public_python(folder):
    """Like empty_python(), on the system's Python if that is our version: any user can run it."""
    system = Path("/usr/bin/python{}.{}".format(*sys.version_info))
    if not system.exists():
        return empty_python(folder)
    subprocess.run([system, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python"


def site_of(python):
    return next(Path(python).parent.parent.glob("lib/*/site-packages"))


class Maker:
    """Makes binaries and wheels in `folder`, and submits them for the interpreter `like`."""

    def __init__(self, farm, folder, like):
        self.farm, self.folder, self.like = farm, folder, like
        self.project = folder / "project"

    def link(self, name, source, *flags, language="c"):
        """The bytes of a shared library, which later ones can name as a flag."""
        compiler = "cc" if language == "c" else "c++"
        shared = [] if "-pie" in flags else ["-shared"]
        words = [*shared, "-fPIC", "-Wl,--no-as-needed", "-x", language, "-", "-x", "none"]
        if language != "c":
            words.remove("-Wl,--no-as-needed")
        run(compiler, *words, "-o", name, *flags, input=source, cwd=self.folder)
        return (self.folder / name).read_bytes()

    def module(self, source="", *flags):
        """A wheel's files, with the module pkg.m."""
        return {f"pkg/m{SUFFIX}": self.link("m.so", MODULE + source, *flags)}

    def prepare(self, files, tags=TAGS, metadata="", programs=(), sources=None, recipe=None):
        pure = str(tags.endswith("-any")).lower()
        info = {
            "METADATA": f"Metadata-Version: 2.1\nName: pkg\nVersion: 1.0\n{metadata}",
            "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {pure}\nTag: {tags}\n",
        }
        members = {"pkg/__init__.py": b""} | files
        members |= {f"pkg-1.0.dist-info/{name}": text.encode() for name, text in info.items()}
        own = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND}
        write_files(self.project, own | (sources or {}))
        for old in self.project.glob("*.made"):
            old.unlink()
        self.made = self.project / f"pkg-1.0-{tags}.made"
        write_wheel(self.made, members, programs)
        text = json.dumps({"source": {"path": "project"}} | (recipe or {}))
        write_files(self.folder, {"recipe.yaml": text})

    def command(self, *flags):
        return ["recipe.yaml", "--like", self.like, *flags]

    def build(self, files, *flags, **settings):
        """The report's wheel."""
        self.prepare(files, **settings)
        return self.farm.submit(*self.command(*flags), cwd=self.folder)["wheels"][0]

    def refusal(self, files, *flags, **settings):
        """The cause and hint of a build that must fail, as the package's fault, with no wheel."""
        if files is not None:
            self.prepare(files, **settings)
        report = self.farm.submit(*self.command(*flags), cwd=self.folder, check=False)
        assert (report["state"], report["wheels"]) == ("failed", [])
        assert report["error"]["kind"] == "package", report["error"]
        return f"{report['error']['cause']}\n{report['error'].get('hint')}"

    def install(self, wheel, name="installed"):
        """The folder into which uv has installed it."""
        target = self.folder / name
        flags = ["--no-deps", "--no-cache", "--offline", "--python", self.like, "--target", target]
        run(UV, "pip", "install", *flags, wheel["path"])
        return target

    def python(self, wheel, code):
        """What the code prints, in the folder where the wheel is installed."""
        return run(self.like, "-c", code, cwd=self.install(wheel)).strip()


def read(wheel, ending):
    with zipfile.ZipFile(wheel["path"]) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(ending))
        return archive.read(name)


def names(wheel):
    """Its members, but for __init__.py and the .dist-info folder."""
    with zipfile.ZipFile(wheel["path"]) as archive:
        return [n for n in archive.namelist() if ".dist-info/" not in n and "__init__" not in n]


def search_paths(path):
    """Pairs of RUNPATH or RPATH and its text."""
    return re.findall(r"\((R\w*PATH)\).*\[(.*)\]", run("readelf", "-d", path))
