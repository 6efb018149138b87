"""What packing does to a wheel, held against the tools that install and inspect wheels."""

import importlib.util
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from native_project import (
    CPU,
    MODULE,
    PYTHON,
    SUFFIX,
    Maker,
    empty_python,
    names,
    read,
    run,
    search_paths,
)

ANSWER = "int answer(void) { return 42; }"
ASKS = "int answer(void); int ask(void) { return answer(); }"
CALL = "import ctypes, pkg.m; print(ctypes.CDLL(pkg.m.__file__).ask())"


@pytest.fixture
def maker(shared_farm, tmp_path):
    return Maker(shared_farm, tmp_path, empty_python(tmp_path / "like"))


def tool(module, *args):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed; ./dev test installs it")
    return run(sys.executable, "-m", module, *args)


def test_installers_accept_it_and_a_program_stays_one(maker):
    program = maker.link("tool", "int main(void) { return 0; }", "-pie", "-g")
    large = bytes(range(251)) * 10_000 + os.urandom(1 << 20)  # several pieces to deflate
    files = maker.module() | {"pkg/tool": program, "pkg/large": large, "pkg/exact": bytes(1 << 20)}
    files |= {"pkg/__pycache__/a.pyc": b"a", "__pycache__/b.pyc": b"b"}
    wheel = maker.build(files, "--label", "mine", programs=["pkg/tool"])
    assert names(wheel) == ["pkg/exact", "pkg/large", f"pkg/m{SUFFIX}", "pkg/tool"]
    assert wheel["audit"]["modules"] == ["pkg.m"]

    by_pip, unpacked = maker.folder / "by-pip", maker.folder / "unpacked"
    tool("pip", "install", "--no-index", "--no-compile", "--target", by_pip, wheel["path"])
    tool("wheel", "unpack", "-d", unpacked, wheel["path"])
    for folder in by_pip, maker.install(wheel), next(unpacked.iterdir()):
        run(folder / "pkg/tool")
        run(maker.like, "-c", "import pkg.m", cwd=folder)
        assert (folder / "pkg/large").read_bytes() == large


@pytest.mark.skipif(not os.environ.get("FARM_TEST_LARGE"), reason="FARM_TEST_LARGE is not set")
def test_a_member_over_4_gb_and_70_000_others(maker):
    files = {f"pkg/small/{n}": b"" for n in range(70_000)} | {"pkg/huge": [bytes(1 << 20)] * 4200}
    wheel = maker.build(files, tags="py3-none-any")
    installed = maker.install(wheel)
    assert (installed / "pkg/huge").stat().st_size == 4200 << 20
    assert len(os.listdir(installed / "pkg/small")) == 70_000
    shutil.rmtree(installed)
    with zipfile.ZipFile(wheel["path"]) as archive:
        assert archive.testzip() is None


def test_the_bytes_do_not_depend_on_the_cores(maker, farm):
    files = maker.module("", "-g", "-Wl,-rpath,/wf/build") | {
        "pkg/large": bytes(range(251)) * 20_000
    }
    farm.launcher = ["taskset", "-c", min(os.sched_getaffinity(0))]
    first = maker.build(files, "--debug-info")
    second = Maker(farm, maker.folder, maker.like).build(files, "--debug-info")
    assert (first["sha256"], first["audit"]) == (second["sha256"], second["audit"])


def test_damage_is_refused(maker):
    maker.prepare({"pkg/data": b"the right bytes"})
    maker.made.write_bytes(maker.made.read_bytes().replace(b"right", b"wrong"))
    assert "pkg/data cannot be unpacked" in maker.refusal(None)
    ((name, module),) = maker.module().items()
    for cut in 20, 2000, -1:
        assert f"{name}: it is cut short or damaged" in maker.refusal({name: module[:cut]})
    assert f"{name} is not a shared library" in maker.refusal({name: b""})


def test_a_wheel_that_unpacks_past_the_limit_on_disk_is_refused(maker):
    maker.prepare({"pkg/zeros": [bytes(1 << 20)] * 12})
    report = maker.farm.submit(*maker.command("--max-disk=10M"), cwd=maker.folder, check=False)
    assert "the unpacked wheel passed its limit on disk" in " ".join(report["error"].values())


