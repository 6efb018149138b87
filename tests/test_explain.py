"""`farmctl explain`: each reason for a miss, and the commands that run a step by hand."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from cache_project import cache, query, reasons
from ready_project import LIKE, failure, project

from harness import needs_nvcc, slow_case, write_files

FILES = {
    "src/a.c": '#include "v.h"\n#include "w.h"\nint a = V + W;\n',
    "second/v.h": "#define V 1\n",
    "second/w.h": "#define W 1\n",
    "first/README": "",
}
COMPILE = "cc -Ifirst -Isecond -c src/a.c"


def after(farm, command=COMPILE, **options):
    """The reasons for a command's one compile, and their text."""
    farm.run(command, check=False, **options)
    return reasons(farm), farm.ctl("explain").stdout.partition("took ")[0]


def file_reason(path, change, kind="file"):
    return {"kind": kind, "path": str(path), "change": change}


def test_files(farm):
    write_files(farm.work, FILES)
    assert after(farm) == (
        [{"kind": "first"}],
        "src/a.c: missed\n  first time seen\nbuild 1: 0 of 1 calls hit\n",
    )
    assert after(farm) == ([], "build 2: 1 of 1 calls hit\n")

    write_files(farm.work, {"second/v.h": "#define V 2\n", "second/w.h": "#define W 2\n"})
    both = [file_reason(farm.work / "second" / name, "changed") for name in ["v.h", "w.h"]]
    found, text = after(farm)
    assert found == both
    assert f"src/a.c: missed; against build 1\n  {farm.work}/second/v.h was changed\n" in text

    write_files(farm.work, {"second/v.h": "#define V 3\n", "second/w.h": "#define W 1\n"})
    found, text = after(farm)
    assert (found, "against build 1" in text) == (both[:1], True)  # nearer than build 3

    write_files(farm.work, {"first/v.h": "#define V 4\n"})
    assert after(farm)[0] == [file_reason(farm.work / "first/v.h", "created")]
    assert reasons(farm, 3) == both  # later builds do not count

    cache(farm, "gc", "--to", "0")
    write_files(farm.work, {"first/v.h": "#define V 5\n"})
    assert after(farm)[0] == [{"kind": "collected"}]


def test_keys(farm):
    write_files(farm.work, FILES)
    farm.run(f"{COMPILE} -O1 -DA -DB")
    farm.run(f"{COMPILE} -O3 -g -Wall")
    found, text = after(farm, f"{COMPILE} -O2 -DA -DB '-DS=a b' -o b.o")
    assert found == [{"kind": "flags", "removed": ["-O1"], "added": ["-O2", "-DS=a b", "-o b.o"]}]
    assert "against build 1\n  flags: removed '-O1'; added '-O2' '-DS=a b' '-o b.o'\n" in text
    assert after(farm, f"{COMPILE} -O1 -DB -DA")[0] == [
        {"kind": "order", "was": "-DA", "now": "-DB"}
    ]

    farm.run(COMPILE)
    found, text = after(farm, env={"CPATH": "/none", "UNRELATED": 1})
    assert found == [{"kind": "variable", "name": "CPATH", "was": None, "now": "/none"}]
    assert "variable CPATH: was unset, now /none" in text

    ((kind, was, now),) = (
        (reason["kind"], Path(reason["was"]).name, Path(reason["now"]).name)
        for reason in after(farm, COMPILE.replace("cc", "gcc"))[0]
    )
    assert (kind, was, now) == ("compiler", "cc", "gcc")

    moved = shutil.copytree(farm.work, farm.root / "moved")
    assert after(farm, cwd=moved)[0] == [
        {"kind": "folder", "was": str(farm.work), "now": str(moved)}
    ]
    write_files(farm.work, {"other/a.c": "int other;\n"})
    assert after(farm, "cc -c other/a.c")[0] == [{"kind": "first"}]


def test_an_upgraded_compiler_and_a_flag_at_once(farm):
    write_files(farm.work, FILES)
    assembler = Path(shutil.copy(shutil.which("as"), write_files(farm.root / "bin", {"x": ""})))
    env = {"PATH": f"{assembler.parent}:{farm.env['PATH']}"}
    farm.run(COMPILE, env=env)
    assembler.write_bytes(assembler.read_bytes() + b"newer")
    found, text = after(farm, f"{COMPILE} -O1", env=env)
    assert [found[0]["added"], *found[1:]] == [
        ["-O1"],
        file_reason(assembler, "changed", "compiler_file"),
    ]
    assert f"compiler: {assembler} was changed" in text


