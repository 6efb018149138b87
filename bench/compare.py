"""Builds real sdists with `pip wheel` and with Wheelfarm, and compares the wheels and the times.

Exit status: 0 if every wheel equals pip's but for what its manifest records; 1 if one does not, or
a build failed; 2 for bad usage.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import compare_wheels
import environment
import processes
import recording
import yaml
from compare_wheels import Contents
from environment import UV, output_of
from packages import HOME, ROOT, BenchError, Recipe, download_pinned, unpack_sdist

from build import ProjectBuilder

PIP = "pip==26.3.1"
REQUIREMENTS_DATE = "2027-01-01T00:00:00Z"  # later releases of a backend may refuse an old sdist
TORCH_PYTHON = Path(os.environ.get("FARM_TEST_TORCH", ROOT / "build/toolkits/torch/bin/python"))
TORCH_ARCH = "8.0"
BUILD_SECONDS = 900
TEST_SECONDS = 300
ALLOWED_DELAY_SECONDS = 2


@dataclass(frozen=True)
class Sdist:
    name: str
    sha256: str
    kind: str
    tests: str = ""
    needs: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    """What one tool made of one sdist."""

    wheel: str
    wall_s: list[float]  # cold, and again
    cpu_s: list[float]
    imported: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)


@dataclass
class Row:
    sdist: Sdist
    pips: Outcome | None = None
    ours: Outcome | None = None
    modules: int = 0
    recorded: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_sdists() -> dict[str, Sdist]:
    entries = yaml.safe_load((ROOT / "bench/compare.yaml").read_bytes())
    return {name: Sdist(name, **keys) for name, keys in entries.items()}


def make_pip_python() -> Path:
    """With bytecode, as a user's pip has."""
    python = HOME / "env-pip/bin/python"
    if not python.exists():
        subprocess.run(
            [UV, "venv", "-q", "--python", sys.executable, python.parents[1]], check=True
        )
    install = [UV, "pip", "install", "-q", "--compile-bytecode", "--python", python, PIP]
    subprocess.run([str(word) for word in install], check=True)
    return python


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


