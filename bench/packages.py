"""What the benchmark builds: a package's source, its recipe's settings, and the edits."""

import hashlib
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / "build/bench"


class BenchError(Exception):
    """Ends a case or the whole run, with a message and no traceback."""


@dataclass(frozen=True)
class Package:
    name: str
    kernel: str  # the file in which the edit case turns `before` into `after`
    before: str
    after: str  # gives the same results from other machine code
    folder: Path | None = None  # None: the sdist that the recipe of this name pins
    needs_torch: bool = True


PACKAGES = {
    package.name: package
    for package in (
        Package(
            "torch-scatter-2.1.2",
            "csrc/cuda/scatter_cuda.cu",
            "arg_out_data[b * N * K + idx * K + k] = e;",
            "arg_out_data[b * N * K + idx * K + k] = min(e, E - 1);",
        ),
        Package(
            "causal-conv1d-1.7.0",
            "csrc/causal_conv1d_update.cu",
            "out_val = out_val / (1 + expf(-out_val));",
            "out_val = out_val - out_val / (1 + expf(out_val));",
        ),
        Package(
            "sample",
            "csrc/saxpy.cu",
            "y[i] = a * x[i] + y[i];",
            "y[i] = __fmul_rn(a, x[i]) + y[i];",
            folder=ROOT / "kernels/sample",
            needs_torch=False,
        ),
    )
}


@dataclass
class Recipe:
    """The parts of a recipe that the other tools must be given too."""

    sha256: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    patches: list[Path] = field(default_factory=list)


def read_recipe(package: Package) -> Recipe:
    """Understands only the block style of the recipes in this repository."""
    recipe = Recipe()
    if package.folder:
        return recipe
    folder = ROOT / "recipes" / package.name
    section = ""
    for whole_line in (folder / "recipe.yaml").read_text().splitlines():
        line = re.sub(r"(^|\s)#.*", "", whole_line)
        key, _, value = (part.strip().strip("\"'") for part in line.partition(":"))
        if not key:
            continue
        if line[0].isalpha():
            section = key
            if section in ("subdir", "settings") or (section == "env" and value):
                raise BenchError(f"the benchmark cannot follow this line of the recipe: {line}")
        if section == "patches":
            recipe.patches += [folder / name for name in re.findall(r"[\w./+-]+\.\w+", line)]
        elif section == "env" and key != section:
            recipe.variables[key] = value
        elif section == "source" and key == "sha256":
            recipe.sha256 = value
    return recipe


def download_sdist(package: Package, python: Path) -> Path:
    folder = HOME / "sdists" / package.name
    if not any(folder.glob("*.tar.gz")):
        pin = "==".join(package.name.rsplit("-", 1))
        flags = ["--quiet", "--no-deps", "--no-build-isolation", "--no-binary", ":all:"]
        command = [str(python), "-m", "pip", "download", *flags, "--dest", str(folder), pin]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return next(folder.glob("*.tar.gz"))


def unpack_sdist(sdist: Path, recipe: Recipe, folder: Path) -> None:
    if hashlib.sha256(sdist.read_bytes()).hexdigest() != recipe.sha256:
        raise BenchError(f"{sdist} is not the sdist that the recipe pins")
    folder.mkdir()
    flags = ["--strip-components=1", "--no-same-owner"]
    subprocess.run(["tar", "-xf", sdist, "-C", folder, *flags], check=True)


def fresh_copy(source: Path, copy: Path) -> None:
    """With new inodes and times, and nothing that an earlier build left."""
    if copy.exists():
        shutil.rmtree(copy)
    left_over = shutil.ignore_patterns("build", "dist", "__pycache__")
    shutil.copytree(source, copy, copy_function=shutil.copy, ignore=left_over)


def apply_patches(recipe: Recipe, copy: Path) -> None:
    for patch in recipe.patches:
        subprocess.run(["patch", "--quiet", "-p1", "-d", copy, "-i", patch], check=True)


def edit_kernel(package: Package, copy: Path) -> None:
    path = copy / package.kernel
    text = path.read_text()
    if text.count(package.before) != 1:
        raise BenchError(f"{package.kernel} does not hold `{package.before}` exactly once")
    path.write_text(text.replace(package.before, package.after))


def edit_readme(copy: Path) -> None:
    with (copy / "README.md").open("a") as readme:
        readme.write("\nOne more line.\n")
