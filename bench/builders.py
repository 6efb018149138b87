"""The tools under test: how each builds a wheel, and how it accounts for its compiles."""

import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fill
import peers
from environment import cores, output_of
from packages import BenchError, Package, Recipe, apply_patches, obey_arch_list
from recording import events_of

# A compile, as setuptools and ninja print it.
COMPILE_LINE = re.compile(r"^\s*(?:\[\d+/\d+\] )?\S+ (?:.* )?-c (\S+) -o \S+\.o\b", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    """What all tools share."""

    package: Package
    recipe: Recipe
    source: Path  # never built in
    python: Path
    arch: str
    env: dict[str, str]
    out: Path
    equal_work: bool = False  # the other tools, which cannot prune, get an edited setup.py
    debug_info: bool = False


@dataclass
class Tally:
    """One build's compiles."""

    total: int
    cached: int
    counters: dict[str, Any]
    warning: str = ""  # why the timing must not be taken at face value


class Builder:
    """Lives for a chain of cases, which share its cache and the path of their copies."""

    program = ""
    cases: tuple[str, ...] = ("cold", "warm", "edit")
    has_cache = True

    def __init__(self, job: Job, folder: Path) -> None:
        self.job = job
        self.copy = folder / "source"
        self.env = dict(job.env)

    def prepare(self) -> None:
        """Untimed, on each fresh copy."""

    def command(self, wheels: Path) -> list[str]:
        raise NotImplementedError

    def fill_command(self, wheels: Path) -> list[str]:
        """Leaves the cache as command() would."""
        return self.command(wheels)

    def tally(self, log: Path) -> Tally:
        raise NotImplementedError


def printed_compiles(log: Path) -> dict[str, int]:
    """Counted from the backend's own output, so a compile that went round a wrapper is in it."""
    text = "".join(log.with_suffix(end).read_text(errors="replace") for end in (".out", ".err"))
    sources = COMPILE_LINE.findall(text)
    nvcc = sum(source.endswith(".cu") for source in sources)
    return {"nvcc": nvcc, "g++": len(sources) - nvcc}


class Pip(Builder):
    has_cache = False

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, folder)
        self.env |= job.recipe.variables
        self.env |= {"TORCH_CUDA_ARCH_LIST": job.arch, "MAX_JOBS": str(cores())}

    def prepare(self) -> None:
        apply_patches(self.job.recipe, self.copy)
        if self.job.equal_work:
            obey_arch_list(self.job.package, self.copy)

    def command(self, wheels: Path) -> list[str]:
        return [
            *(str(self.job.python), "-m", "pip", "wheel", "--no-build-isolation", "--no-deps"),
            *("--verbose", "--no-index", "--no-cache-dir", "--disable-pip-version-check"),
            *("--wheel-dir", str(wheels), str(self.copy)),
        ]

    def tally(self, log: Path) -> Tally:
        printed = printed_compiles(log)
        warning = "" if printed["nvcc"] else "the build printed no nvcc compile"
        return Tally(sum(printed.values()), 0, {"printed": printed}, warning)


