"""What works in the backend's wheel works in the packed one."""

import hashlib
import inspect
import re
import shutil
import struct
import sys

import pytest
from echo_project import UV
from native_project import (
    SUFFIX,
    Maker,
    empty_python,
    names,
    read,
    run,
    search_paths,
    site_of,
    write_wheel,
)

from harness import needs_nvcc

pytestmark = pytest.mark.skipif(not shutil.which("patchelf"), reason="there is no patchelf")
ANSWER = "int answer(void) { return 42; }"
ASKS = "int answer(void); int ask(void) { return answer(); }"
CALL = "import ctypes, pkg.m; print(ctypes.CDLL(pkg.m.__file__).ask())"
COUNTER = "int count; __thread int own = 7; int answer(void) { return ++count; }"
ALIASES = ["libx.so", "libx.so.1", "libx.so.1.0"]

# Only the build knows the folder that its CUDA_HOME names.
CUDA_HOME_BACKEND = f"""
import base64, hashlib, os, subprocess, zipfile
from pathlib import Path

{inspect.getsource(write_wheel)}

def build_wheel(folder, settings):
    subprocess.run(["patchelf", "--set-rpath", os.environ["CUDA_HOME"] + "/lib64", "m"])
    files = dict()
    files["pkg/m{SUFFIX}"] = Path("m").read_bytes()
    files["pkg-1.dist-info/METADATA"] = Path("METADATA").read_bytes()
    files["pkg-1.dist-info/WHEEL"] = b"Wheel-Version: 1.0"
    write_wheel(Path(folder, "pkg-1-py3-none-any.whl"), files)
    return "pkg-1-py3-none-any.whl"
"""


@pytest.fixture
def maker(shared_farm, tmp_path):
    return Maker(shared_farm, tmp_path, empty_python(tmp_path / "like"))


def binaries(wheel):
    return {binary["path"]: binary for binary in wheel["audit"]["binaries"]}


def install_elsewhere(maker, wheel):
    """The Python of a new environment that has the wheel."""
    python = empty_python(maker.folder / "users/env")
    run(UV, "pip", "install", "--no-deps", "--no-cache", "--offline", "-p", python, wheel["path"])
    return python


def versioned_wheel(maker, copies):
    (maker.folder / "versions").write_text("X_1 { answer; count; own; };")
    library = maker.link("libx.so", COUNTER, "-Wl,-soname,libx.so.1,--version-script,versions")
    files = {f"pkg/lib/{name}": library for name in copies}
    return maker.build(files | maker.module(ASKS, "libx.so", "-Wl,-rpath,/wf/a"))


@pytest.mark.parametrize("copies", [ALIASES, ["libx.so.1.0"], ["libx.so", "libx-1.0.so"]])
def test_every_name_of_a_library_loads_it_once(maker, copies):
    wheel = versioned_wheel(maker, copies)
    every = sorted({*copies, "libx.so.1"})
    forwards = {f"pkg/lib/{n}": None if n == "libx.so.1" else "libx.so.1" for n in every}
    forwards[f"pkg/m{SUFFIX}"] = None
    assert {path: b["forwards_to"] for path, b in binaries(wheel).items()} == forwards
    assert names(wheel) == list(forwards)
    calls = [f"CDLL('pkg/lib/{name}').answer()" for name in every]
    calls.append(f"CDLL('pkg/m{SUFFIX}').ask()")
    installed = maker.install(wheel)
    for order in calls, calls[::-1]:
        code = f"from ctypes import CDLL; print({', '.join(order)})"
        assert run(maker.like, "-c", code, cwd=installed).split() == list("1234"[: len(calls)])


def test_a_forwarder_cannot_outgrow_its_library(maker):
    """Each of the added string tables covers the whole file."""
    library = bytearray(maker.link("libx.so", ANSWER))
    table = struct.pack("<IIQQQQIIQQ", 0, 3, 0, 0, 0, len(library), 0, 0, 1, 0)
    library += table * 100  # after the section headers, which come last
    struct.pack_into("<H", library, 60, struct.unpack_from("<H", library, 60)[0] + 100)
    assert "damaged" in maker.refusal({f"pkg/{name}": bytes(library) for name in ALIASES})


def test_a_name_leads_to_its_own_library_and_auditwheel_follows_it(maker):
    wheel = versioned_wheel(maker, ALIASES)
    maker.link("other.so", ANSWER, "-Wl,-soname,libx.so.1")
    code = "from ctypes import *; CDLL('../other.so'); print(CDLL('pkg/lib/libx.so').answer())"
    assert maker.python(wheel, code) == "1"
    pytest.importorskip("auditwheel", reason="./dev test installs auditwheel")
    shown = run(sys.executable, "-m", "auditwheel", "show", wheel["path"])
    assert re.search(r'"(\w*linux)', shown)[1] == "manylinux"


