"""A package index on loopback, for tests of build environments."""

import base64
import hashlib
import http.server
import importlib.metadata
import io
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


def make_wheel(name, version, files):
    """The file name and bytes of a pure wheel of {path: text}."""
    stem = f"{name}-{version}"
    files = files | {
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    data = zip_wheel(stem, {path: text.encode() for path, text in files.items()})
    return f"{stem}-py3-none-any.whl", data


def normalize(name):
    return re.sub(r"[-_.]+", "-", name).lower()


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        index, name = self.server, self.path.strip("/").rpartition("/")[2].replace("%2B", "+")
        index.requests.append(name)
        links = [
            f'<a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
            for file, data in index.files.items()
            if normalize(file.partition("-")[0]) == name
        ]
        body = index.files.get(name) or "\n".join(links).encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "text/html" if links else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def log_message(self, *arguments):
        pass


class PackageIndex(http.server.ThreadingHTTPServer):
    """Serves within a `with` block. `requests` lists the project and file names asked for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.files = {}
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def add(self, name, version, files=None):
        files = files or {f"{name}/__init__.py": f"__version__ = {version!r}\n"}
        file, data = make_wheel(name, version, files)
        self.files[file] = data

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
