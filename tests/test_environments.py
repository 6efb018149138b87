"""How a worker makes an environment, as strace sees it."""

import re
import shutil

import pytest
from package_index import PackageIndex
from ready_project import PYPROJECT, only_index, project

from harness import send_signal, write_files


@pytest.mark.skipif(not shutil.which("strace"), reason="there is no strace")
def test_it_is_compiled_in_the_sandbox_and_synced_before_it_gets_its_name(farm):
    log = farm.root / "calls"
    strace = ["strace", "-f", "-y", "-s", "300", "-o", log, "-e", "trace=fsync,execve,/^rename"]
    with PackageIndex() as index:
        index.add("numpy", "1.0")  # one of the modules that get bytecode
        farm.env = farm.environment(only_index(farm, index.url))
        farm.start_coordinator()
        # LeakSanitizer does not work under strace.
        env = {"ASAN_OPTIONS": farm.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
        tracer = farm.start_worker(name="box", launcher=strace, env=env)
        files = {"pyproject.toml": PYPROJECT.replace("[]", '["numpy"]')}
        farm.submit("--no-check", write_files(project(farm), files))
    send_signal(int((farm.root / "box/lock").read_text()), 15)
    tracer.wait()

    (folder,) = (farm.root / "box/driver/environments").glob("*/")
    calls = log.read_text()
    assert list(folder.glob("site/numpy/__pycache__/*.pyc"))
    assert set(re.findall(r'"compile", "(.*?site)"', calls)) == {"/wf/site"}

    before, after = re.split(rf'rename.*"{folder}\.new", .*"{folder}"', calls)
    synced = set(re.findall(rf"fsync\(\d+<{folder}\.new/(.*?)>", before))
    assert synced == {str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_symlink()}
    assert re.search(rf"fsync\(\d+<{folder.parent}>", after)