class Launcher(Pip):
    """pip, with a compiler cache in front of every compiler.

    Without ninja, torch runs $CUDA_HOME/bin/nvcc and ignores PYTORCH_NVCC, and it turns $CC into
    -ccbin. So the wrappers take the compilers' own names, on PATH and in a stand-in CUDA_HOME, and
    every command line stays as it is.
    """

    has_cache = True

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, folder)
        real, cuda, host = Path(job.env["CUDA_HOME"]), folder / "cuda", folder / "wrappers"
        shutil.rmtree(cuda, ignore_errors=True)  # an earlier builder's, whose cache this one shares
        (cuda / "bin").mkdir(parents=True)
        host.mkdir(exist_ok=True)
        for path in [*real.iterdir(), *(real / "bin").iterdir()]:
            if path not in (real / "bin", real / "bin/nvcc"):
                (cuda / path.relative_to(real)).symlink_to(path)
        self.compilers = {cuda / "bin/nvcc": str(real / "bin/nvcc")}

        triple = output_of(["gcc", "-dumpmachine"], job.env).strip()
        for name in ("cc", "c++", "gcc", "g++", f"{triple}-gcc", f"{triple}-g++"):
            if compiler := shutil.which(name, path=job.env["PATH"]):
                self.compilers[host / name] = compiler
        self.write_wrappers()
        self.env |= {"CUDA_HOME": str(cuda), "PATH": f"{host}:{cuda}/bin:{job.env['PATH']}"}

    def write_wrappers(self, notes: Path | None = None) -> None:
        """The original PATH keeps nvcc's own calls of g++ out of the wrappers."""
        search = shlex.quote(self.job.env["PATH"])
        for path, compiler in self.compilers.items():
            launch = [self.program, compiler]
            first = fill.note_taker(launch, notes) if notes else ""
            path.write_text(f'#!/bin/sh\nPATH={search}\n{first}exec {shlex.join(launch)} "$@"\n')
            path.chmod(0o755)

    def take_notes(self, wheels: Path) -> Path:
        """Runs the build without its compiles; see fill.py."""
        notes = self.copy.with_name("notes")
        notes.mkdir()
        self.write_wrappers(notes)
        output_of(self.command(wheels), self.env)
        self.write_wrappers()
        return notes

    def fill_command(self, wheels: Path) -> list[str]:
        replay = fill.replay_command(self.take_notes(wheels))
        return ["env", f"PATH={self.job.env['PATH']}", *replay]

    def counters(self) -> tuple[int, int, dict[str, Any]]:
        """This case's hits and misses among whole compiles, and all of the tool's counters."""
        raise NotImplementedError

    def tally(self, log: Path) -> Tally:
        tally = super().tally(log)
        tally.cached, misses, tally.counters[self.program] = self.counters()
        if tally.cached + misses != tally.total:
            printed = tally.counters["printed"]
            tally.warning = (
                f"{self.program} counts {tally.cached} hits and {misses} misses, but the build ran"
                f" {printed['nvcc']} nvcc and {printed['g++']} g++ compiles"
            )
        return tally


class Ccache(Launcher):
    program = "ccache"

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, folder)
        self.env |= peers.ccache_variables(folder)

    def prepare(self) -> None:
        super().prepare()
        output_of(["ccache", "--zero-stats"], self.env)

    def counters(self) -> tuple[int, int, dict[str, Any]]:
        stats = peers.ccache_stats(self.env)
        hits = stats["direct_cache_hit"] + stats["preprocessed_cache_hit"]
        return hits, stats["cache_miss"], {name: count for name, count in stats.items() if count}


class Sccache(Launcher):
    """Each case starts a new server, whose counters start at zero."""

    program = "sccache"

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, folder)
        self.env |= peers.sccache_variables(folder)

    def prepare(self) -> None:
        super().prepare()
        output_of(["sccache", "--start-server"], self.env | {"PATH": self.job.env["PATH"]})

    def counters(self) -> tuple[int, int, dict[str, Any]]:
        return peers.sccache_counters(self.env)


def tally_of(report: dict[str, Any]) -> Tally:
    """From what `farmctl submit --json` prints."""
    compiles = report["compiles"]
    tally = Tally(compiles["total"], compiles["cached"], report)
    if not tally.total:
        tally.warning = "Wheelfarm saw no compile"
    if compiles["passed_through"]:
        tally.warning = f"compiles passed through: {report['pass_through_reasons']}"
    return tally


class Wheelfarm(Builder):
    program = "farmctl"
    cases = ("cold", "again", "warm", "readme", "edit")

    def __init__(self, job: Job, folder: Path) -> None:
        super().__init__(job, folder)
        self.env["FARM_HOME"] = str(folder / "home")

    def command(self, wheels: Path) -> list[str]:
        package = self.job.package
        what = [str(self.copy)] if package.folder else [package.name, "--source", str(self.copy)]
        choices = ["--like", str(self.job.python), "--arch", self.job.arch, "--no-check"]
        choices += ["--debug-info"] * self.job.debug_info
        return ["farmctl", "submit", *what, *choices, "--out", str(wheels), "--json"]

    def tally(self, log: Path) -> Tally:
        report = json.loads(log.with_suffix(".out").read_text())
        tally = tally_of(report)
        try:
            events_of(report["id"], self.env, save_as=log.with_suffix(".events"))
        except BenchError as error:
            tally.warning = str(error)
        return tally


BUILDERS: dict[str, type[Builder]] = {
    "wheelfarm": Wheelfarm,
    "pip": Pip,
    "ccache": Ccache,
    "sccache": Sccache,
}
