"""gcc and g++ through `farmctl run`, against the compilers themselves."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest
from comparison import ENDLESS, ENDLESS_FLAGS, compare, run_on_farm

from harness import BIN, wait_until, write_files

SOURCE = '#include <stdio.h>\n#include "v.h"\nint main() { printf("%d\\n", V); }\n'


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path, {"a.cpp": SOURCE, "a.c": SOURCE, "v.h": "#define V 1\n"})


@pytest.mark.parametrize(
    ("command", "route"),
    [
        ("g++ -O2 -g -Wall -fPIC -std=c++17 -c a.cpp -o a.o", "steps"),
        ("c++ -MMD -MP -MF deps.d -c a.cpp -o a.o", "steps"),
        ("cc -MD -c a.c", "steps"),
        ("gcc -x c++ '-DS=\"a b\"' -c a.c -o 'an ö.o'", "steps"),
        ("gcc -g -gsplit-dwarf -c a.c -o a.o", "whole"),
        ("gcc -march=native -S a.c", "whole"),
    ],
)
def test_every_output_is_the_compilers_own(shared_farm, folder, command, route):
    call = compare(shared_farm, command, folder, route, "cached")
    assert call.outcome.files
    assert call.ran == ({"g++": 1} if route == "steps" else {})


def test_an_edited_header_is_seen(shared_farm, folder):
    first = compare(shared_farm, "gcc -c a.c", folder, "steps")
    write_files(folder, {"v.h": "#define V 2\n"})
    second = compare(shared_farm, "gcc -c a.c", folder, "steps")
    assert second.event["changed"] == str(folder / "v.h")
    assert second.outcome.files != first.outcome.files


def test_warnings_are_repeated_and_errors_are_not_stored(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": "int f(void) { int unused; return 0; }\n"})
    warned = compare(shared_farm, "gcc -Wall -c a.c", tmp_path, "steps", "cached")
    assert "unused" in warned.outcome.err
    failed = compare(shared_farm, "gcc -Wall -Werror -c a.c", tmp_path, "steps", "steps")
    assert failed.outcome.status == 1


def test_a_link_is_cached_and_not_counted_as_a_compile(shared_farm, folder):
    subprocess.run(["gcc", "-c", "a.c"], cwd=folder, check=True)
    call = compare(shared_farm, "gcc a.o -o program", folder, "whole", "cached")
    assert (call.report["compiles"]["total"], call.report["links"]["ran"]) == (0, 1)
    assert subprocess.check_output([folder / "program"]) == b"1\n"

    subprocess.run(["gcc", "-O2", "-c", "a.c"], cwd=folder, check=True)
    compare(shared_farm, "gcc a.o -o program", folder, "whole")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("gcc -c a.c b.c", "several sources"),
        ("gcc -x c -c - -o a.o", "reads standard input"),
        ("gcc -save-temps -c a.c", "keeps intermediate files"),
        ("gcc --no-such-option -c a.c", "an unknown option"),
    ],
)
def test_what_is_not_understood_is_passed_through_and_counted(shared_farm, folder, command, reason):
    write_files(folder, {"b.c": "int b;\n"})
    call = compare(shared_farm, command, folder, *["passed_through"] * 2, input="int c;\n")
    assert call.report["pass_through_reasons"] == {reason: 1}


def test_a_question_is_answered_by_the_compiler_and_not_counted(shared_farm, tmp_path):
    call = run_on_farm(shared_farm, "gcc --version", tmp_path)
    assert call.outcome.out == subprocess.check_output(["gcc", "--version"], text=True)
    assert call.report["compiles"]["total"] == 0


def test_a_waiting_shim_holds_under_2_mb(farm, tmp_path):
    write_files(tmp_path, {"a.cpp": ENDLESS})
    run = farm.spawn("farmctl", "run", "g++", *ENDLESS_FLAGS.split(), "-c", "a.cpp", cwd=tmp_path)
    wait_until(lambda: farm.info()["builds"] and farm.events(1, "step_started"), "the step")

    shim = (BIN / "farm-cc").read_bytes()
    [waiting] = [pid for pid in farm.processes() if program_of(pid) == shim]
    memory = Path(f"/proc/{waiting}/smaps_rollup").read_text()
    run.terminate()
    assert 0 < sum(map(int, re.findall(r"Private_\w+: +(\d+) kB", memory))) < 2048


def program_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/exe").read_bytes()
    return None


@pytest.mark.parametrize("output", ["./a.c", "link.o"])
def test_the_source_is_never_overwritten(shared_farm, tmp_path, output):
    write_files(tmp_path, {"a.c": "int v;\n"})
    (tmp_path / "link.o").symlink_to("a.c")
    done = shared_farm.run(f"gcc -c a.c -o {output}", cwd=tmp_path, check=False)
    assert (done.returncode, (tmp_path / "a.c").read_text()) == (1, "int v;\n")


def test_a_depfile_is_written_through_its_links(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": "int v;\n", "hard": ""})
    shared_farm.run("gcc -MD -c a.c && ln -f hard a.d && gcc -MD -c a.c", cwd=tmp_path)
    shared_farm.run("ln -sf soft a.d && gcc -MD -c a.c", cwd=tmp_path)
    assert (tmp_path / "hard").read_text() == (tmp_path / "soft").read_text() != ""


def test_a_link_gets_the_callers_umask_and_its_own_random_id(shared_farm, tmp_path):
    write_files(tmp_path, {"a.c": "int main(void) { return 0; }\n"})
    shared_farm.run("gcc -c a.c && umask 077 && gcc a.o -o private", cwd=tmp_path)
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o700
    link = "gcc a.o -Wl,-O1,--build-id=uuid"
    shared_farm.run(f"{link} && mv a.out first && {link} && ! cmp -s a.out first", cwd=tmp_path)


def test_a_header_that_only_a_pragma_in_a_macro_leads_to(shared_farm, tmp_path):
    source = """\
#define A 1
_Pragma("push_macro(\\"A\\")")
#undef A
_Pragma("pop_macro(\\"A\\")")
#if A
#include "v.h"
#endif
"""
    write_files(tmp_path, {"a.c": source, "v.h": "int v;\n"})
    compare(shared_farm, "gcc -Wunused-macros -c a.c", tmp_path, "whole", "cached")
