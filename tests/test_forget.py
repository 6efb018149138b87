"""`farmctl cache forget` with a shared bucket, which is a mock that cannot delete or list."""

import hashlib
import http.server
import threading

import pytest
from cache_project import cache, compile_all, last_steps, stop_daemons, write_source
from ready_project import LIKE, failure, project

from harness import Farm


class Bucket(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def etag(self):
        data = self.server.objects.get(self.path)
        return data and f'"{hashlib.sha256(data).hexdigest()}"'

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", self.etag())
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        data = self.server.objects.get(self.path)
        self.answer(self.server.refusals.get("GET", 200 if data else 404), data or b"")

    def do_PUT(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        while self.server.before_put:
            self.server.before_put.pop()()
        stale = self.headers["If-Match"] not in (None, self.etag())
        stale = stale or (self.headers["If-None-Match"] and self.etag())
        status = self.server.refusals.get("PUT", 412 if stale else 200)
        if status == 200:
            self.server.objects[self.path] = data
        self.answer(status)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The bucket, and two farms with one working folder."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as bucket:
        bucket.objects, bucket.refusals, bucket.before_put = {}, {}, []
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        farms = [Farm(tmp_path_factory.mktemp(name)) for name in ["one", "two"]]
        for farm in farms:
            farm.work = farms[0].work
            farm.env = {k: v for k, v in farm.env.items() if not k.startswith("AWS_")}
            farm.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{bucket.server_port}"
            farm.env["FARM_S3"] = "s3://bucket/farm"
        yield bucket, *farms
        for farm in farms:
            farm.stop()
        bucket.shutdown()


def made_by(farm, name):
    """Compiles a new file, and gives the start of its key."""
    write_source(farm.work, name)
    assert is_made_anew(farm, name)
    return farm.ctl("explain", f"{name}.c").stdout.split("key")[1].split()[0]


def is_made_anew(farm, name):
    return compile_all(farm, name) == [name] and last_steps(farm)["ran"] == {"g++": 1}


def test_a_forgotten_compile_is_made_again_and_shared_again(shared):
    _, one, two = shared
    made_by(one, "a")
    assert compile_all(two, "a") == []
    assert cache(one, "forget", "a.c")["bucket"] == "s3://bucket/farm"
    assert is_made_anew(two, "a")  # though it had a copy of its own
    assert compile_all(one, "a") == []


def test_a_forgotten_package_is_built_again(shared):
    _, one, two = shared
    words = [project(one, "cc -c a.c"), *LIKE, "--no-check"]
    cache(two, "forget", one.submit(*words)["name"])
    assert not one.submit(*words)["cached"]
    assert two.submit(*words)["cached"]


@pytest.mark.parametrize("by_key", [False, True])
def test_an_entry_that_is_only_in_the_bucket(shared, by_key):
    _, one, two = shared
    name = "digits" if by_key else "named"
    key = made_by(one, name)
    assert "had no entry" in two.ctl("cache", "forget", key if by_key else f"{name}.c").stdout
    assert is_made_anew(two, name)


def test_two_who_forget_at_once_lose_nothing(shared):
    bucket, one, two = shared
    for name in "bc":
        made_by(one, name)
    bucket.before_put.append(lambda: cache(two, "forget", "b.c"))
    cache(one, "forget", "c.c")
    assert is_made_anew(one, "b") and is_made_anew(two, "c")


@pytest.mark.parametrize(
    ("name", "refusals", "variables", "cause"),
    [
        ("reader", {}, {"FARM_S3_READ_ONLY": "1"}, "only reads"),
        ("denied", {"PUT": 403}, {}, "status 403"),
        ("outage", {"GET": 503, "PUT": 503}, {}, "status 503"),
    ],
)
def test_a_bucket_that_cannot_be_told_is_an_error(shared, name, refusals, variables, cause):
    bucket, one, two = shared
    made_by(one, name)
    stop_daemons(two)
    bucket.refusals = refusals
    said = failure(two, 3, "cache", "forget", f"{name}.c", env=variables)
    bucket.refusals = {}
    assert "is forgotten here, but others" in said and cause in said
    stop_daemons(two)
    assert compile_all(one, name) == []
    assert is_made_anew(two, name)
