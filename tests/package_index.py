"""A package index on loopback, for tests of sources and build environments."""

import base64
import hashlib
import http.server
import importlib.metadata
import io
import json
import re
import threading
import zipfile


def zip_wheel(stem, files):
    """A wheel's bytes from {path: bytes}, with the RECORD added."""
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{record},,\n"]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as wheel:
        for path, data in files.items():
            wheel.writestr(zipfile.ZipInfo(path), data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            lines.append(f"{path},sha256={digest},{len(data)}\n")
        wheel.writestr(zipfile.ZipInfo(record), "".join(lines))
    return buffer.getvalue()


def make_wheel(name, version, files, requires=()):
    """The file name and bytes of a pure wheel of {path: text}."""
    stem = f"{name}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requires]
    files = files | {
        f"{stem}.dist-info/METADATA": "\n".join(fields) + "\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    data = zip_wheel(stem, {path: text.encode() for path, text in files.items()})
    return f"{stem}-py3-none-any.whl", data


def normalize(name):
    return re.sub(r"[-_.]+", "-", name).lower()


class Handler(http.server.BaseHTTPRequestHandler):
    def page(self, name):
        """The type and bytes of a project's page; no bytes if it has no files. `links` has all."""
        hashes = {
            file: hashlib.sha256(data).hexdigest()
            for file, data in self.server.files.items()
            if name in ("links", normalize(file.partition("-")[0]))
        }
        if hashes and self.server.speaks_json:
            files = [
                {"filename": file, "url": f"../../files/{file}", "hashes": {"sha256": sha256}}
                for file, sha256 in hashes.items()
            ]
            return "application/vnd.pypi.simple.v1+json", json.dumps({"files": files}).encode()
        ends = {f: f"#sha256={h}" if self.server.gives_hashes else "" for f, h in hashes.items()}
        links = [f'<a href="/files/{file}{end}">{file}</a>' for file, end in ends.items()]
        return "text/html", "\n".join(links).encode()

    def is_allowed(self):
        login = base64.b64encode((self.server.login or "").encode()).decode()
        return not login or self.headers["Authorization"] == f"Basic {login}"

    def answer(self):
        index, name = self.server, self.path.strip("/").rpartition("/")[2].replace("%2B", "+")
        index.requests.append(name)
        file = index.files.get(name)
        kind, body = ("application/octet-stream", file) if file else self.page(name)
        status = 401 if not self.is_allowed() else 200 if body else index.absent
        body = body if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def do_CONNECT(self):
        """As an https_proxy it notes the host, and leads nowhere."""
        self.server.requests.append(self.path)
        self.send_error(403)

    def log_message(self, *arguments):
        pass


class PackageIndex(http.server.ThreadingHTTPServer):
    """Serves within a `with` block. `requests` lists the project and file names asked for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.files = {}
        self.requests = []
        self.login = None  # "user:password", if one is needed
        self.absent = 404  # the status for what it does not have
        self.speaks_json = False
        self.gives_hashes = True  # on its HTML pages

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def add(self, name, version, files=None, requires=()):
        files = files or {f"{name}/__init__.py": f"__version__ = {version!r}\n"}
        file, data = make_wheel(name, version, files, requires)
        self.files[file] = data
        return f"http://127.0.0.1:{self.server_port}/files/{file}"

    def add_torch(self, version, cuda=None):
        files = {
            "torch/__init__.py": "from .version import __version__\n",
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
        }
        self.add("torch", version, files)

    def add_installed(self, name):
        """Makes wheels again of a pure package that the tests have, and of what it requires."""
        import pytest  # here, since test backends import this file for make_wheel()
        from packaging.requirements import Requirement

        try:
            installed = importlib.metadata.distribution(name)
        except importlib.metadata.PackageNotFoundError:
            pytest.skip(f"{name} is not installed beside pytest")
        stem = f"{normalize(name).replace('-', '_')}-{installed.version}"
        files = {
            str(path): path.read_binary()
            for path in installed.files
            if path.hash and not str(path).startswith("..") and path.suffix != ".pyc"
        }
        self.files[f"{stem}-py3-none-any.whl"] = zip_wheel(stem, files)
        for requirement in map(Requirement, installed.requires or []):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                self.add_installed(requirement.name)