def test_every_name_of_a_library_links(maker):
    lib = maker.install(versioned_wheel(maker, ALIASES)) / "pkg/lib"
    main = "extern int count; extern __thread int own; int answer(void);"
    main += "int main(void) { count = 4; return answer() + own != 12; }"
    run("cc", "-c", "-xc", "-", "-o", "main.o", input=main, cwd=maker.folder)
    for linker in filter(lambda name: shutil.which(f"ld.{name}"), ["bfd", "gold", "lld"]):
        for flags in [f"-L{lib}", "-lx"], [lib / "libx.so.1.0"]:
            words = [f"-fuse-ld={linker}", f"-Wl,--fatal-warnings,-rpath,{lib}", "main.o", *flags]
            run("cc", *words, "-o", "main", cwd=maker.folder)
            run(maker.folder / "main")
            assert "File: libx.so.1 " in run("readelf", "-V", maker.folder / "main")


def test_a_copy_of_the_drivers_library_yields_to_the_users(maker):
    grafted = "libcuda-0123abcd.so.1"
    stub = maker.link("stub.so", "int answer(void) { return 0; }", "-Wl,-soname,libcuda.so.1")
    files = {"pkg/libcuda.so.1": stub, "pkg/stubs/libcuda.so": stub}
    files[f"pkg/{grafted}"] = maker.link(grafted, "int answer(void) { return 0; }")
    wheel = maker.build(files | maker.module(ASKS, grafted, "-Wl,-rpath,$ORIGIN"), "--no-check")
    assert names(wheel) == [f"pkg/{grafted}", f"pkg/m{SUFFIX}", "pkg/stubs/libcuda.so"]
    maker.link("driver.so", ANSWER, "-Wl,-soname,libcuda.so.1")
    assert maker.python(wheel, f"import ctypes; ctypes.CDLL('../driver.so'); {CALL}") == "42"


@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_a_path_into_another_package_finds_it_in_any_environment(maker, tags):
    site = site_of(maker.like)
    (site / "other/lib").mkdir(parents=True)
    maker.link(site / "other/lib/libo.so.1", ANSWER, "-Wl,-soname,libo.so.1")
    flags = [site / "other/lib/libo.so.1", f"-Wl,--{tags}-new-dtags,-rpath,{site}/x/../other/lib/"]
    tool = maker.link("tool", "int answer(); int main() { return answer() - 42; }", "-pie", *flags)
    files = maker.module(ASKS, *flags) | {"pkg-1.0.data/scripts/tool": tool}
    wheel = maker.build(files, "--no-check", programs=["pkg-1.0.data/scripts/tool"])
    assert binaries(wheel)[f"pkg/m{SUFFIX}"]["runpath_added"] == ["$ORIGIN/../other/lib"]

    python = install_elsewhere(maker, wheel)
    shutil.move(site / "other", site_of(python))
    assert run(python, "-c", CALL) == "42\n" and run(python.parent / "tool") == ""
    kind = "RUNPATH" if tags == "enable" else "RPATH"
    assert search_paths(site_of(python) / f"pkg/m{SUFFIX}") == [(kind, "$ORIGIN/../other/lib")]


@pytest.mark.parametrize("rpath", ["/wf/build", "{prefix}/lib"])
def test_a_library_in_the_data_folder_is_found(maker, rpath):
    files = {"pkg-1.0.data/data/lib/libx.so": maker.link("libx.so", ANSWER)}
    files |= maker.module(
        ASKS, "libx.so", "-Wl,-rpath," + rpath.format(prefix=maker.like.parents[1])
    )
    assert run(install_elsewhere(maker, maker.build(files, "--no-check")), "-c", CALL) == "42\n"


def test_a_path_into_the_environment_of_a_build_without_like(maker):
    maker.prepare(maker.module("", "-Wl,-rpath,/wf/site/other/lib:/wf/env/lib/x:/wf/env/bin"))
    (wheel,) = maker.farm.submit("recipe.yaml", cwd=maker.folder)["wheels"]
    runpath = wheel["audit"]["binaries"][0]["runpath"]
    assert runpath == ["$ORIGIN/../other/lib", "$ORIGIN/../../../x"]