def test_what_is_not_for_this_cpu_is_left_alone(maker):
    library = maker.link("libx.so", ANSWER, "-g")
    files = {"pkg/sparc/libx.so": library[:18] + b"\x2b" + library[19:], "pkg/cut": library[:99]}
    wheel = maker.build(files, tags="py3-none-any")
    assert wheel["name"].endswith("-py3-none-any.whl") and wheel["audit"]["glibc"] is None
    assert all(read(wheel, name) == data for name, data in files.items())
    assert "another CPU" in wheel["audit"]["warnings"][0]


def test_a_binary_for_the_wrong_cpu_fails_unless_the_recipe_names_it(maker):
    library = maker.link("libx.so", ANSWER)
    other = library[:18] + (b"\xb7" if CPU == "x86_64" else b"\x3e") + library[19:]
    message = f"pkg/other/libx.so is for another CPU or system than {CPU} Linux"
    assert message in maker.refusal({"pkg/other/libx.so": other}, tags="py3-none-any")
    files = maker.module() | {"pkg/other/libx.so": library[:18] + b"\x2b" + library[19:]}
    assert message in maker.refusal(files)
    wheel = maker.build(files, recipe={"external": ["pkg/other/*"]})
    assert "another CPU" in wheel["audit"]["warnings"][0]


def test_symbols_go_to_a_file_beside_the_wheel(maker):
    files = maker.module("static int hidden(void) { return 1; } void *keep = hidden;", "-g")
    address = re.search(r"(\w+) t hidden", run("nm", maker.folder / "m.so"))[1]
    plain = maker.build(files)
    assert b"hidden" not in read(plain, SUFFIX) and plain["audit"]["debug_info"] is None
    assert maker.python(plain, "import pkg.m; print(pkg.m.__name__)") == "pkg.m"
    module = maker.folder / f"installed/pkg/m{SUFFIX}"
    assert not re.search(r"\.debug|\.symtab|rror|arning", run("readelf", "-SW", module))

    for cached in False, True:
        shutil.rmtree(maker.folder / "dist")
        report = maker.farm.submit(*maker.command("--debug-info"), cwd=maker.folder)
        (wheel,) = report["wheels"]
        assert (report["cached"], wheel["sha256"]) == (cached, plain["sha256"])
        with zipfile.ZipFile(Path(wheel["path"]).with_suffix(".debug.zip")) as archive:
            symbols = archive.extract(f"pkg/m{SUFFIX}.debug", maker.folder / "symbols")
        assert re.match(r"hidden\n.*:\d+", run("addr2line", "-fe", symbols, address))
        assert len({run("readelf", "-n", file).split()[-1] for file in (symbols, module)}) == 1


@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_runpath_loses_the_folders_of_the_build(maker, tags):
    stub = maker.link("libcuda.so.1", "int cuInit;", "-Wl,-soname,libcuda.so.1")
    paths = "/wf/cuda/lib64/stubs:$ORIGIN/stubs/:$ORIGIN/x:build::/wf/ask"
    flags = [f"-Wl,--{tags}-new-dtags", f"-Wl,-rpath,{paths}"]
    # The linker stores the symbol "ask" as the tail of that path.
    files = maker.module("int ask(void) { return 42; }", *flags) | {"pkg/libcuda.so": stub}
    files["pkg/libgpu.so"] = maker.link("libgpu.so", "", "libcuda.so.1", flags[0], "-Wl,-rpath,/wf")
    wheel = maker.build(files)
    assert names(wheel) == ["pkg/libgpu.so", f"pkg/m{SUFFIX}"]
    assert maker.python(wheel, CALL) == "42"
    installed = maker.folder / "installed/pkg"
    kind = "RUNPATH" if tags == "enable" else "RPATH"
    assert search_paths(installed / f"m{SUFFIX}") == [(kind, "$ORIGIN/x")]
    assert search_paths(installed / "libgpu.so") == []
    assert b"stubs" not in read(wheel, SUFFIX)
    removed = wheel["audit"]["binaries"][1]["runpath_removed"]
    assert removed == ["/wf/cuda/lib64/stubs", "$ORIGIN/stubs/", "build", "", "/wf/ask"]


def test_a_runpath_that_is_the_tail_of_a_name_leaves_the_name_whole(maker):
    wheel = maker.build(maker.module("int zlib(void) { return 42; }", "-Wl,-rpath,lib"))
    assert maker.python(wheel, CALL.replace("ask", "zlib")) == "42"
    assert search_paths(maker.folder / f"installed/pkg/m{SUFFIX}") == []


