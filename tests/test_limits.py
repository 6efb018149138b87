"""Bad, slow and greedy clients are refused, and the farm goes on."""

import contextlib
import gzip
import os
import socket
import ssl
import struct

import pytest
from raw_grpc import EXHAUSTED, INVALID, OK, UNAVAILABLE, UNIMPLEMENTED, Connection
from releases import sha256
from secure_farm import SecureFarm

from harness import TIMEOUT, slow, wait_until, write_files


@pytest.fixture(scope="module")
def secure(module_farm):
    """So patient that only a limit on numbers can explain a refusal."""
    secure = SecureFarm(module_farm, "--patience-ms", "3600000")
    secure.join("box")
    return secure


def still_builds(secure, name):
    folder = write_files(secure.farm.work / name, {"a.c": f"int {name};\n"})
    user = secure.user(secure.token("submit"))
    return secure.farm.run("gcc -c a.c", folder, user, flags=["--require-farm"]).report["steps"][
        "ran"
    ]


def is_closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(4096):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


def dial(stack, port, source="127.0.0.1"):
    return stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT, (source, 0)))


def test_messages_that_are_too_large_or_malformed(secure):
    with secure.connect(secure.token("untrusted")) as link:
        call = link.call("Submit", bytes((4 << 20) + 1))
        assert call.status() == EXHAUSTED and "4194304" in call.text
        call = link.call("Submit", b"\x0a\x7f")
        assert call.status() == INVALID and "not a valid" in call.text
        assert link.open("Submit").send(b"\0\0\0").status() != OK
        bomb = gzip.compress(bytes(64 << 20))
        call = link.open("Submit", grpc_encoding="gzip")
        assert call.send(struct.pack(">BI", 1, len(bomb)) + bomb).status() == UNIMPLEMENTED
        assert link.call("GetInfo").status() == OK
        assert link.open("GetInfo", padding="x" * 9000).status() == EXHAUSTED
    assert still_builds(secure, "malformed")


@pytest.mark.skipif(not os.environ.get("FARM_TEST_FLOOD"), reason="needs 1.3 GB: FARM_TEST_FLOOD=1")
def test_an_endless_message_is_cut_off(secure):
    with secure.connect(secure.token("untrusted")) as link:
        call = link.open("Submit").send(struct.pack(">BI", 0, (1 << 31) - 1), last=False)
        for _ in range(1200):
            call.send(bytes(1 << 20), last=False)
        assert call.code == "reset"
    assert still_builds(secure, "endless")


def test_what_is_no_tls_is_hung_up_on_without_a_line_in_the_log(secure):
    log = secure.farm.root / "coordinator.log"
    before = log.read_text()
    with contextlib.ExitStack() as stack:
        for port in (secure.port, secure.index_port):
            plain = dial(stack, port)
            plain.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            wait_until(lambda plain=plain: is_closed(plain), "the hang-up")
    assert log.read_text() == before


@slow
def test_one_token_holds_only_so_many_calls_and_bytes(secure):
    with secure.connect(secure.token("untrusted")) as link:
        for _ in range(4096 // 256):
            assert all(call.reply() for call in [link.call("Hold") for _ in range(256)])
        call = link.call("GetInfo")
        assert call.status() == EXHAUSTED and "4096 calls" in call.text
        assert still_builds(secure, "calls")
    with secure.connect(secure.token("untrusted")) as link:
        request = {1: bytes((4 << 20) - 5)}
        assert all(link.call("Hold", request).reply() is not None for _ in range(63))
        call = link.call("Hold", request)
        assert call.status() == EXHAUSTED and "256 MiB" in call.text
        assert still_builds(secure, "bytes")


def test_replies_that_nobody_reads_count_too(secure):
    blob = bytes(3 << 20)
    digest = {1: sha256(blob), 2: len(blob)}
    with secure.connect(secure.token("submit")) as link:
        assert link.call("BatchUpdateBlobs", {2: {1: digest, 2: blob}}).status() == OK
    with Connection(secure.port, secure.authority, secure.token("read"), window=0) as deaf:
        calls = [deaf.call("BatchReadBlobs", {2: digest}) for _ in range(100)]
        while sum(call.code is not None for call in calls) < 100 - 256 // 3:
            deaf.take_frame()
        assert {call.code for call in calls} == {None, EXHAUSTED}


@pytest.mark.parametrize(("port", "limit"), [("port", 64), ("index_port", 256)])
def test_a_flood_of_connections_is_cut_down(secure, port, limit):
    with contextlib.ExitStack() as stack:
        flood = [dial(stack, getattr(secure, port), "127.0.0.2") for _ in range(limit + 100)]
        wait_until(lambda: sum(map(is_closed, flood)) == 100, "the excess to be dropped")
        assert still_builds(secure, port)
        assert secure.get("/simple/", secure.token("read")).status == 200
        assert sum(map(is_closed, flood)) == 100


def test_silent_and_slow_clients_are_dropped_and_members_stay(farm):
    secure = SecureFarm(farm, "--patience-ms", "1000")
    token = secure.token("untrusted")
    context = ssl.create_default_context(cafile=secure.authority)
    with contextlib.ExitStack() as stack:
        member = stack.enter_context(secure.connect(token))
        held = member.call("Hold")
        stalled = [
            member.open("Submit"),
            member.open("Submit").send(b"\0\0\0\1\0half", False),
            member.call("Write", {1: f"uploads/x/blobs/{'0' * 64}/9", 10: "part"}, last=False),
        ]
        stranger = stack.enter_context(secure.connect())
        stranger.call("GetInfo").status()
        silent = [dial(stack, secure.port), dial(stack, secure.index_port), stranger.socket]
        slow = context.wrap_socket(dial(stack, secure.index_port), server_hostname="localhost")
        with slow, pytest.raises(OSError):
            slow.sendall(b"GET /simple/ HTTP/1.1\r\nPadding: ")
            wait_until(lambda: not slow.send(b"x"), "the slow request to be cut off", 60)
        wait_until(lambda: all(map(is_closed, silent)), "the silent ones to be dropped")
        for call in stalled:
            assert call.status() == UNAVAILABLE and "within 6.0 s" in call.text
        assert member.call("GetInfo").status() == OK and held.code is None


def test_a_flood_cannot_use_up_the_descriptors(farm):
    farm.launcher = ["prlimit", "--nofile=256"]
    secure = SecureFarm(farm)
    farm.launcher = []
    secure.join("box")
    with secure.connect(secure.token("submit")) as member, contextlib.ExitStack() as stack:
        assert member.call("GetInfo").status() == OK
        flood = [dial(stack, secure.port) for _ in range(400)]
        wait_until(lambda: sum(map(is_closed, flood)) >= 400 - 64, "the excess to be dropped")
        assert member.call("GetInfo").status() == OK
    assert still_builds(secure, "descriptors")


def test_a_member_stays_on_ipv6(farm):
    with socket.socket(socket.AF_INET6) as probe:
        try:
            probe.bind(("::1", 0))
        except OSError:
            pytest.skip("there is no IPv6 on loopback")
        port = probe.getsockname()[1]
    farm.start_coordinator("--listen", f"tls:[::1]:{port}", "--patience-ms", "2000")
    farm.start_worker("--join", farm.ctl("token", "create").stdout, name="box")
    with socket.create_connection(("::1", port)) as stranger:
        wait_until(lambda: is_closed(stranger), "the stranger to be dropped")
    assert "left" not in (farm.root / "coordinator.log").read_text()
    assert farm.info()["workers"] == 1