def test_failures_and_pass_throughs(farm):
    write_files(farm.work, {"a.c": "int a = ;\n", "t.c": "char t[] = __TIME__;\n"})
    assert "a.c: missed and failed\n" in after(farm, "cc -c a.c")[1]
    assert after(farm, "cc -c a.c")[0] == [{"kind": "failed"}]
    write_files(farm.work, {"a.c": "int a = 1;\n"})
    assert after(farm, "cc -c a.c")[0] == [{"kind": "failed"}]

    (reason,) = farm.run("cc -c t.c").report["pass_through_reasons"]
    assert reasons(farm) == [{"kind": "passed_through", "text": reason}]
    assert f"t.c: passed through\n  {reason}\n" in farm.ctl("explain").stdout


def test_a_submitted_build(farm):
    folder = project(farm, "cc -c a.c")
    farm.submit(folder, *LIKE)
    farm.submit(folder, *LIKE)
    assert farm.ctl("explain").stdout.startswith("build 2 came from the cache as a whole\ntook ")
    assert "build 1:" in farm.ctl("explain", "a.c").stdout
    write_files(folder, {"a.c": "int b;\n"})
    farm.submit(folder, *LIKE)
    assert reasons(farm) == [file_reason("/wf/src/a.c", "changed")]


def test_bad_questions(farm):
    assert "no build yet" in failure(farm, 2, "explain")
    write_files(farm.work, {"a.c": "int a;\n", "b.c": "int b;\n"})
    farm.run("cc -c a.c && cc -c b.c")
    for name in ["./a.c", farm.work / "a.c"]:
        assert reasons(farm, 1, name) == [{"kind": "first"}]
    for args, named in [
        ([9], "no build 9"),
        (["a.c", "b.c"], "'a.c' is not the id"),
        ([1, "c.c"], "build 1 did not compile c.c"),
        ([".c"], "none of the newest builds compiled .c"),
        (["--out", "x"], "--out goes with --step"),
        (["--step", "g++"], "several steps"),
        (["--step", "cicc"], "no step"),
        (["a.c", "--step", "g++", "--out", "b.c"], "b.c exists already"),
    ]:
        assert named in failure(farm, 2, "explain", *args)
    cache(farm, "gc", "--to", "0")
    assert "inputs are not in the cache" in failure(farm, 3, "explain", "a.c", "--step", "g++")
    assert not list(farm.work.glob("step-*"))


def replay(farm, *args):
    """Runs the printed command, and returns the bytes of the files that it is said to make."""
    done = farm.ctl("explain", *args)
    subprocess.run(["sh", "-c", done.stdout], cwd="/", check=True)
    paths = [Path(line.removeprefix("makes ")) for line in done.stderr.splitlines()]
    return [path.read_bytes() for path in paths if path.name != ".trace"]


def test_a_host_step_by_hand_needs_none_of_the_sources(farm):
    folder = write_files(farm.work / "it's $HOME `here`", {"a b.c": "char s[] = S;\n"})
    (farm.work / "link").symlink_to(folder)
    farm.run("""cd link && cc -g "-DS=\\"'; \\$(exit 1) *\\"" -c 'a b.c'""")
    made = (folder / "a b.o").read_bytes()
    shutil.rmtree(folder)
    assert replay(farm, "--step", "g++", "--out", "new/it's here") == [made]


@needs_nvcc
@pytest.mark.parametrize("flags", ["", slow_case("-lineinfo")])
def test_every_nvcc_step_by_hand_gives_the_stored_bytes(farm, flags):
    write_files(farm.work, {"k.cu": "__global__ void k(int *p) { *p = 7; }\n"})
    farm.run(f"nvcc {flags} -arch=sm_90 -c k.cu")
    (compile,) = json.loads(farm.ctl("explain", "--json", "k.cu").stdout)["compiles"]
    assert len(compile["steps"]) == 5
    results = dict(query(farm.home / "coordinator/state.db", "SELECT action, result FROM results"))
    for step in compile["steps"]:
        outputs = replay(farm, "--step", step["action"][:12])
        assert outputs
        for data in outputs:
            assert hashlib.sha256(data).hexdigest().encode() in results[step["action"]]
    assert outputs == [(farm.work / "k.o").read_bytes()]
    shown = json.loads(farm.ctl("explain", "--step", "ptxas:sm_90", "--out", "p", "--json").stdout)
    assert "ptxas" in shown["command"]
