"""How a worker makes an environment, and keeps it as it was installed."""

import json
import os
import re
import shutil

import pytest
from package_index import PackageIndex
from ready_project import PYPROJECT, only_index, project, read_until

from harness import find, send_signal, write_files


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


def damage(path):
    """Writes through every hard link, and leaves the size and the mtime."""
    before = path.stat()
    with path.open("r+") as file:
        file.write("evil")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_damaged_environment_gives_no_wheel(farm):
    def source(task):
        files = {"pyproject.toml": PYPROJECT.replace("[]", '["gen"]')}
        return write_files(project(farm, task), files)

    def said(done):
        assert done.returncode == 0, done.stderr
        return done.stderr + done.stdout

    def submit(task):
        return said(farm.ctl("submit", "--no-check", source(task)))

    def installed():
        (path,) = find(farm.home / "worker/driver/environments", "site/gen.py")
        return path

    is_good = "grep -q good /wf/site/gen.py"
    with PackageIndex() as index:
        index.add("gen", "1.0", {"gen.py": "good = 1\n"})
        farm.env = farm.environment(
            only_index(farm, index.url) | {"UV_CACHE_DIR": farm.root / "uv"}
        )
        assert "again" not in submit(is_good)
        (cached,) = find(farm.root / "uv", "gen.py")
        assert cached.samefile(installed())

        os.link(cached, farm.root / "in-a-venv.py")
        assert "installing" not in submit(is_good + " # linked")

        damage(cached)
        assert "the cache holds this build" in submit(is_good)
        log = submit(is_good + " # edited")
        assert "site/gen.py has changed" in log and "in uv's cache: gen" in log

        # The backend goes on once the file is damaged, or the environment is a new one.
        (installed().parent.parent / "first").touch()
        task = f"echo waiting; while {is_good} && test -e /wf/env/first; do sleep 0.05; done"
        child = farm.spawn("farmctl", "submit", "--no-check", "-v", source(task))
        read_until(child, "waiting")
        damage(installed())
        log = "".join(child.communicate())
        assert child.returncode == 0 and "starts over: site/gen.py has changed" in log, log

        assert farm.ctl("cache", "verify").returncode == 0
        damage(installed())
        done = farm.ctl("cache", "verify", "--json", check=False)
        assert (done.returncode, json.loads(done.stdout)["copies"]["damaged_folders"]) == (1, 1)
        assert "installing" in submit(is_good + " # verified")
