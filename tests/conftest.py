"""Fixtures for the tests of the real programs. harness.py says what a farm can do."""

import shutil
import signal

import pytest

pytest.register_assert_rewrite("harness", "ready_project", "gated_project")

from gated_project import Gated  # noqa: E402

from harness import SAMPLE, Farm  # noqa: E402


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def farm_in_new_folder(tmp_path_factory):
    farm = Farm(tmp_path_factory.mktemp("farm"))
    yield farm
    farm.stop()


@pytest.fixture
def farm(tmp_path_factory):
    """An empty farm, for one test."""
    yield from farm_in_new_folder(tmp_path_factory)


@pytest.fixture
def other_farm(tmp_path_factory):
    """A second one, which shares nothing with the first."""
    yield from farm_in_new_folder(tmp_path_factory)


@pytest.fixture(scope="session")
def shared_farm(tmp_path_factory):
    """One farm for all tests that need no empty cache. Give each its own `cwd`."""
    yield from farm_in_new_folder(tmp_path_factory)


@pytest.fixture(scope="session")
def gated(tmp_path_factory):
    return Gated(tmp_path_factory.mktemp("gated"))


@pytest.fixture
def sample(tmp_path):
    """A copy of kernels/sample that the test may edit."""
    ignore = shutil.ignore_patterns("build", "dist", "*.egg-info")
    return shutil.copytree(SAMPLE, tmp_path / "sample", ignore=ignore)
