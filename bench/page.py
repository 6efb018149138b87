"""Times the web page in headless Chromium: a build of many trivial steps, and one with a long log.

Exit status 1 if the page did not show all the steps, or the log's end.
"""

import argparse
import json
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cluster
import environment
from calls import count
from packages import BenchError

SCROLL = """async (steps) => {
  const frame = () => new Promise(requestAnimationFrame), gaps = [];
  for (let last = await frame(); gaps.length < 300; ) {
    steps.scrollTop += 120;
    const now = await frame();
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "loud"\nbackend-path = ["."]\n'
BACKEND = """
def build_wheel(folder, settings):
    for number in range({lines}):
        print(f"{{number:099}}")
    raise SystemExit("the last line")
"""


def add_options(add: Callable[..., object]) -> None:
    add("--thousands", type=count, default=10, help="of steps; default: %(default)s")
    add("--log-mb", type=count, default=1000, help="default: %(default)s")
    add("--runs", type=count, default=5, help="each in a new profile; default: %(default)s")


def make_builds(options: argparse.Namespace, farm: cluster.Cluster) -> None:
    shape = map(str, [1, options.thousands * 1000, 10, 16, 16])
    environment.output_of(["bench-load", farm.address, f"{farm.folder}/store", *shape], farm.env)
    farm.add_worker("worker", [], [])
    project = farm.folder / "loud"
    project.mkdir()
    (project / "pyproject.toml").write_text(PROJECT)
    (project / "loud.py").write_text(BACKEND.format(lines=options.log_mb * 10000))
    submit = ["farmctl", "submit", str(project), "--like", sys.executable, "--detach"]
    environment.output_of(submit, farm.env)
    while farm.status()["builds"][0]["state"] in ("queued", "running"):
        time.sleep(1)


def open_page(browser: Any, url: str, text: str) -> tuple[Any, float]:
    """The tab, and the seconds until it had drawn the text."""
    tab = browser.new_page(viewport={"width": 1280, "height": 720})
    start = time.monotonic()
    tab.goto(url)
    tab.wait_for_function("(text) => document.body.textContent.includes(text)", arg=text)
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    return tab, time.monotonic() - start


def span_of(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s (first {seconds[0]:.2f}, most {max(seconds):.2f})"


def run(options: argparse.Namespace, scratch: Path) -> int:
    from playwright.sync_api import Error, sync_playwright  # only this benchmark needs it

    env, steps = cluster.plain_variables(options.programs), f"{options.thousands * 1000:,}"
    with cluster.running(scratch / "farm", env) as farm, sync_playwright() as driver:
        make_builds(options, farm)
        url = json.loads(environment.output_of(["farmctl", "ui", "--json"], farm.env))["url"]
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=[rules])
        last_line = f"{options.log_mb * 10000 - 1:099}"
        opening, gaps, logs = [], [], []
        try:
            for _ in range(options.runs):
                tab, seconds = open_page(browser, f"{url}#/builds/1", f"{steps} of {steps}")
                opening.append(seconds)
                gaps += tab.get_by_role("region", name="Steps").evaluate(SCROLL)
                tab.close()
                tab, seconds = open_page(browser, f"{url}#/builds/2/log", last_line)
                logs.append(seconds)
                held = len(tab.locator("main").text_content())
                tab.close()
        except Error as error:
            raise BenchError(error.message) from error
        status = Path(f"/proc/{farm.coordinator.pid}/status").read_text()
        peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000
    late = sum(gap > 25 for gap in gaps)
    print(f"{steps} steps open in {span_of(opening)}.")
    print(f"Scrolling: {late} of {len(gaps)} frames were late, the worst took {max(gaps):.0f} ms.")
    print(f"A log of {options.log_mb} MB opens in {span_of(logs)}; the page holds {held:,} bytes.")
    print(f"The coordinator's peak memory: {peak_mb:.0f} MB.\n\n{environment.hardware()}.")
    return 0
