"""Each way to install, away from the checkout, and then a wheel from a bundled recipe."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from peers import output, program
from toolkits import HOME

from harness import BIN, ROOT, TIMEOUT, slow, write_files

CPU = os.uname().machine
RECIPE = "sageattention-1.0.3"
UV = BIN / "uv"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([ROOT / "dev", "package", folder], check=True)
    return folder


def one(packages, pattern):
    [path] = packages.glob(pattern)
    return path


def unpack(packages, folder, cpu=CPU):
    folder.mkdir()
    output("tar", "-xf", one(packages, f"*{cpu}.tar.xz"), "-C", folder)
    return folder / "wheelfarm"


def assert_it_builds(farm, folder, uv=None):
    """The checkout is hidden. A compile shows that the stand-ins and the tracer were installed."""
    farm.bin = folder
    farm.env["PATH"] = ":".join(map(str, [*filter(None, [uv]), "/usr/bin", "/bin"]))
    farm.launcher = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c"]
    farm.launcher += [f'mount -t tmpfs none "{ROOT}" && exec "$@"', "-"]
    [wheel] = farm.submit(RECIPE, "--no-check")["wheels"]
    assert Path(wheel["path"]).name.startswith(RECIPE)
    write_files(farm.work, {"a.c": "int a;\n"})
    assert farm.run("cc -c a.c").report["steps"]["ran"] == {"g++": 1}


@pytest.fixture
def uv_folder(tmp_path):
    (tmp_path / "uv").mkdir()
    return Path(shutil.copy(UV, tmp_path / "uv")).parent


@slow
def test_the_tarball(packages, farm, tmp_path, uv_folder):
    for path in packages.glob("*.tar.xz"):
        assert path.stat().st_size < 25_000_000
    moved = unpack(packages, tmp_path / "first").rename(tmp_path / "a folder")
    assert_it_builds(farm, moved / "bin", uv_folder)


@slow
@pytest.mark.skipif(CPU != "x86_64", reason="only x86_64 makes both")
@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_it_asks_no_more_than_ubuntu_22_04_has(packages, tmp_path, cpu):
    """That has glibc 2.35, and the libstdc++ of GCC 12."""
    folder = unpack(packages, tmp_path / "unpacked", cpu)
    files = [*folder.glob("bin/*"), *folder.glob("lib/*")]
    needs = re.findall(r"Name: (GLIBC|GLIBCXX)_([\d.]+)", output("readelf", "-VW", *files))
    for name, newest in [("GLIBC", (2, 35)), ("GLIBCXX", (3, 4, 30))]:
        assert max(tuple(map(int, v.split("."))) for n, v in needs if n == name) <= newest
    if cpu == "aarch64":
        start = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    else:
        loader = program("old-glibc/x86_64-conda-linux-gnu/sysroot/lib64/ld-linux-x86-64.so.2")
        libraries = f"{Path(loader).parent}:{HOME}/old-glibc/lib"
        start = [loader, "--inhibit-cache", "--library-path", libraries]
    for name in ["farmctl", "farm-coordinator", "farm-worker"]:
        env = {"LD_BIND_NOW": "1", "PATH": os.environ["PATH"]}
        assert output(*start, folder / "bin" / name, "--version", env=env).startswith(name)


@pytest.fixture(scope="module")
def deb(packages, tmp_path_factory):
    """The package, and its files."""
    path = one(packages, f"*_{output('dpkg', '--print-architecture').strip()}.deb")
    root = tmp_path_factory.mktemp("deb")
    output("dpkg-deb", "--extract", path, root)
    return path, root


@slow
@pytest.mark.skipif(os.geteuid() != 0, reason="dpkg needs root")
def test_the_deb_installs_builds_as_its_user_and_is_purged(deb, tmp_path, uv_folder):
    """On overlays of this machine's folders, which go with their namespace."""
    script = f"""
        mount -t tmpfs none {tmp_path}/layers
        for top in etc usr var; do
            at={tmp_path}/layers/$top && mkdir -p $at/upper $at/work
            mount -t overlay none /$top -o lowerdir=/$top,upperdir=$at/upper,workdir=$at/work
        done
        mount -t tmpfs none /run && mount -t tmpfs none {ROOT}
        dpkg --install {deb[0]}
        systemd-analyze verify /lib/systemd/system/farm-*.service
        cp {uv_folder}/uv /usr/local/bin
        install -d -o wheelfarm /var/lib/wheelfarm && cd /var/lib/wheelfarm
        export HOME=$PWD FARM_HOME=$PWD FARM_IDLE_EXIT=1 PATH=/usr/local/bin:/usr/bin:/usr/sbin
        setpriv --reuid wheelfarm --regid wheelfarm --clear-groups \\
            farmctl submit {RECIPE} --no-check
        ls dist
        flock coordinator/lock flock worker/lock dpkg --purge wheelfarm
        test ! -e /usr/lib/wheelfarm -a ! -e /etc/wheelfarm -a -e coordinator/state.db"""
    (tmp_path / "layers").mkdir()
    assert f"{RECIPE}-py3-none-any.whl" in output(
        "unshare", "--mount", "sh", "-ec", script, cwd="/"
    )


