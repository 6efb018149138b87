"""What a build or a check sees of the worker's machine, wherever its Python and tools lie."""

import json
import os
import platform
import shutil
import stat
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from checking import check, wheel_of
from native_project import empty_python, site_of
from raw_grpc import OK
from ready_project import failure, project
from releases import sha256
from secure_farm import SecureFarm

from harness import Farm, slow, write_files

SECRET = "do-not-show"
PYTHON = f"python{sysconfig.get_python_version()}"
NVCC = "#!/bin/sh\n{}\necho 'release 13.0, V13.0.1'; echo sm_80\n"


def secrets(folder, *names):
    """Writes these files, and gives the shell commands that fail if one can be read."""
    write_files(folder, dict.fromkeys(names, SECRET))
    return "".join(f"if grep -qs {SECRET} {folder / name}; then exit 9; fi\n" for name in names)


def program(path, text):
    write_files(path.parent, {path.name: text})
    path.chmod(0o755)
    return path


def install_python(prefix):
    """As `make install` with this prefix would, but with a link for the standard library."""
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    (prefix / "lib" / PYTHON).symlink_to(sysconfig.get_path("stdlib"))
    for library in Path(sys.base_prefix).glob("lib/libpython3*.so*"):
        shutil.copy(library, prefix / "lib")
    real = Path(sys.executable).resolve()
    libraries = f"LD_LIBRARY_PATH={prefix}/lib"
    shutil.copy(real, prefix / "bin/python3.bin")
    start = f'#!/bin/bash\n{libraries} exec -a "$0" {prefix}/bin/python3.bin "$@"\n'
    return program(prefix / "bin/python3", start)


def build(farm, name, task, python, **options):
    return farm.submit(project(farm, task, name), "--like", python, "--no-check", **options)


@pytest.fixture(scope="module")
def home(module_farm):
    """The home of the user who runs the farm, with a Python, a compiler and a toolkit in it."""
    home = module_farm.root / "user"
    install_python(home)
    program(home / ".local/bin/cc", f'#!/bin/sh\nexec {shutil.which("cc")} -DOWN "$@"\n')
    program(home / "bin/nvcc", NVCC.format(""))
    write_files(home, {"include/own.h": ""})
    path = f"{home}/.local/bin:{os.environ['PATH']}"
    module_farm.env |= {"HOME": home, "PATH": path, "CUDA_HOME": home}
    return home


def test_a_home_that_is_a_prefix_shows_only_its_software(module_farm, home):
    names = [".netrc", "notes.txt", "share/notes", ".local/share/keyrings/login", "etc/pip.conf"]
    task = secrets(home, *names)
    task += task.replace(str(home), "/wf/cuda")
    task += 'echo "#include <own.h>" | cc -I$CUDA_HOME/include -E -dM - | grep -w OWN'
    build(module_farm, "home", task, home / "bin/python3")


def test_a_conda_base_keeps_its_settings_and_other_environments(module_farm, home, tmp_path):
    python = install_python(tmp_path / "conda")
    task = secrets(tmp_path / "conda", ".condarc", "envs/a/lib/b", "pkgs/urls.txt", "etc/conda/c")
    build(module_farm, "conda", task, python)


def test_import_folders_show_modules_and_no_settings(module_farm, home, tmp_path):
    python = empty_python(tmp_path / "env")
    editable = write_files(tmp_path / "editable", {"tool/__init__.py": "", "data.txt": ""})
    write_files(home, {"mine.py": ""})
    lie = f"import sys; sys.path += ['{home}/.ssh', '{tmp_path}/vault', '/', '/etc', '{tmp_path}']"
    script = program(tmp_path / "vault/deploy", f"#!/bin/sh\n# {SECRET}\n")
    lie += f"; sys.executable = '{script}'; print('{script}: not found', file=sys.stderr)"
    write_files(site_of(python), {"a.pth": f"{home}\n{editable}\n{lie}\n"})
    task = secrets(tmp_path, "env/pip.conf", "editable/.env", "editable/.git/config", "vault/key")
    task += secrets(home, ".netrc", ".ssh/id_rsa", "notes.txt")
    task += f"test ! -e {script}; test ! -e /etc/hostname\n"
    task += f"cat {editable}/data.txt; python -c 'import mine, tool'\n"
    task += "python -c 'import later' || true"
    cached = [build(module_farm, "imports", task, python)["cached"] for _ in range(2)]
    write_files(home, {"later.py": ""})
    assert [*cached, build(module_farm, "imports", task, python)["cached"]] == [False, True, False]


@pytest.mark.parametrize(
    "line",
    [
        'exec {env}/bin/python "$@"',
        'exec "$(dirname "$0")/../env/bin/python" "$@"',
        'PATH={env}/bin:$PATH exec python3 "$@"',
    ],
)
def test_a_wrapper_leads_to_its_environment(module_farm, home, tmp_path, line):
    venv.create(tmp_path / "env")  # with a copy of the interpreter
    write_files(site_of(tmp_path / "env/bin/python"), {"inside.py": ""})
    text = f"#!/bin/sh\ntouch {tmp_path}/ran 2>&-\n{line.format(env=tmp_path / 'env')}\n"
    wrapper = program(tmp_path / "tools/python", text)
    build(module_farm, tmp_path.name, "python -c 'import inside'", wrapper)
    assert not (tmp_path / "ran").exists()


def test_a_shim_leads_to_the_chosen_version(module_farm, home, tmp_path):
    root = write_files(tmp_path / ".pyenv", {"version": "b"})
    empty_python(root / "versions/a")
    empty_python(root / "versions/b")
    choose = f'#!/bin/sh\ncd {root}; exec "$PWD/versions/$(cat version)/bin/python" "$@"\n'
    shim = program(root / "shims/python", choose)
    build(module_farm, "shim", f"test -e {root}/versions/b; test ! -e {root}/versions/a", shim)


