"""The other CUDA releases that `./dev test` installs, as variables that lead to each."""

import os
from pathlib import Path

import pytest

from harness import ROOT

HOME = Path(os.environ.get("FARM_TEST_TOOLKITS", ROOT / "build/toolkits"))
HOMES = {"older": HOME / "older", "newer": HOME / "newer/nvidia/cu13"}


def is_installed(name):
    return (HOMES[name] / "bin/nvcc").exists()


def variables(name):
    if not is_installed(name):
        pytest.skip(f"the {name} CUDA is not in {HOME}; ./dev test says why")
    return {"PATH": f"{HOMES[name]}/bin:{os.environ['PATH']}", "CUDA_HOME": HOMES[name]}
