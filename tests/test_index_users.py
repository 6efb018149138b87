"""An index on loopback is private to its user, unless the operator has named its address."""

import json
import os
import socket
from urllib.parse import urlsplit

import pytest
from secure_farm import free_port

from harness import TIMEOUT

NOBODY = 65534

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def status(url, path, user, family=socket.AF_INET):
    """A socket belongs to the user who made it."""
    os.seteuid(user)
    try:
        link = socket.socket(family)
    finally:
        os.seteuid(0)
    with link:
        link.settimeout(TIMEOUT)
        host = "127.0.0.1" if family == socket.AF_INET else "::ffff:127.0.0.1"
        link.connect((host, urlsplit(url).port))
        link.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return int(link.recv(100).split()[1])


def index_url(farm):
    return json.loads(farm.ctl("index", "--json").stdout)["url"]


def test_other_users_are_refused_by_default(farm):
    farm.start_coordinator()
    url = index_url(farm)
    for path in ["/simple/", "/metrics"]:
        assert [status(url, path, user) for user in (0, NOBODY)] == [200, 403]
    assert status(url, "/wheels/tag/a.whl", NOBODY) == 403
    if os.path.exists("/proc/net/tcp6"):
        assert [status(url, "/simple/", user, socket.AF_INET6) for user in (0, NOBODY)] == [
            200,
            403,
        ]


def test_an_address_that_is_given_serves_them(farm):
    farm.start_coordinator("--index", f"127.0.0.1:{free_port()}")
    assert status(index_url(farm), "/simple/", NOBODY) == 200