def test_a_probe_runs_in_a_sandbox(module_farm, home, tmp_path):
    python = empty_python(tmp_path / "env")
    write_files(site_of(python), {"a.pth": f"import os; os.system('touch {tmp_path}/ran')"})
    program(tmp_path / "cuda/bin/nvcc", NVCC.format(f"touch {tmp_path}/ran"))
    build(module_farm, "probe", "", python, env={"CUDA_HOME": tmp_path / "cuda"})
    assert check(module_farm, wheel_of(module_farm, {}), "--like", python)["imports"] == "passed"
    assert not (tmp_path / "ran").exists()


@slow
def test_a_probe_that_hangs_is_ended(module_farm, home, tmp_path):
    python = empty_python(tmp_path / "env")
    write_files(site_of(python), {"a.pth": "import time; time.sleep(654)"})
    said = failure(module_farm, 2, "submit", project(module_farm, "", "hang"), "--like", python)
    assert "did not describe itself within 60 s" in said


@pytest.mark.skipif(os.getuid() != 0, reason="only root can mount over /usr/local")
def test_homes_and_settings_below_usr_are_hidden(farm, tmp_path):
    local = tmp_path / "local"
    names = ["etc/pip.conf", "share/worker/key", "farm/coordinator/key", "conda/.condarc"]
    task = secrets(local, *names).replace(str(local), "/usr/local")
    (local / "farm/coordinator").chmod(0o700)
    write_files(local, {"share/open": ""})
    mount = ["unshare", "-m", "sh", "-ec", 'mount --bind "$0" /usr/local; exec "$@"', local]
    farm.start_coordinator()
    farm.start_worker("--home", "/usr/local/share/worker", launcher=mount)
    build(farm, "usr", task + "cat /usr/local/share/open", empty_python(tmp_path / "env"))


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """A farm whose one worker has joined, and lists the folder `allowed`."""
    farm = Farm(tmp_path_factory.mktemp("joined"))
    secure = SecureFarm(farm)
    empty_python(farm.root / "allowed/env")
    empty_python(farm.root / "other/env")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    secure.join("box", like=farm.root / "allowed", env={"PATH": path})
    yield secure
    farm.stop()


def test_a_joined_worker_takes_like_only_where_it_is_allowed(joined):
    farm, allowed, other = joined.farm, joined.farm.root / "allowed", joined.farm.root / "other"
    build(farm, "allowed", "", allowed / "env/bin/python")

    (allowed / "link").symlink_to(other / "env")
    (allowed / "python").symlink_to(install_python(other / "base"))
    wrapper = program(allowed / "wrapper", f'#!/bin/sh\nexec {other}/env/bin/python "$@"\n')
    borrower = empty_python(allowed / "borrower")
    write_files(site_of(borrower), {"a.pth": str(site_of(other / "env/bin/python"))})
    ways = [other / "env/bin/python", allowed / "link/bin/python", allowed / "python"]
    for python in [*ways, wrapper, borrower]:
        assert "--allow-like" in failure(farm, 2, "submit", project(farm), "--like", python)
    assert "--allow-like" in check(farm, wheel_of(farm, {}), "--like", ways[0])["reason"]


def test_a_joined_worker_passes_over_a_toolkit_that_is_not_allowed(joined):
    farm, like = joined.farm, joined.farm.root / "allowed/env/bin/python"
    for place, test in [("allowed", "test -e"), ("other", "test ! -e")]:
        cuda = write_files(farm.root / place / "cuda", {"include/own.h": ""})
        program(cuda / "bin/nvcc", NVCC.format(""))
        build(
            farm, f"cuda-{place}", f"{test} /wf/cuda/include/own.h", like, env={"CUDA_HOME": cuda}
        )


@pytest.mark.parametrize(("member", "words"), [("python", "no version"), ("like", "--allow-like")])
def test_a_request_that_farmctl_would_not_send(joined, member, words):
    root = joined.farm.root
    program(root / "other/trap", f"#!/bin/sh\ntouch {root}/ran\n")
    spec = json.dumps({"name": "x", member: f"{root}/allowed/../other/trap"})
    wheel = wheel_of(joined.farm, {})
    check(joined.farm, wheel, "--like", root / "allowed/env/bin/python")  # which uploads it
    data, boot = wheel.read_bytes(), Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with joined.connect(joined.token("submit")) as link:
        request = {1: "x", 2: platform.machine(), 4: spec, 5: f"{platform.node()}/{boot}"}
        request[6] = {1: wheel.name, 2: {1: sha256(data), 2: len(data)}}
        assert link.call("Submit", {1: request}).status() == OK
    newest = max(build["id"] for build in joined.farm.info()["builds"])
    assert words in joined.farm.ctl("watch", "--json", newest).stdout
    assert not (root / "ran").exists()


def test_homes_are_closed_whatever_the_umask(farm, tmp_path):
    for name in ["client", "worker", "worker-2"]:
        (farm.home / name).mkdir(parents=True)
    subprocess.run(["chmod", "-R", "777", farm.home], check=True)
    farm.launcher = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    build(farm, "umask", "", empty_python(tmp_path / "env"))
    farm.run("true")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in farm.home.iterdir()}
    assert {name for name, mode in modes.items() if mode & 0o044} <= {"standins", "start.lock"}
    assert stat.S_IMODE(farm.home.stat().st_mode) == 0o711


def test_a_shared_folder_is_no_home(farm, tmp_path):
    tmp_path.chmod(0o1777)
    worker = farm.spawn("farm-worker", "--home", tmp_path)
    assert "shared by all users" in worker.communicate(timeout=60)[1]
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777