class Comparison:
    """One sdist. Its folder holds `pip`, `wheelfarm` and `requirements`, their only index."""

    def __init__(self, sdist: Sdist, options: argparse.Namespace, pip_python: Path) -> None:
        self.sdist = sdist
        self.folder: Path = options.out / sdist.name
        self.requirements = self.folder / "requirements"
        self.pip_python = pip_python
        self.torch = sdist.kind == "torch"
        self.python = TORCH_PYTHON if self.torch else pip_python
        self.archive = download_pinned(sdist.name, sdist.sha256, pip_python)
        common = environment.common_variables(self.python, options.programs)
        self.env = {name: common[name] for name in ("PATH", "CUDA_HOME")}
        self.env |= {"LANG": "C.UTF-8", "UV_NO_CONFIG": "1", "PIP_CONFIG_FILE": os.devnull}
        self.env["UV_PYTHON_DOWNLOADS"] = "never"
        self.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.requirements)}

    def download(self, requirements: list[str]) -> None:
        """Only wheels, so that none of their code runs here."""
        command = [str(self.pip_python), "-m", "pip", "download", "--only-binary=:all:", "--quiet"]
        command += ["--uploaded-prior-to", REQUIREMENTS_DATE]
        output_of([*command, "--dest", str(self.requirements), *requirements], dict(os.environ))

    def unpack(self, work: Path) -> Path:
        unpack_sdist(self.archive, Recipe(self.sdist.sha256), work / "source")
        return work / "source"

    def confined(self, command: list[str], work: Path, cwd: Path) -> list[str]:
        """For a package's code: it has no network, and can write only `work`."""
        words = [
            "bwrap",
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
            "--cap-drop",
            "ALL",
        ]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        words += ["--tmpfs", "/tmp", "--tmpfs", "/run"]
        for shown in (ROOT, self.folder, self.python.parents[1].resolve(), Path(sys.base_prefix)):
            words += ["--ro-bind", str(shown), str(shown)]
        words += ["--bind", str(work), str(work), "--chdir", str(cwd)]
        return [*words, "--setenv", "HOME", str(work), "--setenv", "TMPDIR", str(work), *command]

    def build_twice(self, command: list[str], env: dict[str, str], side: Path) -> Outcome:
        timings = []
        for case in ("cold", "again"):
            deadline = time.monotonic() + BUILD_SECONDS
            timings.append(processes.timed(command, self.env | env, side / case, deadline))
            if timings[-1].status != 0:
                raise BenchError(f"{side.name} did not build it; see {side / case}.err")
        [wheel] = (side / "work/dist").glob("*.whl")
        shutil.copy(wheel, side)
        return Outcome(wheel.name, [t.wall for t in timings], [t.cpu for t in timings])

    def run_in(self, command: list[str], side: Path, cwd: Path, log: str) -> None:
        confined = self.confined(command, side / "work", cwd)
        deadline = time.monotonic() + TEST_SECONDS
        if processes.timed(confined, self.env, side / log, deadline).status is None:
            raise BenchError(f"the {log} of {side.name}'s wheel took over {TEST_SECONDS} s")

    def install(self, python: Path, requirements: list[str]) -> None:
        command = [str(UV), "pip", "install", "--quiet", "--python", str(python), "--no-index"]
        command += ["--find-links", str(self.requirements), "--no-build", "--no-cache"]
        output_of([*command, *requirements], self.env)

    def clean_environment(self, wheel: Path, work: Path) -> Path:
        """torch is too large to install each time, so its environment is added to the path."""
        output_of([str(UV), "venv", "--python", str(self.python), str(work / "env")], self.env)
        python = work / "env/bin/python"
        if self.torch:
            [theirs] = self.python.parents[1].glob("lib/*/site-packages")
            [site] = work.glob("env/lib/*/site-packages")
            (site / "torch.pth").write_text(str(theirs))
        self.install(python, ["--no-deps"] * self.torch + [str(wheel)])
        return python

    def contents(self, outcome: Outcome, side: Path) -> Contents:
        return compare_wheels.read_wheel(side / outcome.wheel, side / "work")

    def use(self, outcome: Outcome, side: Path) -> None:
        """Installs the wheel, imports its modules, and runs the package's tests."""
        work = emptied(side / "work")
        python = self.clean_environment(side / outcome.wheel, work)
        modules = self.contents(outcome, side).modules
        command = compare_wheels.import_command(python, modules, work / "imported.json")
        self.run_in(command, side, work, "imports")
        outcome.imported = compare_wheels.read_imported(work / "imported.json")
        if self.sdist.tests:
            self.install(python, ["pytest", *self.sdist.needs])
            source = self.unpack(work)
            (work / "pytest.ini").touch()  # or pytest would find ours, further up
            compare_wheels.remove_installed(source, modules)
            command = compare_wheels.test_command(python, self.sdist.tests, work / "tests.xml")
            self.run_in(command, side, source, "tests")
            outcome.passed = compare_wheels.read_passed(work / "tests.xml")
        shutil.rmtree(work)

    def with_pip(self) -> Outcome:
        side = emptied(self.folder) / "pip"
        work = emptied(side / "work")
        asked = ProjectBuilder(self.unpack(work)).build_system_requires
        self.download([*([] if self.torch else asked), *self.sdist.needs, "wheel", "pytest"])
        command = [str(self.python), "-m", "pip", "wheel", "--no-deps", "--verbose"]
        command += ["--no-build-isolation"] * self.torch + ["--wheel-dir", "dist"]
        # pip finds a wheel in its cache only if the requirement has a name.
        command.append(f"{self.sdist.name.rpartition('-')[0]} @ {self.archive.as_uri()}")
        env = {"TORCH_CUDA_ARCH_LIST": TORCH_ARCH, "FORCE_CUDA": "1"} if self.torch else {}
        outcome = self.build_twice(self.confined(command, work, work), env, side)
        if not self.torch and self.contents(outcome, side).requirements:
            self.download([str(side / outcome.wheel), "--no-cache-dir"])
            (self.requirements / outcome.wheel).unlink()
        self.use(outcome, side)
        (side / "outcome.json").write_text(json.dumps([asdict(self.sdist), asdict(outcome)]))
        return outcome

    def earlier_with_pip(self) -> Outcome | None:
        path = self.folder / "pip/outcome.json"
        if not path.exists():
            return None
        sdist, outcome = json.loads(path.read_text())
        return Outcome(**outcome) if sdist == asdict(self.sdist) else None

    def with_wheelfarm(self) -> Outcome:
        side = emptied(self.folder / "wheelfarm")
        work = emptied(side / "work")
        command = ["farmctl", "submit", str(self.archive), "--json", "--out", str(work / "dist")]
        command += ["--like", str(self.python), "--arch", TORCH_ARCH] * self.torch
        env = {"HOME": str(work), "FARM_HOME": str(work / "farm")}
        outcome = self.build_twice(command, env, side)
        recording.events_of(1, self.env | env, save_as=side / "cold.events")
        processes.stop_descendants()
        shutil.copy(work / "farm/worker.log", side)
        self.use(outcome, side)
        return outcome

    def wheel_report(self, case: str) -> dict[str, Any]:
        return dict(json.loads((self.folder / f"wheelfarm/{case}.out").read_text())["wheels"][0])

    def fill(self, row: Row, reuse_pip: bool) -> None:
        row.pips = pips = (reuse_pip and self.earlier_with_pip()) or self.with_pip()
        theirs = self.contents(pips, self.folder / "pip")
        row.modules = len(theirs.modules)
        row.ours = ours = self.with_wheelfarm()
        cold, again = self.wheel_report("cold"), self.wheel_report("again")
        our = self.contents(ours, self.folder / "wheelfarm")
        row.recorded = [f"{entry['path']}: {entry['why']}" for entry in cold["audit"]["removed"]]
        row.problems = compare_wheels.content_differences(theirs, our, cold["audit"])
        row.problems += [f"{n} does not import" for n in pips.imported if n not in ours.imported]
        row.problems += [f"{n} does not pass" for n in sorted({*pips.passed} - {*ours.passed})]
        label = cold["checks"]["imports"]
        broken = [name for name in our.modules if "." not in name and name not in ours.imported]
        faults = {
            "the second submit gave another wheel": cold["sha256"] != again["sha256"],
            f"Wheelfarm says of its imports: {label}": label != "passed",
            f"Wheelfarm says that imports passed, but not {broken}": label == "passed" and broken,
            "no native module of pip's imports": {*pips.imported}.isdisjoint(theirs.native_modules),
            "no test passes with pip's wheel": self.sdist.tests and not pips.passed,
        }
        row.problems += [text for text, holds in faults.items() if holds]


