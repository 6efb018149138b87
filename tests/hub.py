"""A stand-in for one Hugging Face repository, with its storage on another loopback port.

It is as strict as we know the service to be. The real client's uploads keep it honest.
"""

import base64
import contextlib
import hashlib
import http.server
import json
import math
import threading
from urllib.parse import unquote, urlsplit

TOKEN = "hf_madeUpForTheseTests"
PART = 200_000


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, body, *headers = self.server.answer(self, unquote(urlsplit(self.path).path))
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in [*headers, ("Content-Length", len(body)), ("Connection", "close")]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(answer):
    """The URL of a server whose `answer(request, path)` gives a status, a body and headers."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Hub(contextlib.ExitStack):
    """`before_commit` may give an answer in place of the commit's; `garble` spoils downloads."""

    def __init__(self, repository):
        super().__init__()
        self.repository = repository
        self.files, self.objects, self.parts = {}, {}, {}
        self.commits = self.puts = 0
        self.tokens_at_storage = []
        self.before_commit = lambda request: None
        self.garble = False
        self.url = self.enter_context(serving(self.answer))
        self.storage = self.enter_context(serving(self.answer_storage))

    def head(self):
        return f"{self.commits:040x}"

    def answer(self, request, path):
        api = "/api/" + ("" if self.repository.startswith("datasets/") else "models/")
        api += self.repository
        if (name := path.removeprefix(f"/{self.repository}/resolve/main/")) != path:
            return self.resolve(name)
        if path == "/complete":
            return self.complete(json.loads(request.body))
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error": f"{request.headers['Authorization']} is not known"}
        calls = {
            ("GET", f"{api}/revision/main"): lambda _: (200, {"sha": self.head()}),
            ("POST", f"{api}/preupload/main"): self.preupload,
            ("POST", f"/{self.repository}.git/info/lfs/objects/batch"): self.batch,
            ("POST", "/verify"): self.verify,
            ("POST", f"{api}/commit/main"): self.commit,
        }
        return calls.get((request.command, path), lambda _: (404, {}))(request)

    def resolve(self, name):
        if name not in self.files:
            return 404, {}
        oid = hashlib.sha256(self.files[name]).hexdigest()
        if oid in self.objects:
            return 302, b"", ("Location", f"{self.storage}/{oid}?signature=presigned")
        return 200, self.files[name]

    def preupload(self, request):
        assert request.headers["Content-Type"] == "application/json"
        files = json.loads(request.body)["files"]
        for file in files:
            assert len(base64.b64decode(file["sample"], validate=True)) == min(file["size"], 512)
            mode = "lfs" if file["path"].endswith(".whl") else "regular"
            file |= {"uploadMode": mode, "shouldIgnore": False}
        return 200, {"files": files}

    def batch(self, request):
        assert request.headers["Content-Type"] == "application/vnd.git-lfs+json"
        asked = json.loads(request.body)
        assert (asked["operation"], asked["hash_algo"]) == ("upload", "sha256")
        for item in asked["objects"]:
            place = f"{self.storage}/{item['oid']}"
            upload = {"href": f"{place}?signature=presigned"}
            if item["size"] > PART and "multipart" in asked["transfers"]:
                numbers = range(1, math.ceil(item["size"] / PART) + 1)
                header = {f"{n:05}": f"{place}/{n}?signature=presigned" for n in numbers}
                upload = {
                    "href": f"{self.url}/complete",
                    "header": header | {"chunk_size": str(PART)},
                }
            if item["oid"] not in self.objects:
                item["actions"] = {"upload": upload, "verify": {"href": f"{self.url}/verify"}}
        return 200, {"objects": asked["objects"]}

    def keep(self, oid, data):
        assert hashlib.sha256(data).hexdigest() == oid
        self.objects[oid] = data
        return 200, b""

    def complete(self, message):
        parts = [self.parts[message["oid"], p["partNumber"], p["etag"]] for p in message["parts"]]
        return self.keep(message["oid"], b"".join(parts))

    def verify(self, request):
        item = json.loads(request.body)
        return 200 if len(self.objects[item["oid"]]) == item["size"] else 404, {}

    def commit(self, request):
        assert request.headers["Content-Type"] == "application/x-ndjson"
        if answer := self.before_commit(request):
            return answer
        header, *lines = map(json.loads, request.body.splitlines())
        assert header["key"] == "header" and header["value"]["summary"]
        if header["value"].get("parentCommit", self.head()) != self.head():
            return 412, {"error": "the branch has moved"}
        for line in lines:
            value = line["value"]
            if line["key"] == "lfsFile":
                self.files[value["path"]] = self.objects[value["oid"]]
            else:
                assert (line["key"], value["encoding"]) == ("file", "base64")
                self.files[value["path"]] = base64.b64decode(value["content"], validate=True)
        self.commits += 1
        url = f"{self.url}/{self.repository}/commit/{self.head()}"
        return 200, {"commitOid": self.head(), "commitUrl": url}

    def answer_storage(self, request, path):
        self.tokens_at_storage += request.headers.get_all("Authorization", [])
        oid, _, number = path[1:].partition("/")
        if request.command != "PUT":
            return 200, self.objects[oid] + b"!" * self.garble
        self.puts += 1
        if not number:
            return self.keep(oid, request.body)
        etag = f'"{hashlib.sha256(request.body).hexdigest()[:32]}"'
        self.parts[oid, int(number), etag] = request.body
        return 200, b"", ("ETag", etag)
