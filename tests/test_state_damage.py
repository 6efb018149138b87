"""The index, after damage to state.db, small.db and the mirror, or their loss."""

import contextlib
import json
import random
import shutil
import sqlite3

import pytest
from cache_project import cache, query, stop_daemons
from ready_project import failure
from releases import build, folder, get, recipe, sha256
from secure_farm import free_port
from test_upgrade import rewind

from harness import TIMEOUT, wait_until

PAGE = {"state.db": 4096, "store/small.db": 16384}
EVENTS, BLOBS = 2000, 300
DECISIONS = [
    "SELECT * FROM wheels WHERE listed_ms",
    "SELECT * FROM checks ORDER BY sha256",
    "SELECT * FROM barred_workers",
    "SELECT * FROM counters WHERE name = 'limit'",
]


@pytest.fixture(scope="module")
def original(module_farm):
    """A home of format 7 with a yanked small wheel, a large one, a failed one, and many pages."""
    farm, home = module_farm, module_farm.home / "coordinator"
    small = build(farm, recipe(farm, "small", more="patches: [fix.patch]\n"), "--no-check")
    build(farm, recipe(farm, "large", padding=200_000), "--no-check")
    broken = folder(farm, "broken")
    build(farm, broken, "--no-check")
    farm.ctl("yank", small["build"], "--reason", 'wrong "sums" \N{EM DASH} on sm_90')
    cache(farm, "gc", "--limit", "7G")
    stop_daemons(farm)
    state = home / "state.db"
    query(state, "UPDATE wheels SET failed = 1 WHERE project = 'broken'")
    query(
        state,
        "INSERT INTO checks SELECT entry ->> 'sha256', 'trusted', 'H100', '', 1,"
        " json_object('reason', 'wrong sums') FROM wheels WHERE failed",
    )
    query(state, "INSERT INTO barred_workers VALUES ('stolen', 1)")
    query(state, f"UPDATE events SET sequence = sequence + {EVENTS} WHERE type = 'finished'")
    query(
        state,
        f"INSERT INTO events WITH n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {EVENTS})"
        " SELECT 2, last + 1 + i, 1, 'output',"
        "  json_object('text', printf('%.*c', iif(i % 100, 100, 9000), 'x')), NULL FROM n,"
        "  (SELECT max(sequence) AS last FROM events WHERE build = 2 AND type != 'finished')",
    )
    with contextlib.closing(sqlite3.connect(home / "store/small.db")) as blobs, blobs:
        for data in (random.Random(i).randbytes(1000) for i in range(BLOBS)):
            blobs.execute("INSERT INTO blobs VALUES (?, ?)", [f"{sha256(data)}/1000", data])
    rewind(state, 7, "'epoch', 'limit', 'blob_bytes', 'identity'")
    (home / "state.mirror").unlink()
    for path in home.glob("store/blobs/*/*"):
        if path.stat().st_size < 128 << 10:
            path.unlink()
    return home


class Home:
    """A copy of that home, which a coordinator of this release has yet to open."""

    def __init__(self, farm, original):
        self.farm, self.path = farm, farm.home / "coordinator"
        self.state = self.path / "state.db"
        shutil.copytree(original, self.path, ignore=shutil.ignore_patterns("socket", "reserve"))
        self.decisions = [query(self.state, text) for text in DECISIONS]
        self.files = {
            f"{tag}/{file['path']}": file["sha256"]
            for tag, files in query(self.state, "SELECT tag, files FROM wheels WHERE listed_ms")
            for file in json.loads(files)
        }
        self.index = f"127.0.0.1:{free_port()}"

    def start(self):
        self.coordinator = self.farm.start_coordinator("--index", self.index)

    def stop(self):
        self.coordinator.terminate()
        assert self.coordinator.wait(TIMEOUT) == 0

    def upgrade(self):
        self.start()
        assert self.notices() == []
        self.stop()

    def notices(self):
        return self.farm.info()["damage"]

    def count(self, name, table):
        return query(self.path / name, f"SELECT count(*) FROM {table}")[0][0]

    def overwrite(self, name, offset, data):
        with (self.path / name).open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def find_all_damage(self):
        """The coordinator starts again after each file that it finds damaged."""
        verify = ("cache", "verify")
        wait_until(lambda: self.farm.ctl(*verify, check=False).returncode < 2, "a sound home")

    def assert_index_is_whole(self):
        cache(self.farm, "gc", "--to", 0)
        assert [query(self.state, text) for text in DECISIONS] == self.decisions
        served = {path: get(f"http://{self.index}/wheels/{path}")[2] for path in self.files}
        assert {path: sha256(data) for path, data in served.items()} == self.files
        assert len(self.files) == 7
        assert b"data-yanked" in get(f"http://{self.index}/simple/any/small/")[2]

    def next_id(self):
        source = folder(self.farm, "next")
        return int(self.farm.ctl("submit", "--detach", source).stdout)


@pytest.fixture
def home(farm, original):
    return Home(farm, original)


def test_a_home_of_format_7_opens_whole_and_then_outlasts_its_database(home):
    tables = ["builds", "events", "records", "wheels"]
    before = [query(home.state, f"SELECT * FROM {table}") for table in tables]
    home.upgrade()
    assert [query(home.state, f"SELECT * FROM {table}") for table in tables] == before

    home.state.unlink()
    home.start()
    home.assert_index_is_whole()
    assert home.next_id() > 3
    (notice,) = home.notices()
    assert "wheels from state.mirror: 2" in notice["saved"] and "logs" in notice["lost"]