@slow
def test_the_deb_under_its_linters(deb):
    path, root = deb
    known = (
        "custom-library-search-path,embedded-library,"  # it carries its libraries,
        "library-not-linked-against-libc,shared-library-lacks-prerequisites,"  # as they are
        "statically-linked-binary,"  # farm-init
        "non-standard-file-perm,"  # the settings may hold tokens
        "no-changelog,bogus-mail-host,root-in-contact"  # it comes from no archive
    )
    output(program("lintian"), "--allow-root", f"--suppress-tags={known}", path)
    output("gunzip", *root.glob("usr/share/man/man1/*"))
    pages = sorted(root.glob("usr/share/man/man1/*"))
    assert len(pages) == 3 and not output(program("mandoc"), "-Tlint", "-Wwarning", *pages)
    text = re.sub(".\b", "", output(program("mandoc"), "-Tascii", *pages))
    assert all(words in text for words in ["token authority", "--verify-share N", "--hire FROM"])


@slow
def test_completion_in_each_shell(deb):
    share, env = deb[1] / "usr/share", {"PATH": f"{deb[1]}/usr/bin:/usr/bin:/bin"}
    bash = f". {share}/bash-completion/completions/farmctl; COMP_WORDS=(farmctl cache ex)"
    assert (
        output("bash", "-c", f"{bash}; COMP_CWORD=2; _farmctl; echo $COMPREPLY", env=env)
        == "export\n"
    )
    fish = f"source {share}/fish/vendor_completions.d/farmctl.fish; complete -C 'farmctl cache ex'"
    assert (
        output(program("fish"), "--no-config", "-c", fish, env=env | {"HOME": deb[1]}) == "export\n"
    )
    zsh = "compadd() { print ${(P)2} }; words=(farmctl cache ex); CURRENT=3"
    zsh += f"; fpath=({share}/zsh/vendor-completions); autoload _farmctl; _farmctl"
    assert output(program("zsh"), "-fc", zsh, env=env) == "export\n"


def test_what_the_shells_are_offered(farm):
    def offered(*words):
        return farm.ctl("--complete", *words).stdout.split()

    assert offered("ca") == ["cache", "cancel"]
    assert offered("workers", "") == ["drain", "remove", "resume"]
    assert offered("submit", "x", "--re") == ["--refresh", "--require-gpu"]
    assert RECIPE in offered("submit", "sage")
    assert offered("run", "") == offered("nonsense", "") == []


@slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_wheel(packages, farm, tmp_path, installer):
    wheel = one(packages, f"*{CPU}.whl")
    install(installer, wheel, tmp_path / "installed")
    [installed] = (tmp_path / "installed").rglob("lib/wheelfarm/bin/farmctl")
    assert (
        installed.read_bytes() == (unpack(packages, tmp_path / "tar") / "bin/farmctl").read_bytes()
    )
    assert_it_builds(farm, tmp_path / "installed/bin")


def install(installer, what, folder):
    """The programs land in its `bin`."""
    python = Path(sys.base_prefix, "bin/python3")
    if installer == "pip":
        output(python, "-m", "venv", folder)
        output(folder / "bin/pip", "install", what)
    else:
        places = {"UV_TOOL_DIR": folder / "tools", "UV_TOOL_BIN_DIR": folder / "bin"}
        output(
            UV, "tool", "install", "--no-cache", "--python", python, what, env=os.environ | places
        )


@slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_git_url(farm, tmp_path, installer):
    """It builds the commit, not the working tree."""
    install(installer, f"git+file://{ROOT}", tmp_path / "installed")
    assert_it_builds(farm, tmp_path / "installed/bin")


def test_the_sandboxs_error_names_apparmor_where_that_is_the_cause(farm, tmp_path):
    """Ubuntu's setting is faked, and namespaces are refused in another way."""
    setting = write_files(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "1\n"})
    launcher = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    for mounts in [[], ["--ro-bind", setting / "kernel", "/proc/sys/kernel"]]:
        child = farm.spawn("farm-worker", launcher=launcher + mounts)
        script = re.findall(r"`sudo (.*)`", child.communicate(timeout=TIMEOUT)[1])
        assert child.returncode == 3 and len(script) == bool(mounts)
    profile = output(*script, "--print")
    assert re.search(r'^profile \S+ "/.*/bwrap" flags=\(unconfined\) {\n  userns,$', profile, re.M)
    assert f'"{BIN}/farmctl"' in profile
