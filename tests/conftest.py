"""Fixtures for the tests of the real programs. harness.py says what a farm can do."""

import functools
import os
import shutil
import signal

import pytest

pytest.register_assert_rewrite("harness", "ready_project", "gated_project")

from echo_project import User  # noqa: E402
from gated_project import Gated  # noqa: E402
from package_index import PackageIndex  # noqa: E402

from harness import SAMPLE, Farm, copy_programs, open_the_way  # noqa: E402


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module", autouse=True)
def tidy(request, tmp_path_factory):
    """Empties the folders of a file's tests if all passed. Each farm holds copies of compilers, and
    a whole run's would take 20 GB. The folders stay, so that no later test gets the same path."""
    base, failed = tmp_path_factory.getbasetemp(), request.session.testsfailed
    earlier = set(base.iterdir())
    yield
    if request.session.testsfailed == failed:
        for folder in set(base.iterdir()) - earlier:
            if not folder.name.startswith("session-") and not folder.is_symlink():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(exist_ok=True)


def farm_in_new_folder(tmp_path_factory, name="farm"):
    farm = Farm(tmp_path_factory.mktemp(name))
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


@pytest.fixture(scope="module")
def module_farm(tmp_path_factory):
    """An empty farm that a file sets up once for its tests."""
    yield from farm_in_new_folder(tmp_path_factory)


@pytest.fixture(scope="session")
def shared_farm(tmp_path_factory):
    """One farm for all tests that need no empty cache. Give each its own `cwd`."""
    yield from farm_in_new_folder(tmp_path_factory, "session-farm")


@pytest.fixture(scope="session")
def choose_workers_user(tmp_path_factory):
    """A function of a farm and "root" or "user", which says who its later workers run as."""

    @functools.cache
    def programs():
        return copy_programs(tmp_path_factory.mktemp("session-programs"))

    def choose(farm, who):
        if who == "root" and os.geteuid() != 0:
            pytest.skip("the tests do not run as root")
        if who == "user" and os.geteuid() == 0:
            farm.ordinary_bin = programs()
            open_the_way(farm.root)
        return farm

    return choose


@pytest.fixture(scope="session")
def gated(tmp_path_factory):
    return Gated(open_the_way(tmp_path_factory.mktemp("session-gated")))


@pytest.fixture
def user(farm, tmp_path):
    """Somebody with an index of their own. A file's `farm` should then be a quiet_farm()."""
    with PackageIndex() as index:
        yield User(farm, index, tmp_path)


@pytest.fixture
def sample(tmp_path):
    """A copy of kernels/sample that the test may edit."""
    ignore = shutil.ignore_patterns("build", "dist", "*.egg-info")
    return shutil.copytree(SAMPLE, tmp_path / "sample", ignore=ignore)
