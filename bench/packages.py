"""What the benchmark builds: a package's source, its recipe's settings, and the edits."""

import hashlib
import html
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen, urlretrieve

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / "build/bench"


class BenchError(Exception):
    """Ends a case or the whole run, with a message and no traceback."""


@dataclass(frozen=True)
class Package:
    name: str
    kernel: str  # the file in which the edit case turns `before` into `after`
    before: str
    after: str  # gives the same results from other machine code, for each number in place of RUN
    longest: str = ""  # the name of the source whose compile takes longest
    folder: Path | None = None  # None: the sdist that the recipe of this name pins
    needs_torch: bool = True
    own_targets: str = ""  # the text with which its setup.py adds hard-coded architectures
    edited_compiles: int = 1  # how many read `kernel`


PACKAGES = {
    package.name: package
    for package in (
        Package(
            "torch-scatter-2.1.2",
            "csrc/cuda/scatter_cuda.cu",
            "arg_out_data[b * N * K + idx * K + k] = e;",
            "arg_out_data[b * N * K + idx * K + k] = min(e, 2000000000 + RUN);",
            "segment_coo_cuda.cu",
        ),
        Package(
            "causal-conv1d-1.7.0",
            "csrc/causal_conv1d_update.cu",
            "out_val = out_val / (1 + expf(-out_val));",
            "out_val = out_val / (1 + expf(fminf(-out_val, 100.f + RUN)));",
            "causal_conv1d_bwd.cu",
        ),
        Package(
            "mamba-ssm-2.3.2.post1",
            "csrc/selective_scan/selective_scan_fwd_kernel.cuh",
            "out_vals[r][i] *= z_val / (1 + expf(-z_val));",
            "out_vals[r][i] *= z_val / (1 + expf(fminf(-z_val, 100.f + RUN)));",
            "selective_scan_bwd_bf16_complex.cu",
            own_targets="+ cc_flag",
            edited_compiles=3,
        ),
        Package(
            "sample",
            "csrc/saxpy.cu",
            "y[i] = a * x[i] + y[i];",
            "y[i] = a * x[min(i, 2000000000 + RUN)] + y[i];",
            "sum.cu",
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
    if package.folder:
        return Recipe()
    import yaml  # here, so that the benchmarks which read no recipe need only Python itself

    folder = ROOT / "recipes" / package.name
    keys = yaml.load((folder / "recipe.yaml").read_bytes(), yaml.BaseLoader)
    if unknown := keys.keys() & {"subdir", "settings"}:
        raise BenchError(f"the benchmark cannot follow `{min(unknown)}` in the recipe")
    patches = [folder / name for name in keys.get("patches", [])]
    return Recipe(keys["source"].get("sha256", ""), keys.get("env", {}), patches)


def download_sdist(package: Package, python: Path) -> Path:
    return download_pinned(package.name, read_recipe(package).sha256, python)


def download_pinned(name: str, sha256: str, python: Path) -> Path:
    """The sdist of NAME-VERSION, from pip's index. `pip download` would run its setup.py."""
    sdist = HOME / "sdists" / f"{name}.tar.gz"
    if sdist.exists():
        return sdist
    asked = [str(python), "-m", "pip", "config", "get", "global.index-url"]
    configured = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.strip()
    index = os.environ.get("PIP_INDEX_URL") or configured or "https://pypi.org/simple"
    with urlopen(f"{index.rstrip('/')}/{name.rsplit('-', 1)[0]}/") as page:
        link = re.search(rf'href="([^"]+)#sha256={sha256}"', page.read().decode())
    if not link:
        raise BenchError(f"the index does not list the sdist of {name} with the pinned hash")
    sdist.parent.mkdir(parents=True, exist_ok=True)
    urlretrieve(urljoin(page.url, html.unescape(link[1])), sdist.with_suffix(".part"))
    return sdist.with_suffix(".part").rename(sdist)


def unpack_sdist(sdist: Path, recipe: Recipe, folder: Path) -> None:
    if hashlib.sha256(sdist.read_bytes()).hexdigest() != recipe.sha256:
        raise BenchError(f"{sdist} is not the sdist that is pinned")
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


def edit_kernel(package: Package, copy: Path, run: int = 0) -> None:
    path = copy / package.kernel
    text = path.read_text()
    if text.count(package.before) != 1:
        raise BenchError(f"{package.kernel} does not hold `{package.before}` exactly once")
    path.write_text(text.replace(package.before, package.after.replace("RUN", str(run))))


def obey_arch_list(package: Package, source: Path) -> None:
    """torch then adds the targets of TORCH_CUDA_ARCH_LIST."""
    if package.own_targets:
        script = source / "setup.py"
        text = script.read_text()
        if package.own_targets not in text:
            raise BenchError(f"setup.py does not hold `{package.own_targets}`")
        script.write_text(text.replace(package.own_targets, ""))


def edit_readme(copy: Path, run: int) -> None:
    with (copy / "README.md").open("a") as readme:
        readme.write(f"\nOne more line, for run {run}.\n")
