"""A real S3 server on loopback: the SeaweedFS that `./dev test` installs."""

import contextlib
import json
import socket
import subprocess

import pytest
from releases import get
from toolkits import HOME

from harness import TIMEOUT, wait_until

WEED = HOME / "seaweedfs/bin/weed"
KEY_ID, READER_ID, KEY = "madeUpKeyId", "madeUpReaderId", "madeUp/Secret+Key"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def put(url, data=b""):
    """A signed PUT that does not go through our code. Whether it succeeded."""
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{KEY}"]
    headers = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Type: text/plain"]
    command = ["curl", "-qfs", "--noproxy", "*", "-X", "PUT", *signing, *headers, url]
    command += ["--data-binary", "@-"]
    data = data.encode() if isinstance(data, str) else data
    return subprocess.run(command, input=data, capture_output=True, timeout=TIMEOUT).returncode == 0


@contextlib.contextmanager
def seaweed(folder):
    """Its URL. It has the bucket `wheels`, which anybody may read."""
    if not WEED.exists():
        pytest.skip(f"there is no SeaweedFS in {HOME}; ./dev test says why")
    owner = {"name": "owner", "credentials": [{"accessKey": KEY_ID, "secretKey": KEY}]}
    identities = [
        owner | {"actions": ["Admin", "Read", "Write", "List"]},
        {
            "name": "reader",
            "credentials": [{"accessKey": READER_ID, "secretKey": KEY}],
            "actions": ["Read"],
        },
        {"name": "anonymous", "actions": ["Read"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"{part}.port{kind}"
        for part in ["master", "volume", "filer", "s3"]
        for kind in ["", ".grpc"]
    ]
    flags = dict(zip(names, free_ports(len(names)), strict=True)) | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 100,
        "volume.minFreeSpace": "1MiB",
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
        "s3.config": "s3.json",
    }
    command = [WEED, "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    url, log = f"http://127.0.0.1:{flags['s3.port']}", folder / "log"
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=folder, env={}, stdout=file, stderr=file)

    def succeeds(*request):
        assert server.poll() is None, log.read_text()
        return put(*request)

    try:
        wait_until(lambda: succeeds(f"{url}/wheels"), "SeaweedFS to make a bucket")
        wait_until(lambda: succeeds(f"{url}/wheels/probe", "x"), "SeaweedFS to store a file")
        assert get(f"{url}/wheels/probe")[2] == b"x"
        yield url
    finally:
        server.kill()
        server.wait()
