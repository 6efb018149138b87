"""`./dev compare` on a few real sdists, and the differences that it must not overlook."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness import BIN, ROOT, TIMEOUT, needs_nvcc

sys.path.append(str(ROOT / "bench"))
import compare_wheels
from compare import read_sdists
from packages import download_pinned

TORCH_PYTHON = os.environ.get("FARM_TEST_TORCH")

PIPS = {
    "a/__init__.py": "",
    "a/_c.abi3.so": "\x7fELF with symbols",
    "a/config.py": "built_in = '/pips/folder/1'",
    "a/libx.so": "\x7fELF",
    "a-1.data/purelib/b.py": "",
    "a-1.dist-info/METADATA": "Requires-Dist: torch\nRequires-Dist: six>1\n",
}
OURS = {name.replace("a-1.", "a-1+cu130."): text for name, text in PIPS.items()} | {
    "a/_c.abi3.so": "\x7fELF",
    "a/config.py": "built_in = '/wf/src'",
    "a/libx.so": None,
    "a-1+cu130.dist-info/METADATA": "Requires-Dist: six >1\nRequires-Dist: torch==2.*\n",
}
AUDIT = {
    "removed": [{"path": "a/libx.so"}],
    "requirements": [{"was": "torch", "now": "torch==2.*"}],
}


def contents(path, files):
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            if text is not None:
                wheel.writestr(name, text)
    return compare_wheels.read_wheel(path, Path("/pips/folder"))


@pytest.mark.parametrize(
    ("files", "audit", "expected"),
    [
        ({}, {}, []),
        ({}, {"removed": []}, ["a/libx.so is missing"]),
        ({"a/new.txt": ""}, {}, ["a/new.txt was added"]),
        ({"a/__init__.py": "stale"}, {}, ["a/__init__.py has other content"]),
        (
            {},
            {"requirements": []},
            ["the requirement torch is missing", "the requirement torch==2.* was added"],
        ),
    ],
)
def test_only_recorded_differences_are_allowed(tmp_path, files, audit, expected):
    pips, ours = contents(tmp_path / "pips", PIPS), contents(tmp_path / "ours", OURS | files)
    assert pips.modules == ["a", "a._c", "a.config", "a.libx", "b"]
    assert pips.native_modules == ["a._c", "a.libx"]
    assert compare_wheels.content_differences(pips, ours, AUDIT | audit) == expected


def run_compare(farm, *args):
    """Returns the process, and the results of the one package."""
    out = farm.work / "out"
    command = [sys.executable, "-B", ROOT / "bench/compare.py", "--programs", BIN, "--out", out]
    done = subprocess.run(
        [*command, *args], env=farm.environment(), capture_output=True, text=True, timeout=TIMEOUT
    )
    assert (out / "results.json").exists(), done.stderr
    return done, json.loads((out / "results.json").read_text())[0]


@needs_nvcc
@pytest.mark.parametrize("name", ["xattr", "cwcwidth", "argon2-cffi-bindings"])
def test_a_real_sdist_gives_pips_wheel(farm, name):
    done, row = run_compare(farm, name)
    assert (done.returncode, row["problems"]) == (0, [])
    assert row["ours"]["imported"] and row["ours"]["passed"]


@needs_nvcc
def test_what_works_only_with_pips_wheel_is_reported(farm):
    done, row = run_compare(farm, "markupsafe")
    assert done.returncode == 0, done.stdout
    assert "markupsafe._speedups" in row["ours"]["imported"]

    [path] = farm.work.glob("out/*/pip/outcome.json")
    sdist, outcome = json.loads(path.read_text())
    outcome["imported"] = ["a.module"]
    outcome["passed"].append("a.test")
    path.write_text(json.dumps([sdist, outcome]))
    done, row = run_compare(farm, "markupsafe", "--reuse-pip")
    assert done.returncode == 1
    assert row["problems"] == [
        "a.module does not import",
        "a.test does not pass",
        "no native module of pip's imports",
    ]


USE_TORCHSORT = """
import torch, torchsort, torchsort.isotonic_cuda
x = torch.tensor([[8.0, 0.0, 5.0]], requires_grad=True)
ranks = torchsort.soft_rank(x, regularization_strength=0.1)
ranks.sum().backward()
print(ranks.tolist())
"""


@needs_nvcc
@pytest.mark.skipif(not TORCH_PYTHON, reason="FARM_TEST_TORCH names no Python that has torch")
def test_a_real_torch_extension_is_built_and_computes(farm):
    """Without pip's build beside it, which would double the time."""
    sdist = read_sdists()["torchsort-0.1.10"]
    archive = download_pinned(sdist.name, sdist.sha256, Path(sys.executable))
    report = farm.submit(archive, "--like", TORCH_PYTHON, "--arch", "8.0")
    assert report["compiles"] == {"total": 2, "cached": 0, "ran": 2, "passed_through": 0}
    [wheel] = report["wheels"]
    assert (wheel["audit"]["arch"], wheel["checks"]["imports"]) == (["8.0"], "passed")

    site = farm.root / "site"
    install = [BIN / "uv", "pip", "install", "--python", TORCH_PYTHON, "--no-deps", "--target"]
    subprocess.run([*install, site, wheel["path"]], check=True)
    ranks = subprocess.check_output([TORCH_PYTHON, "-c", USE_TORCHSORT], cwd=site, timeout=TIMEOUT)
    assert json.loads(ranks) == [[3, 1, 2]]
