"""The web page in headless Chromium. With FARM_TEST_SCREENSHOTS=DIR, each test leaves a picture."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from checking import fake_driver
from peers import output, program
from ready_project import finish
from releases import Installers, build, recipe
from seeing import ESCAPES, MARKUP, build_files, held_compile, page_of

from harness import BIN, TIMEOUT, needs_nvcc, slow, wait_until

pytestmark = slow
playwright = pytest.importorskip("playwright.sync_api", reason="needs ./dev test --all")
expect = playwright.expect
expect.set_options(timeout=60000)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        # No name resolves, so that the browser's own services stay quiet too.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=program("chromium"), args=[rules])


@pytest.fixture
def tab(browser, request):
    """Of a laptop's size. An error, a dialog or a request to another host fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    tab, faults = context.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on("dialog", faults.append)
    tab.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    tab.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield tab
    if folder := os.environ.get("FARM_TEST_SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    assert not faults and tab.evaluate("document.documentElement.scrollWidth") <= 1280
    context.close()


@pytest.fixture(scope="module")
def page(module_farm):
    farm = module_farm
    build_files(farm, {"src/a.c": "int a;\n", "src/b.c": "int b;\n"}, task="seq 400000")
    build_files(farm, {"src/a.c": "#include <stdio.h>\n", "src/c.c": "int c;\n"})
    build_files(farm, {f"src/{MARKUP}.c": f"#error {MARKUP}{ESCAPES}\n"}, check=False)
    farm.run([MARKUP], check=False)
    return page_of(farm)


def column(tab, number):
    return tab.locator(f"tr[aria-rowindex] td:nth-child({number})")


def test_from_the_list_to_a_step_by_keyboard_alone(tab, page):
    def tab_to(element):
        for _ in range(40):
            if element.evaluate("element => element === document.activeElement"):
                return
            tab.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {element}")

    tab.goto(page)
    tab_to(tab.locator("a[href='#/builds/2']"))
    tab.keyboard.press("Enter")
    tab_to(tab.locator("canvas"))
    tab.keyboard.press("ArrowDown")
    expect(tab.get_by_role("status")).to_contain_text("src/")
    tab_to(tab.get_by_role("searchbox"))
    tab.keyboard.type("was changed")
    expect(column(tab, 1)).to_have_text(["src/a.c"])


def test_steps_sort_and_filter(tab, page):
    tab.goto(f"{page}#/builds/2")
    tab.get_by_role("button", name="File").click()
    expect(column(tab, 1)).to_have_text(["src/a.c", "src/b.c", "src/c.c"])
    expect(column(tab, 8)).to_have_text([re.compile("a.c was changed"), "", "first time seen"])
    tab.get_by_role("button", name="Memory").click()
    expect(column(tab, 1).last).to_have_text("src/b.c")
    tab.get_by_label("State").select_option("cached")
    expect(column(tab, 1)).to_have_text(["src/b.c"])


def test_text_stays_text(tab, page):
    for place in ["", "#/builds/4", "#/builds/3/steps", "#/builds/3/time", "#/builds/3/log"]:
        tab.goto(page + place)
        expect(tab.locator("main")).to_contain_text(MARKUP)
        assert tab.locator("main img, main script").count() == 0
    expect(tab.get_by_role("region", name="Log")).to_contain_text(f"#error {MARKUP}")
    assert "\x1b" not in tab.locator("main").text_content()


def test_the_log_is_a_window(tab, page):
    tab.goto(f"{page}#/builds/1/log")
    log = tab.get_by_role("region", name="Log")
    expect(log).to_contain_text("400000")
    tab.get_by_role("button", name="Start").click()
    expect(log).to_contain_text("started on")
    for _ in range(8):
        last = log.locator("pre").last.get_attribute("data-sequence")
        tab.get_by_role("button", name="Later").click()
        expect(log.locator("pre").last).not_to_have_attribute("data-sequence", last)
    numbers = [int(line) for line in log.inner_text().split()]
    assert numbers == list(range(numbers[0], numbers[-1] + 1)) and 1 < numbers[0] < len(numbers) * 9
    assert len(log.inner_text()) < 600_000


def test_the_install_line_installs(tab, page, tmp_path):
    tab.goto(f"{page}#/builds/2/wheels")
    expect(tab.locator("section").last).to_contain_text("kernels not checked")
    line = tab.locator(".snippet pre").first.inner_text()
    script = f"'{sys.executable}' -m {line} --target '{tmp_path}/site'"
    output("sh", "-c", script, env=Installers(tmp_path).env)
    assert (tmp_path / "site/ready.py").exists()


@needs_nvcc
def test_a_listed_wheel_has_the_lines_for_uv_and_a_worker_its_gpus(tab, farm):
    farm.start_coordinator()
    farm.start_worker(env=fake_driver(farm.root / "driver", {"H100": 90, "broken": 80}))
    wheel = build(farm, recipe(farm, "thing"))
    published = farm.ctl("publish", wheel["build"]).stdout
    tab.goto(f"{page_of(farm)}#/builds/1/wheels")
    lines = tab.locator(".snippet pre").last.inner_text()
    assert "[tool.uv.sources]" in lines and lines in published
    tab.get_by_role("link", name="Workers").click()
    expect(tab.locator("tbody tr")).to_contain_text([re.compile(r"H100 \(9\.0\).*broken")])


def test_workers_and_cache_in_the_dark(tab, page):
    def background():
        return tab.evaluate("getComputedStyle(document.body).backgroundColor")

    tab.goto(f"{page}#/cache")
    expect(tab.locator("main")).to_contain_text("of 20.0 GiB")
    light = background()
    tab.emulate_media(color_scheme="dark")
    expect(tab.get_by_role("button", name="Light theme")).to_be_visible()
    assert background() != light
    tab.get_by_role("link", name="Workers").click()
    expect(tab.locator("tbody tr")).to_contain_text(["ready"])


def test_a_matrix_is_a_grid(tab, farm):
    farm.start_coordinator()
    (farm.work / "pyproject.toml").write_text("")
    farm.ctl("submit", ".", "--python", "3.11,3.12", "--torch", "2.10.0,2.11.0", "--detach")
    farm.ctl("cancel", 4)
    tab.goto(page_of(farm))
    expect(tab.locator(".matrix th[scope=col]")).to_have_text(["Python 3.11", "Python 3.12"])
    expect(tab.locator(".matrix tr").last).to_have_text(
        re.compile("torch 2.11.0.*queued4 cancelled")
    )


def test_a_running_build_is_live(tab, farm):
    def picture():
        return tab.locator("canvas").evaluate("canvas => canvas.toDataURL()")

    with held_compile(farm) as child:
        tab.goto(f"{page_of(farm)}#/builds/1")
        expect(column(tab, 3)).to_have_text(["running"])
        first = picture()
        wait_until(lambda: picture() != first, "the timeline to move")
    finish(child, 0)
    expect(tab).to_have_title(re.compile("succeeded"))
    expect(column(tab, 4)).to_have_text(["box"])
    expect(column(tab, 8)).to_have_text(["first time seen"])


def test_ten_thousand_steps_make_few_rows(tab, farm):
    farm.start_coordinator()
    load = [
        BIN / "bench-load",
        farm.env["FARM_COORDINATOR"],
        farm.root / "store",
        1,
        10000,
        10,
        8,
        8,
    ]
    subprocess.run(list(map(str, load)), check=True, timeout=TIMEOUT, env=farm.environment())
    tab.goto(f"{page_of(farm)}#/builds/1")
    expect(tab.get_by_text("10,000 of 10,000")).to_be_visible()
    tab.get_by_role("region", name="Steps").press("End")
    expect(tab.locator("tr[aria-rowindex='10001']")).to_be_visible()
    assert tab.locator("tr").count() < 100


def test_a_coordinator_that_has_left_and_a_build_that_is_not_there(tab, farm):
    coordinator = farm.start_coordinator()
    tab.goto(f"{page_of(farm)}#/builds/7")
    expect(tab.locator("main")).to_contain_text("there is no build 7")
    coordinator.terminate()
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
