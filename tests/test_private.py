"""Private repositories and indexes, on a remote farm: the user's secrets stay with the user."""

import base64
import contextlib
import http.server
import json
import subprocess
import threading
import zipfile

import pytest
from echo_project import PROJECT, User, quiet_farm, read_echo
from package_index import Handler, PackageIndex
from secure_farm import SecureFarm

from harness import write_files

PASSWORD = "Zq8-private-word"
NEEDS_TOOL = {"pyproject.toml": PROJECT["pyproject.toml"].replace("[]", '["tool"]')}


class GitHandler(Handler):
    """git's own CGI program, behind the password."""

    def do_GET(self):
        if not self.is_allowed():
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        env = self.server.env | {
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.check_output(["git", "http-backend"], input=body, env=env)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_POST = do_GET


@contextlib.contextmanager
def git_server(farm, root):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), GitHandler) as server:
        server.login = f"me:{PASSWORD}"
        server.env = farm.environment({"GIT_PROJECT_ROOT": root, "GIT_HTTP_EXPORT_ALL": 1})
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    for farm in quiet_farm(tmp_path_factory.mktemp("farm")):
        secure = SecureFarm(farm)
        secure.worker = secure.join("box")
        yield secure


@pytest.fixture
def user(secure, tmp_path):
    """Afterwards, looks for their secrets wherever the farm keeps anything."""
    token = secure.token("submit")
    with PackageIndex() as index:
        index.login = f"me:{PASSWORD}"
        user = User(secure.farm, index, tmp_path)
        user.env |= secure.user(token) | {"HOME": tmp_path, "FARM_HOME": tmp_path / "client"}
        yield user
    secrets = [PASSWORD, base64.b64encode(index.login.encode()).decode(), token.split("_")[2]]
    search = ["grep", "-rlFD", "skip", *(f"-e{secret}" for secret in secrets), secure.farm.root]
    assert subprocess.run(search, capture_output=True).stdout == b""
    for path in tmp_path.glob("dist/*.whl"):
        with zipfile.ZipFile(path) as wheel:
            text = b"".join(map(wheel.read, wheel.namelist())).decode()
        assert not any(secret in text for secret in secrets)


def echo_of(user, *args):
    return read_echo(user.submit(*args)["wheels"][0]["path"])


@pytest.mark.parametrize("way", ["url", "netrc", "helper"])
def test_a_private_repository(user, way):
    user.commit(user.project({"way.txt": way, "ask.sh": "cat .git/config"}, "repos/echo"))
    with git_server(user.farm, user.folder / "repos") as address:
        said = user.refusal(f"git+http://me:wr0ng@{address}/echo@main")
        assert "wr0ng" not in said and "credential helper" in said
        assert "credential helper" in user.refusal(f"git+http://{address}/echo@main")
        if way == "url":
            address = f"me:{PASSWORD}@{address}"
        elif way == "netrc":
            user.write({".netrc": f"machine 127.0.0.1 login me password {PASSWORD}\n"})
        else:
            user.write({".git-credentials": f"http://me:{PASSWORD}@{address}\n"})
            user.env |= {"GIT_CONFIG_PARAMETERS": "'credential.helper'='store'"}
        assert echo_of(user, f"git+http://{address}/echo@main")["files"]["way.txt"] == way


@pytest.mark.parametrize("way", ["url", "netrc", "variables"])
def test_an_sdist_on_a_private_index(user, way):
    user.publish({"way.txt": way})
    assert "status 401" in user.refusal("echo==1.0")
    if way == "url":
        user.env["UV_DEFAULT_INDEX"] = user.index.url.replace("://", f"://me:{PASSWORD}@")
    elif way == "netrc":
        user.write({".netrc": f"machine 127.0.0.1 login me password {PASSWORD}\n"})
    else:
        user.env["UV_DEFAULT_INDEX"] = f"own={user.index.url}"
        user.env |= {"UV_INDEX_OWN_USERNAME": "me", "UV_INDEX_OWN_PASSWORD": PASSWORD}
    assert echo_of(user, "echo==1.0")["files"]["way.txt"] == way


def test_a_command_under_run_does_not_get_the_token(user):
    command = "env; cat /proc/$PPID/environ; echo 'int a;' > a.c; gcc -c a.c"
    done = user.farm.run(command, user.folder, user.env)
    assert done.report["compiles"]["ran"] == 1
    assert "FARM_HOME" in done.stdout and "wf1_" not in done.stdout


def test_a_private_build_requirement_needs_the_workers_own_password(secure, user):
    user.index.add("tool", "1.0")
    user.env["UV_DEFAULT_INDEX"] = user.index.url.replace("://", f"://me:{PASSWORD}@")
    project = user.project(NEEDS_TOOL)
    done = user.farm.ctl("submit", "--json", project, cwd=user.folder, env=user.env, check=False)
    assert done.returncode == 2
    assert "your own credentials never reach a worker" in json.loads(done.stdout)["error"]["hint"]

    user.index.login = "farm:another-word"
    netrc = write_files(
        user.folder, {"netrc": "machine 127.0.0.1 login farm password another-word"}
    )
    secure.worker.terminate()
    secure.worker.wait()
    secure.join("own", env={"NETRC": netrc / "netrc"})
    assert echo_of(user, project)["packages"] == {"tool": "1.0"}
