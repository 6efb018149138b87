"""Fills a compiler cache with a serial build's compiles, several at a time.

The build runs once with compilers that only note their commands and leave empty files. Those very
commands then go through the cache. The cases that follow check that they hit.
"""

import shlex
from pathlib import Path

from environment import cores

JOBS = max(1, cores() // 4)  # two caches are filled at once, and timed builds run meanwhile

NOTE_TAKER = """\
for word; do
    [ "$last" = -o ] && output=$word
    case $word in -c) kind=compile ;; -shared) kind=link ;; esac
    last=$word
done
[ "$kind" = compile ] && printf '%s\\0' "$PWD" "$output" {launch} "$@" >"$(mktemp -p {notes})"
[ "$kind" ] && : >"$output" && exit
"""


def note_taker(launch: list[str], notes: Path) -> str:
    """Shell text that deals with a compile or a link, and lets any other call through."""
    script = NOTE_TAKER.format(launch=shlex.join(launch), notes=shlex.quote(str(notes)))
    return "last= output= kind=\n" + script


def read_notes(notes: Path) -> list[list[str]]:
    """Each compile's working folder and output, followed by its command."""
    return [note.read_text().split("\0")[:-1] for note in notes.iterdir()]


def replay_command(notes: Path) -> list[str]:
    """Commands that write one file run in turn; nvcc's take longest, and go first."""
    groups: dict[tuple[str, str], list[list[str]]] = {}
    for cwd, output, *command in read_notes(notes):
        groups.setdefault((cwd, output), [["cd", cwd]]).append(command)
    order = sorted(groups.values(), key=lambda group: not group[1][1].endswith("nvcc"))
    scripts = notes / "scripts"
    scripts.write_text("".join(" && ".join(map(shlex.join, group)) + "\0" for group in order))
    return ["xargs", "-0", "-r", "-a", str(scripts), "-n1", f"-P{JOBS}", "sh", "-c"]