@needs_nvcc
def test_a_path_into_the_toolkit_finds_nvidias_wheels_or_the_usual_toolkit(maker):
    major = re.search(r"release (\d+)", run("nvcc", "--version"))[1]
    folder = "nvidia/cuda_runtime/lib" if major == "12" else f"nvidia/cu{major}/lib"
    maker.link("libcudart.so.99", ANSWER, "-Wl,-soname,libcudart.so.99")
    maker.module(ASKS, "libcudart.so.99")
    maker.project.mkdir()
    shutil.copy(maker.folder / "m.so", maker.project / "m")
    for requires, wheels in ("numpy", []), ("nvidia-cuda-runtime", [f"$ORIGIN/../{folder}"]):
        metadata = f"Metadata-Version: 2.1\nName: pkg\nVersion: 1\nRequires-Dist: {requires}\n"
        sources = {"backend.py": CUDA_HOME_BACKEND, "METADATA": metadata}
        wheel = maker.build({}, "--no-check", sources=sources, recipe={"external": "answer"})
        assert wheel["audit"]["binaries"][0]["runpath"] == [*wheels, "/usr/local/cuda/lib64"]
    python = install_elsewhere(maker, wheel)
    (site_of(python) / folder).mkdir(parents=True)
    shutil.copy(maker.folder / "libcudart.so.99", site_of(python) / folder)
    assert run(python, "-c", CALL) == "42\n"


def test_folders_of_the_system_and_every_form_of_origin_stay(maker):
    kept = ["/usr/local/cuda/lib64", "/opt/vendor/lib", "${ORIGIN}.libs", "$ORIGIN/$LIB"]
    pythons = f"{sys.base_prefix}/lib"
    maker.link("libvendor.so", ANSWER)
    files = maker.module(ASKS, "libvendor.so", f"-Wl,-rpath,{':'.join(kept)}:{pythons}:/tmp/x")
    wheel = maker.build(files, "--no-check")
    kept += [pythons] if pythons.startswith("/usr/") else []
    assert search_paths(maker.install(wheel) / f"pkg/m{SUFFIX}")[0][1] == ":".join(kept)
    assert "libvendor.so, which not every system has" in wheel["audit"]["warnings"][0]


def test_a_new_search_path_does_not_end_an_inherited_one(maker):
    files = {"pkg/lib/libx.so": maker.link("libx.so", ANSWER)} | maker.module(ASKS, "libx.so")
    installed = maker.install(maker.build(files))
    assert search_paths(installed / f"pkg/m{SUFFIX}") == [("RPATH", "$ORIGIN/lib")]


def test_a_binary_whose_bytes_may_matter_is_left_whole(maker):
    library = maker.link("libx.so", ANSWER, "-g", "-Wl,-rpath,/wf/build")
    kinds = ["sha256.so", "md5.so", "signed.so", "external.so", "sample.elf", "stripped.so"]
    files = {
        f"pkg/{name}": library.replace(b"/wf/build", b"/wf/buil%d" % i)
        for i, name in enumerate(kinds)
    }
    run("objcopy", "--only-keep-debug", "libx.so", "symbols", cwd=maker.folder)
    files["pkg/symbols.so"] = (maker.folder / "symbols").read_bytes()
    files["pkg/appended.so"] = library + b"an archive"
    others = {
        "pkg/trusted": hashlib.sha256(files["pkg/sha256.so"]).hexdigest().upper().encode(),
        "pkg/sums": f"{hashlib.md5(files['pkg/md5.so']).hexdigest()} md5.so stripped.so".encode(),
        "pkg/signed.so.sig": b"",
        "pkg/__pycache__/kernel.nbc": b"",
    }
    signature = {"pkg-1.0.dist-info/RECORD.jws": b""}
    wheel = maker.build(files | others | signature, recipe={"external": "pkg/external.so"})
    changed = [name for name, data in (files | others).items() if read(wheel, name) != data]
    assert changed == ["pkg/stripped.so"]
    assert [path for path, b in binaries(wheel).items() if not b["left_whole"]] == changed
    assert [removal["path"] for removal in wheel["audit"]["removed"]] == list(signature)


def test_symbols_stay_where_something_reads_them(maker):
    files = {"pkg/tracer.so": maker.link("tracer.so", ANSWER, "-l:libelf.so.1")}
    maker.link("libx.so", ANSWER)
    run("objcopy", "--add-gnu-debuglink=tracer.so", "libx.so", cwd=maker.folder)
    files["pkg/linked.so"] = (maker.folder / "libx.so").read_bytes()
    wheel = maker.build(files)
    assert all(read(wheel, name) == data for name, data in files.items())