def test_what_was_acknowledged_outlasts_a_crash_and_the_database(home):
    home.start()
    home.farm.ctl("yank", "--undo", 1)
    home.farm.ctl("yank", 2, "--reason", "later")
    home.farm.ctl("workers", "resume", "stolen")
    home.coordinator.kill()
    home.coordinator.wait()
    for path in home.path.glob("state.db*"):
        path.unlink()
    home.start()
    wheels = json.loads(home.farm.ctl("index", "--json").stdout)["wheels"]
    assert {w["project"]: w.get("yanked") for w in wheels} == {"small": None, "large": "later"}
    assert home.count("state.db", "barred_workers") == 0


def test_bad_root_pages_cost_no_event_and_are_reported(home):
    farm, events = home.farm, home.count("state.db", "events")
    home.upgrade()
    farm.env["FARM_COORDINATOR"], backup = None, farm.root / "backup"
    farm.ctl("backup", backup)
    stop_daemons(farm)
    roots = "SELECT rootpage FROM sqlite_schema WHERE name IN ('events', 'builds')"
    for (root,) in query(home.state, roots):
        home.overwrite("state.db", (root - 1) * 4096, b"\x55" * 4096)
    home.start()
    home.find_all_damage()
    assert home.count("state.db", "events") == events
    assert (home.path / "state.db.damaged").read_bytes().count(b"\x55" * 4096) == 2
    assert "large" in farm.ctl("download", 2).stdout
    assert "succeeded" in farm.ctl("logs", 2).stdout

    for command in ["status", "doctor"]:
        said = farm.ctl(command, check=False).stdout
        assert "state.db was damaged" in said and f"events of builds' logs: {events}" in said
        assert "on the damaged pages" in said and "state.db.damaged" in said and "--clear" in said
    assert "older than the damage" in failure(farm, 2, "backup", backup)
    farm.ctl("doctor", "--clear")
    assert home.notices() == []
    farm.ctl("backup", backup)
    home.assert_index_is_whole()


@pytest.mark.parametrize("name", PAGE)
def test_a_file_without_its_first_page_gives_all_rows_with_no_mirror_or_copy(home, name):
    table = "events" if name == "state.db" else "blobs"
    rows = home.count(name, table)
    home.overwrite(name, 0, bytes(PAGE[name]))
    home.start()
    assert home.count("state.db", "wheels") == 3
    assert f": {rows}" in home.notices()[0]["saved"]
    if name == "state.db":  # a table without rowids is found only through the first page
        home.decisions[2] = []
    home.assert_index_is_whole()


@pytest.mark.parametrize("offset", [18, 63], ids=["read-only", "older format"])
def test_a_header_that_sqlite_believes_is_found_out(home, offset):
    home.upgrade()
    for name in PAGE:
        home.overwrite(name, offset, b"\x05")
    home.start()
    assert home.notices()[0]["what"] == "was damaged"
    home.assert_index_is_whole()


def test_without_small_blobs_metadata_is_made_again_and_the_rest_is_named(home):
    home.overwrite("store/small.db", 0, bytes((home.path / "store/small.db").stat().st_size))
    home.start()
    lost = home.notices()[0]["lost"]
    kept = [path for path in home.files if path not in lost]
    assert [path.rpartition(".")[2] for path in kept] == ["whl", "metadata"]
    for path in kept:
        assert sha256(get(f"http://{home.index}/wheels/{path}")[2]) == home.files[path]


def test_a_changed_letter_is_mended_from_the_other_copy(home):
    home.upgrade()
    for name in ["state.db", "state.mirror"]:
        path = home.path / name
        path.write_bytes(path.read_bytes().replace(b"sm_90", b"sm_91"))
        home.start()
        assert home.notices()[-1]["file"] == name
        home.assert_index_is_whole()
        home.stop()
    assert b"sm_90" in path.read_bytes()


def test_a_backup_needs_neither_database_and_no_later_id_comes_again(home):
    home.start()
    backup = home.farm.root / "backup"
    home.farm.ctl("backup", backup)
    later = home.next_id()
    home.stop()
    for lost in [[], PAGE]:
        shutil.rmtree(home.path)
        shutil.copytree(backup, home.path)
        for name in lost:
            (home.path / name).unlink()
        home.start()
        home.assert_index_is_whole()
        assert home.next_id() > later
        home.stop()


@pytest.mark.parametrize("seed", range(8))
def test_random_damage_stays_on_its_pages(home, seed):
    dice = random.Random(seed)
    home.upgrade()
    events = home.count("state.db", "events")
    for name, size in PAGE.items():
        pages = (home.path / name).stat().st_size // size
        # The roots of all tables are among the first pages.
        for page in [dice.randrange(min(pages, 30)), *dice.sample(range(pages), 3)]:
            start, length = dice.choice([(0, size), (0, 12), (dice.randrange(size - 64), 64)])
            data = dice.choice([bytes(length), dice.randbytes(length)])
            home.overwrite(name, page * size + start, data)
    home.start()
    home.find_all_damage()
    assert home.count("state.db", "events") >= events - 4 * 4096 // 100
    assert cache(home.farm, "verify")["blobs"] >= BLOBS - 4 * 16
    home.assert_index_is_whole()
    assert home.next_id() > 3
