"""Device steps on someone else's REAPI cluster: a second Wheelfarm in CI, and a real BuildGrid."""

import collections
import json
import os

import pytest
from foreign_grid import Grid
from ready_project import LIKE
from secure_farm import SecureFarm, free_port

from harness import SAMPLE, Farm, find, needs_nvcc, slow, wait_until, write_files

DEVICE_TOOLS = {"cudafe++", "cicc", "ptxas", "fatbinary"}
KERNEL = "__global__ void k(int *p) { *p = %d; }\n"


def start(farm, url, *worker_flags, **variables):
    farm.env |= {"FARM_ENGINE_FIRST": "1"} | {f"FARM_ENGINE_{k}": v for k, v in variables.items()}
    farm.start_coordinator("--engine", url)
    farm.start_worker(*worker_flags, name="own")
    wait_until(lambda: len(workers(farm)) == 2, "the engine's worker")


def workers(farm):
    return {w["name"]: w for w in json.loads(farm.ctl("workers", "--json").stdout)["workers"]}


def tools_by_worker(farm, report):
    found = collections.defaultdict(set)
    for event in farm.events(report["id"], "step_finished"):
        if not event["data"]["cached"]:
            found[event["data"]["worker"]].add(event["data"]["tool"])
    return found


def compile_kernel(farm, text=KERNEL % 1, check=True):
    write_files(farm.work, {"k.cu": text})
    return farm.run("nvcc -arch=sm_90 -cubin k.cu -o k.o", check=check)


def warning_of(farm, done):
    """It was said once, to the user and to the operator."""
    [warning] = done.report["warnings"]
    assert done.stderr.count("warning:") == 1 and warning["hint"] in done.stderr
    assert (farm.root / "coordinator.log").read_text().count(warning["message"]) == 1
    return warning


@needs_nvcc
def test_steps_go_to_the_engine_over_tls_until_it_refuses_them(farm, other_farm):
    engine = SecureFarm(other_farm)
    engine.join("theirs")
    token = engine.token("submit")
    header = f" Authorization: Bearer {token}\r\n"
    start(farm, f"grpcs://localhost:{engine.port}/a/b/", CA=engine.authority, HEADER=header)
    done = compile_kernel(farm)
    assert tools_by_worker(farm, done.report) == {"engine": {"cicc", "ptxas"}}
    assert "warnings" not in done.report

    failed = compile_kernel(farm, "__global__ void k() { nonsense(); }\n", check=False)
    assert failed.returncode and "nonsense" in failed.stderr and "warnings" not in failed.report
    assert tools_by_worker(farm, failed.report) == {"own": {"cicc"}}
    assert workers(farm)["engine"]["faults"] == 0

    other_farm.ctl("token", "revoke", token)
    done = compile_kernel(farm, KERNEL % 2)
    assert tools_by_worker(farm, done.report) == {"own": {"cicc", "ptxas"}}
    assert "FARM_ENGINE_HEADER" in warning_of(farm, done)["hint"]
    assert token not in done.stderr + (farm.root / "coordinator.log").read_text()


@pytest.mark.parametrize(
    ("url", "variables", "text"),
    [
        ("https://host/x", {}, "grpcs://HOST"),
        ("grpc://user:secret@host:1", {}, "FARM_ENGINE_HEADER"),
        ("grpc://127.0.0.1:1", {"HEADER": "Bearer secret"}, "FARM_ENGINE_HEADER"),
        ("grpc://127.0.0.1:1", {"HEADER": "a: secret\nb: c"}, "FARM_ENGINE_HEADER"),
        ("grpc://127.0.0.1:1", {"CA": "/dev/null"}, "grpcs://"),
        ("grpcs://127.0.0.1:1", {"CA": "/dev/null"}, "not PEM"),
        ("grpc://127.0.0.1:1", {"PLATFORM": "ISA"}, "FARM_ENGINE_PLATFORM"),
        ("grpc://127.0.0.1:1", {"SLOTS": "0"}, "FARM_ENGINE_SLOTS"),
    ],
)
def test_bad_settings_stop_the_coordinator(farm, url, variables, text):
    env = {f"FARM_ENGINE_{name}": value for name, value in variables.items()}
    child = farm.spawn("farm-coordinator", env=env | {"FARM_ENGINE": url})
    messages = child.communicate()[1]
    assert child.returncode == 2 and text in messages and "secret" not in messages


@slow
@needs_nvcc
def test_the_embedded_farm_with_an_engine_that_is_not_there(farm):
    farm.env |= {"FARM_ENGINE": f"grpc://127.0.0.1:{free_port()}", "FARM_ENGINE_FIRST": "1"}
    farm.run("true")
    wait_until(lambda: len(workers(farm)) == 2, "the engine's worker")
    [warning] = compile_kernel(farm).report["warnings"]
    assert "engine's address" in warning["hint"]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    with Grid(tmp_path_factory.mktemp("grid")) as grid:
        grid.start_server()
        yield grid


@pytest.fixture
def farms(tmp_path_factory):
    made = []

    def new():
        made.append(Farm(tmp_path_factory.mktemp("farm")))
        return made[-1]

    yield new
    for farm in made:
        farm.stop()


def build(farm):
    report = farm.submit(SAMPLE, *LIKE, "--arch", "8.0;9.0")
    return report["wheels"][0]["sha256"], tools_by_worker(farm, report), report.get("warnings")


@slow
@needs_nvcc
def test_buildgrid_gives_the_same_wheel_by_its_workers_or_its_cache_or_not_at_all(grid, farms):
    wheel, _, _ = build(farms())
    shared = {"engine": DEVICE_TOOLS, "own": {"g++", "host"}}
    worker = grid.start_worker()
    start(first := farms(), grid.url)
    assert build(first) == (wheel, shared, None)

    grid.stop(worker)
    start(second := farms(), grid.url, PATIENCE="3")
    assert build(second) == (wheel, shared, None)
    done = compile_kernel(second)
    assert "FARM_ENGINE_PLATFORM" in warning_of(second, done)["hint"]

    for path in filter(os.path.isfile, find(grid.folder / "blobs", "*")):
        if (data := path.read_bytes()).startswith(b"\x7fELF"):
            path.write_bytes(data[:-1] + b"?")
    start(third := farms(), grid.url, PATIENCE="3")
    found, tools, warnings = build(third)
    assert found == wheel and "ptxas" in tools["own"] - tools["engine"] and len(warnings) == 1


@slow
@needs_nvcc
def test_beside_our_workers_and_killed_in_the_middle(tmp_path, farms):
    wheel, _, _ = build(farms())
    with Grid(tmp_path) as grid:
        grid.start_server()
        grid.start_worker()
        start(farm := farms(), grid.url, FIRST="0", SLOTS="2")
        child = farm.spawn("farmctl", "submit", "--json", SAMPLE, *LIKE, "--arch", "8.0;9.0")
        wait_until(lambda: workers(farm)["engine"]["steps_done"], "the engine's first step")
        grid.server.kill()
        report = json.loads(child.communicate()[0])
    assert report["wheels"][0]["sha256"] == wheel
    assert set(tools_by_worker(farm, report)) == {"engine", "own"}