def test_a_stripped_static_program_names_no_section_that_is_gone(maker):
    run("cc", "-static", "-xc", "-", "-o", "tool", input="int main(void) {}", cwd=maker.folder)
    wheel = maker.build({"pkg/tool": (maker.folder / "tool").read_bytes()}, programs=["pkg/tool"])
    tool = maker.install(wheel) / "pkg/tool"
    assert wheel["audit"]["binaries"][0]["stripped"] and run(tool) == ""
    assert "Warning" not in run("sh", "-c", 'readelf -S "$0" 2>&1', tool)


@pytest.mark.parametrize(
    ("source", "language"),
    [
        ("int getentropy(); void *use = getentropy;", "c"),  # glibc 2.25
        ("int pthread_create(); void *use = pthread_create;", "c"),  # 2.34, if it is that new
        ("#include <new>\nvoid *f() { return operator new(8, std::align_val_t(64)); }", "c++"),
    ],
)
def test_the_platform_tag_is_auditwheels(maker, source, language):
    library = maker.link("libx.so", source, language=language)
    wheel = maker.build({"pkg/libx.so": library}, tags="py3-none-any")
    minor = int(wheel["audit"]["glibc"].removeprefix("2."))
    assert minor >= 25 and wheel["name"].endswith(f"-py3-none-manylinux_2_{minor}_{CPU}.whl")
    tag = f"Root-Is-Purelib: false\nTag: py3-none-manylinux_2_{minor}_{CPU}\n"
    assert read(wheel, "WHEEL").decode().endswith(tag)
    shown = re.search(r'"manylinux_2_(\d+)_', tool("auditwheel", "show", wheel["path"]))
    assert int(shown[1]) == minor


def test_a_newer_cxx_library_than_the_workers_only_raises_the_tag(maker):
    (maker.folder / "versions").write_text("GLIBCXX_3.4.33 { answer; };")
    maker.link("libnew.so", ANSWER, "-Wl,-soname,libstdc++.so.6,--version-script,versions")
    audit = maker.build(maker.module(ASKS, "libnew.so"))["audit"]
    assert (audit["glibc"], audit["warnings"]) == ("2.39", [])


def test_the_oldest_glibc_is_printed_and_the_audit_reported_also_from_the_cache(maker):
    maker.prepare(maker.module("int getentropy(); void *use = getentropy;"))
    events = []
    for _ in range(2):
        done = maker.farm.ctl("submit", *maker.command(), cwd=maker.folder)
        text = done.stdout + done.stderr
        assert "module    pkg.m\n  glibc     2.26 or later\n" in text
        events += maker.farm.events(re.search(r"build (\d+) \(", text)[1], "audit")
    assert "from the cache" in text
    first, second = (event["data"] for event in events)
    assert first == second and first["lock"]["python"] in first["toolchain"]["python"]


def test_a_library_that_not_every_system_has_means_no_manylinux(maker):
    wheel = maker.build(maker.module("", "-l:libelf.so.1"))
    assert wheel["name"].endswith(f"-linux_{CPU}.whl") and wheel["audit"]["glibc"] == "2.17"
    assert "libelf.so.1, which not every system has" in wheel["audit"]["warnings"][0]


@pytest.mark.parametrize(
    ("suffix", "uses", "built", "true"),
    [
        (".abi3.so", "PyLong_FromLong", "cp38-abi3", "cp38-abi3"),
        (".abi3.so", "PyModule_AddObjectRef", "cp38-abi3", "cp310-abi3"),
        (".abi3.so", "PyCode_Type", "cp38-abi3", f"{PYTHON}-{PYTHON}"),
        (SUFFIX, "PyLong_FromLong", "cp38-abi3", f"{PYTHON}-{PYTHON}"),
        (SUFFIX, "PyLong_FromLong", "py3-none", f"{PYTHON}-{PYTHON}"),
    ],
)
def test_python_tags_are_true_to_the_binaries(maker, suffix, uses, built, true):
    module = maker.link("m.so", f"{MODULE} extern char {uses}; void *use = &{uses};")
    wheel = maker.build({f"pkg/m{suffix}": module}, tags=f"{built}-linux_{CPU}")
    assert wheel["name"].endswith(f"-{true}-manylinux_2_17_{CPU}.whl")
    assert bool(wheel["audit"]["warnings"]) == (built != true)
    maker.python(wheel, "import pkg.m")
    if true.endswith("abi3"):
        report = json.loads(tool("abi3audit", "--strict", "--report", wheel["path"]))
        ((result,),) = (spec["wheel"] for spec in report["specs"].values())
        assert result["result"]["is_abi3"] and result["result"]["is_abi3_baseline_compatible"]
