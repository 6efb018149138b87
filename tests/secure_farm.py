"""A coordinator that serves gRPC and its index with TLS, on loopback."""

import http.client
import socket
import ssl

from raw_grpc import Connection

from harness import TIMEOUT


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class SecureFarm:
    """farm.ctl() stays the operator, who comes in without a token on a plain port."""

    def __init__(self, farm, *args):
        self.farm = farm
        self.port, self.index_port = free_port(), free_port()
        self.args = ["--listen", f"tls:127.0.0.1:{self.port}", *args]
        self.coordinator = farm.start_coordinator(
            *self.args, "--index", f"tls:127.0.0.1:{self.index_port}"
        )
        self.authority = farm.root / "authority.pem"
        self.authority.write_text(farm.ctl("token", "authority").stdout)

    def restart(self):
        self.coordinator.kill()
        self.coordinator.wait()
        self.coordinator = self.farm.start_coordinator(*self.args, port=self.farm.port)

    def token(self, role, *args):
        (line,) = self.farm.ctl("token", "create", "--role", role, *args).stdout.splitlines()
        return line

    def user(self, token):
        """The variables of someone who has only the token, and a home of their own."""
        home = self.farm.root / "user"
        return {"FARM_TOKEN": token, "FARM_COORDINATOR": None, "FARM_HOME": home}

    def join(self, name, *args, token=None, env=None, like="/"):
        return self.farm.start_worker(
            "--join", token or self.token("worker"), "--allow-like", like, *args, name=name, env=env
        )

    def connect(self, token=None, worker=None):
        identity = worker and self.farm.root / worker / "identity"
        return Connection(self.port, self.authority, token, identity)

    def browse(self, authority=None):
        context = ssl.create_default_context(cafile=authority or self.authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return http.client.HTTPSConnection(
            "127.0.0.1", self.index_port, timeout=TIMEOUT, context=context
        )

    def get(self, path, token=None, method="GET", authority=None, **headers):
        """The response, with its `body`."""
        link = self.browse(authority)
        try:
            bearer = {"Authorization": f"Bearer {token}"} if token else {}
            link.request(method, path, headers=bearer | headers)
            response = link.getresponse()
            response.body = response.read()
            return response
        finally:
            link.close()
