"""The results, as a Markdown table and as JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from builders import Tally
from chain import CASES, Result, problem_of
from environment import cores
from packages import BenchError
from recording import longest_chain, read_steps

FORMAT = 1
FIGURES = ["Wall", "CPU", "pip's wall / this", "pip's CPU / this", "Compiled", "Runs", "Probe"]

TITLES = {
    "pip": "pip wheel",
    "ccache": "pip wheel + ccache",
    "sccache": "pip wheel + sccache",
    "wheelfarm": "Wheelfarm",
}


def number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def seconds(result: Result, value: float) -> str:
    if result.state in ("done", "stopped"):
        return f"{'more than ' if result.state == 'stopped' else ''}{number(value)} s"
    return result.state


def summary(result: Result) -> str:
    text = f"{result.tool} {result.case}: {seconds(result, result.wall_s)}"
    if result.tally:
        text += f", CPU {number(result.cpu_s)} s, {compiles(result)} compiles ran"
    if len(result.walls_s) > 1:
        text += f" (runs {spread(result)})"
    return text + (f"  WARNING: {problem}" if (problem := problem_of(result)) else "")


def spread(result: Result) -> str:
    walls = result.walls_s
    if len(walls) < 2:
        return "1" * (result.state == "done")
    return f"{len(walls)}: {number(min(walls))} to {number(max(walls))} s"


def probe(result: Result) -> str:
    return f"{number(result.probe_ms)} ms" if result.probe_ms else ""


def compiles(result: Result) -> str:
    tally = result.tally
    return f"{tally.total - tally.cached} of {tally.total}" if tally else ""


@dataclass
class Report:
    package: str
    arch: str
    commands: list[str]
    hardware: str
    versions: dict[str, str]
    side_by_side: bool
    results: list[Result]

    def add(self, result: Result) -> None:
        key = (result.tool, result.case)
        self.results = [old for old in self.results if (old.tool, old.case) != key] + [result]

    def keep_earlier(self, folder: Path) -> None:
        """Takes over the saved results, which those of this run then replace."""
        path = folder / "results.json"
        try:
            if path.exists():
                self.merge(path)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchError(f"{path} is damaged; remove it, or choose another --out") from error

    def merge(self, path: Path) -> None:
        saved = json.loads(path.read_text())
        for name, value in (
            ("format", FORMAT),
            ("package", self.package),
            ("arch", self.arch),
            ("hardware", self.hardware),
        ):
            if saved.get(name) != value:
                raise BenchError(f"{path} is for another {name}; choose another --out")
        for old in saved["results"]:
            self.add(Result(**old | {"tally": old["tally"] and Tally(**old["tally"])}))
        self.commands = list(dict.fromkeys(saved["commands"] + self.commands))
        self.versions = saved["versions"] | self.versions
        self.side_by_side |= saved["side_by_side"]

    def baseline(self, case: str) -> Result | None:
        """Plain pip does the same work in every case, so another can stand in for a missing one."""
        plain = [r for r in self.results if r.tool == "pip" and r.state in ("done", "stopped")]
        return min(plain, key=lambda r: (r.state != "done", r.case != case), default=None)

    def ratios(self, result: Result) -> list[str]:
        plain = self.baseline(result.case)
        if not plain or result.state != "done":
            return ["", ""]
        bound = "more than " if plain.state == "stopped" else ""
        pairs = [(plain.wall_s, result.wall_s), (plain.cpu_s, result.cpu_s)]
        return [f"{bound}{number(theirs / ours)}" if ours > 0 else "" for theirs, ours in pairs]

    def row(self, result: Result) -> list[str]:
        title = TITLES[result.tool] + (" **(see warning)**" if problem_of(result) else "")
        times = [seconds(result, result.wall_s), seconds(result, result.cpu_s)]
        details = [compiles(result), spread(result), probe(result)]
        return [CASES[result.case], title, *times, *self.ratios(result), *details]

    def verdicts(self) -> list[str]:
        """Wheelfarm against the best of the others. One that was stopped bounds the ratio."""
        notes = []
        for ours in (r for r in self.results if r.tool == "wheelfarm" and r.state == "done"):
            timed = (r for r in self.results if r.state in ("done", "stopped"))
            others = [r for r in timed if r.case == ours.case and r.tool != ours.tool]
            if best := min(others, key=lambda r: r.wall_s, default=None):
                bound = "more than " if best.state == "stopped" else ""
                notes.append(
                    f"{CASES[ours.case].capitalize()}: the best other, {TITLES[best.tool]}, takes"
                    f" {bound}{number(best.wall_s / ours.wall_s)} times as long."
                )
        return notes

    def profile(self, folder: Path) -> list[str]:
        """What bounds Wheelfarm's cold build. The README case is its backend, links and packing."""
        done = {r.case: r for r in self.results if r.tool == "wheelfarm" and r.state == "done"}
        if "cold" not in done:
            return []
        log = folder / f"{done['cold'].log or 'wheelfarm-cold'}.events"  # older results name none
        if not log.exists():
            return []
        cold, steps = done["cold"], read_steps(log)
        chain = longest_chain(steps) / 1000
        share = sum(step["wall_ms"] for step in steps) / 1000 / cores()
        notes = [
            f"Wheelfarm's daemons used {cold.daemons_cpu_s / cold.cpu_s:.1%} of its cold CPU time.",
            f"The longest chain took {number(chain)} s; work over cores is {number(share)} s.",
        ]
        if "readme" in done:
            over = (cold.wall_s - done["readme"].wall_s) / max(chain, share) - 1
            notes.append(
                f"The cold build, less one that compiles nothing (the README case), took"
                f" {over:+.1%} against the larger of those two."
            )
        return notes

    def markdown(self, folder: Path) -> str:
        order = sorted(
            self.results, key=lambda r: (list(CASES).index(r.case), list(TITLES).index(r.tool))
        )
        rows = [
            ["Case", "Tool", *FIGURES],
            ["---", "---", *["---:"] * len(FIGURES)],
            *map(self.row, order),
        ]
        notes = [
            *(f"Command: `{command}`" for command in self.commands),
            f"Hardware: {self.hardware}",
            "Versions: " + ", ".join(f"{name} {text}" for name, text in self.versions.items()),
            "Each row is its median run; of an even number, the slower of the middle two.",
            "CPU time includes daemons. A case that pip did not run is held against its others.",
            "The probe is a fixed loop's CPU time during that run; it grows as cores slow down.",
            *self.verdicts(),
            *self.profile(folder),
        ]
        if self.side_by_side:
            notes.append(
                "Wheelfarm ran alone, but for its edited kernel; the rest shared the machine."
                " Plain pip does the same work in every case, and ran once."
                " The caches for the warm and edit cases of ccache and sccache were filled,"
                " untimed, by the same compile commands."
            )
        notes += [
            f"**Warning**, {r.tool} {r.case}: {problem_of(r)}" for r in order if problem_of(r)
        ]
        lines = [f'## {self.package} for "{self.arch}"', ""]
        lines += ["| " + " | ".join(row) + " |" for row in rows]
        return "\n".join([*lines, "", *(f"- {note}" for note in notes), ""])

    def save(self, folder: Path) -> None:
        (folder / "results.md").write_text(self.markdown(folder))
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
        (folder / "results.json").write_text(text + "\n")
