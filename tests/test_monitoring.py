"""The metrics, and the programs' own log."""

import json
import re
import subprocess
from urllib.parse import urljoin

import pytest
from peers import program
from releases import get
from seeing import build_files

from harness import slow

NAME = 'a "b" \\c é'
FIELD = r'(\w+)=("(?:[^"\\]|\\.)*"|[^" ]+)'


@pytest.fixture(scope="module")
def metrics(module_farm):
    module_farm.start_coordinator()
    module_farm.start_worker("--slots", "3", name=NAME)
    build_files(module_farm, {"src/a.c": "int a;\n", "src/b.c": "int b;\n"})
    build_files(module_farm, {"src/b.c": "int b = c;\n"}, check=False)
    index = json.loads(module_farm.ctl("index", "--json").stdout)["url"]
    status, headers, body = get(urljoin(index, "/metrics"))
    assert status == 200 and headers["Content-Type"].startswith("text/plain; version=0.0.4")
    return body.decode()


def test_the_metrics_count_what_happened(module_farm, metrics):
    values = {
        name: float(value) for name, value in re.findall(r"^wheelfarm_(.*) (.*)$", metrics, re.M)
    }
    steps = [
        event["data"] for build in (1, 2) for event in module_farm.events(build, "step_finished")
    ]
    failed = sum(step["status"] != 0 for step in steps)
    expected = {
        'builds_ended_total{state="succeeded"}': 1,
        'builds_ended_total{state="failed"}': 1,
        'builds{state="running"}': 0,
        'compiles_total{result="cached"}': 1,
        'compiles_total{result="ran"}': 3,
        'steps_total{tool="g++",result="ran"}': 2,
        'steps_total{tool="g++",result="failed"}': failed,
        'step_duration_seconds_bucket{tool="g++",le="+Inf"}': 2 + failed,
        'workers{state="ready"}': 1,
        "slots": 3,
        "queued_steps": 0,
    }
    assert failed and {name: values[name] for name in expected} == expected


@slow
def test_promtool_accepts_them(metrics):
    words = [program("buildbox/usr/bin/promtool"), "check", "metrics"]
    done = subprocess.run(words, input=metrics, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_both_logs_have_one_format(module_farm, metrics):
    entries = []
    for name in ["coordinator", NAME]:
        for line in (module_farm.root / f"{name}.log").read_text().splitlines():
            assert re.fullmatch(rf"time=[\d-]+T[\d:.]+Z( {FIELD})+", line) and line.isascii()
            fields = re.findall(FIELD, line)
            entries.append(
                {key: json.loads(text) if text[0] == '"' else text for key, text in fields}
            )
    assert {entry["program"] for entry in entries} == {"farm-coordinator", "farm-worker"}
    assert all(entry["level"] in ("info", "warning") and entry["msg"] for entry in entries)
    assert any(entry.get("worker") == NAME for entry in entries)
    assert [e["msg"] for e in entries if e.get("build") == "2"] == ["build 2 failed"]
