"""Which outcomes of a check stand for the next one."""

import re
import sqlite3
import sys

import pytest
from checking import fake_driver, script, states
from native_project import Maker
from package_index import PackageIndex
from ready_project import only_index

from harness import needs_nvcc


@pytest.fixture
def maker(farm, tmp_path):
    return Maker(farm, tmp_path, sys.executable)


def submit(maker, *flags):
    """The states, and whether they were remembered."""
    report = maker.farm.submit(*maker.command(*flags), cwd=maker.folder)
    result = report["wheels"][0]["check"]
    assert bool(maker.farm.events(report["id"], "check_started")) != bool(result.get("cached"))
    return (*states(result), bool(result.get("cached")))


def test_not_checked_holds_until_another_worker_joins(farm, maker):
    farm.start_coordinator()
    farm.start_worker("--gpus", "none")
    maker.prepare({"pkg/__init__.py": b"import rare"})
    unchecked = ("not checked", "not checked")
    assert [submit(maker), submit(maker)] == [(*unchecked, False), (*unchecked, True)]
    farm.start_worker("--gpus", "none")
    assert [submit(maker), submit(maker)] == [(*unchecked, False), (*unchecked, True)]
    assert submit(maker, "--refresh") == (*unchecked, False)

    maker.prepare({"pkg/__init__.py": b"import os; os.kill(os.getpid(), 9)"})
    assert [submit(maker), submit(maker)] == [(*unchecked, False)] * 2


def test_an_index_that_is_down_is_not_remembered_but_its_answer_is(farm, maker):
    maker.prepare({}, metadata="Requires-Dist: helper\n")
    with PackageIndex() as index:
        env = only_index(farm, index.url) | {"UV_HTTP_RETRIES": 0}

        def checked():
            report = farm.submit("recipe.yaml", cwd=maker.folder, env=env)
            result = report["wheels"][0]["check"]
            assert "its requirements cannot be had" in result["reason"]
            return bool(result.get("cached"))

        index.absent = 503
        assert [checked(), checked()] == [False, False]
        index.absent = 404
        assert [checked(), checked()] == [False, True]


@needs_nvcc
def test_a_gpu_that_joins_gets_its_turn_once(farm, maker):
    farm.start_coordinator()
    farm.start_worker("--gpus", "none")
    maker.link("libcuda.so", "", "-Wl,-soname,libcuda.so.1")
    maker.prepare(maker.module("", "libcuda.so"))
    imported = ("passed", "not checked")
    assert [submit(maker), submit(maker)] == [(*imported, False), (*imported, True)]
    farm.start_worker("--drivers", 0, env=fake_driver(farm.root / "lib", {"Only": 90}))
    assert [submit(maker), submit(maker)] == [(*imported, False), (*imported, True)]
    skip = script(farm, "exit(77)")
    assert [submit(maker, *skip), submit(maker, *skip)] == [(*imported, False), (*imported, True)]

    # The script still runs where only the package lacks something.
    maker.prepare(maker.module() | {"pkg/__init__.py": b"import rare"})
    assert submit(maker, *script(farm, "pass")) == ("not checked", "passed", False)
    command = maker.command(*script(farm, "exit('wrong sum')"))
    said = farm.ctl("submit", *command, cwd=maker.folder, check=False).stderr
    assert "imports   not checked\n" in said and "note      import pkg: ModuleNotFound" in said
    assert re.search("kernels +failed on Only.*wrong sum", said)


def test_a_pass_that_an_older_release_stored_is_not_reused(farm, maker):
    coordinator = farm.start_coordinator()
    farm.start_worker("--gpus", "none")
    maker.prepare({})
    assert [submit(maker)[2], submit(maker)[2]] == [False, True]
    coordinator.terminate()
    coordinator.wait()
    [path] = farm.root.glob("**/state.db")
    path.with_name("state.mirror").unlink()  # which that release did not keep
    database = sqlite3.connect(path)
    with database:
        change = "UPDATE checks SET result = json_remove(result, '$.installer', '$.places')"
        assert database.execute(change).rowcount == 1
    database.close()
    farm.start_coordinator(port=farm.port)
    assert [submit(maker)[2], submit(maker)[2]] == [False, True]