def compare(sdist: Sdist, options: argparse.Namespace, pip_python: Path) -> Row:
    row = Row(sdist)
    try:
        Comparison(sdist, options, pip_python).fill(row, options.reuse_pip)
    except BenchError as error:
        row.problems.append(str(error))
    finally:
        processes.stop_descendants()
    return row


def table_line(row: Row) -> str:
    cells = [row.sdist.name, row.sdist.kind]
    if (pips := row.pips) and (ours := row.ours):
        cells += [f"{len(ours.imported)} of {row.modules}", str(len(ours.passed))]
        times = [(pips.wall_s[0], ours.wall_s[0]), (pips.cpu_s[0], ours.cpu_s[0])]
        times.append((pips.wall_s[1], ours.wall_s[1]))
        cells += [f"{our:.1f} / {their:.1f}" for their, our in times]
    else:
        cells += [""] * 5
    result = "FAILED" if row.problems else "as recorded" if row.recorded else "same"
    return f"| {' | '.join([*cells, result])} |"


def print_summary(rows: list[Row]) -> None:
    print()
    for row in rows:
        for text in row.recorded:
            print(f"{row.sdist.name}: recorded: {text}")
        for text in row.problems[:10]:
            print(f"{row.sdist.name}: {text}")
    delays = {r.sdist.name: r.ours.wall_s[0] - r.pips.wall_s[0] for r in rows if r.pips and r.ours}
    late = [f"{name} by {s:.1f} s" for name, s in delays.items() if s > ALLOWED_DELAY_SECONDS]
    print(f"Cold, more than {ALLOWED_DELAY_SECONDS} s behind pip: {', '.join(late) or 'none'}.")
    good = sum(not row.problems for row in rows)
    print(f"{good} of {len(rows)} packages give pip's wheel, on {environment.hardware()}.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    add = parser.add_argument
    add("which", nargs="*", help="names or kinds of bench/compare.yaml; default: all")
    add("--reuse-pip", action="store_true", help="take pip's results from the last run in --out")
    add("--out", type=Path, default=HOME / "compare", help="for wheels, logs and results.json")
    add("--programs", type=Path, default=ROOT / "build/bin", help="the folder of farmctl")
    options = parser.parse_args()
    options.out = options.out.resolve()
    words = {name: {name, name.rpartition("-")[0], s.kind} for name, s in read_sdists().items()}
    if unknown := set(options.which).difference(*words.values()):
        parser.error(f"{min(unknown)!r} is no name or kind in bench/compare.yaml")
    chosen = [name for name in words if not options.which or words[name] & set(options.which)]
    options.sdists = [sdist for name, sdist in read_sdists().items() if name in chosen]
    return options


def run(options: argparse.Namespace) -> int:
    pip_python = make_pip_python()
    processes.become_subreaper()
    options.out.mkdir(parents=True, exist_ok=True)
    print("Times are Wheelfarm's / pip's, in seconds.\n")
    print("| Package | Kind | Modules imported | Tests passed | Cold | Cold, CPU | Again | Wheel |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |", flush=True)
    rows = []
    for sdist in options.sdists:
        rows.append(compare(sdist, options, pip_python))
        print(table_line(rows[-1]), flush=True)
    (options.out / "results.json").write_text(json.dumps([asdict(row) for row in rows], indent=1))
    print_summary(rows)
    return int(any(row.problems for row in rows))


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(options)
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
