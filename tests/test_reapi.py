"""The coordinator as other programs' REAPI server, over TLS, with a real worker."""

import json
import os
import signal
import subprocess

import pytest
from reapi_client import Client, Code, digest, re, refusal, response_of, stage_of, stream
from secure_farm import SecureFarm

from harness import send_signal, wait_until

# isort: split
from buildgrid._protos.google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc

STAGE = re.ExecutionStage
RANDOM = "head -c 16 /dev/urandom"


@pytest.fixture(scope="module")
def secure(module_farm):
    secure = SecureFarm(module_farm, "--lease-ms", 1500)
    secure.join("box", "--slots", 4, "--memory", "64G")
    return secure


def client_of(secure, role, *flags):
    return Client(secure.port, secure.authority, secure.token(role, *flags))


@pytest.fixture(scope="module")
def client(secure):
    return client_of(secure, "submit")


def sleepers(farm, seconds):
    return [pid for pid, line in farm.processes().items() if line.strip() == f"sleep {seconds}"]


def start_sleeping(farm, client, seconds):
    operations = client.start(client.action(f"sleep {seconds}; echo woken"))
    name = next(
        operation.name for operation in operations if stage_of(operation) == STAGE.EXECUTING
    )
    wait_until(lambda: sleepers(farm, seconds), "the action to start")
    return operations, name


def test_capabilities_follow_the_role(secure, client):
    found = client.capabilities.GetCapabilities(re.GetCapabilitiesRequest())
    assert (found.low_api_version.major, found.low_api_version.minor) == (2, 0)
    assert found.execution_capabilities.exec_enabled
    assert found.cache_capabilities.action_cache_update_capabilities.update_enabled
    assert list(found.cache_capabilities.supported_compressors) == [re.Compressor.ZSTD]
    found = client_of(secure, "read").capabilities.GetCapabilities(re.GetCapabilitiesRequest())
    assert not found.execution_capabilities.exec_enabled
    assert not found.cache_capabilities.action_cache_update_capabilities.update_enabled


def test_health_needs_no_token(secure, client):
    health = health_pb2_grpc.HealthStub(Client(secure.port, secure.authority).channel)
    ask, answer = health_pb2.HealthCheckRequest, health_pb2.HealthCheckResponse
    for service in ["", "build.bazel.remote.execution.v2.Execution"]:
        assert health.Check(ask(service=service)).status == answer.SERVING
    assert refusal(health.Check, ask(service="build.bazel")).code() == Code.NOT_FOUND
    watch = health_pb2_grpc.HealthStub(client.channel).Watch(ask(service="no.Such"))
    assert next(watch).status == answer.SERVICE_UNKNOWN
    watch.cancel()


def test_an_action_gives_files_folders_and_symlinks_and_is_cached(client):
    script = """
        cat ../in/a >o/file; chmod +x o/file; ln -s file o/link; mkdir -p o/tree/{x,y}/z o/empty
        echo deep >o/tree/x/z/f; echo deep >o/tree/y/z/f; ln -s /x o/tree/l; echo out; echo err >&2
        echo changed >../in/a"""
    outputs = ["o/absent", "o/empty", "o/file", "o/link", "o/tree"]
    command = {"working_directory": "work", "output_paths": outputs}
    action = client.action(["bash", "-ec", script], {"in": {"a": "text"}, "work": {}}, command)
    assert client.look_up(action) is None
    operations = list(client.start(action))
    assert [stage_of(operations[i]) for i in (0, -1)] == [STAGE.QUEUED, STAGE.COMPLETED]
    response = response_of(operations)
    result = response.result
    assert (response.status.code, response.cached_result, result.exit_code) == (0, False, 0)
    assert [client.get(result.stdout_digest), client.get(result.stderr_digest)] == [
        b"out\n",
        b"err\n",
    ]
    [file], [link], [empty, full] = (
        result.output_files,
        result.output_symlinks,
        result.output_directories,
    )
    assert (file.path, file.is_executable, client.get(file.digest)) == ("o/file", True, b"text")
    assert (link.path, link.target) == ("o/link", "file")
    assert re.Tree.FromString(client.get(empty.tree_digest)) == re.Tree(root={})
    tree = re.Tree.FromString(client.get(full.tree_digest))
    assert digest(tree.root.SerializeToString()) == full.root_directory_digest
    assert [(s.name, s.target) for s in tree.root.symlinks] == [("l", "/x")]
    assert len(tree.children) == 2  # x and y are one message
    assert [client.get(f.digest) for child in tree.children for f in child.files] == [b"deep\n"]

    known = re.ActionResult.FromString(result.SerializeToString())
    known.DiscardUnknownFields()
    assert result.SerializeToString() == known.SerializeToString()
    again = client.run(action)
    assert again.cached_result and again.result == result == client.look_up(action)
    assert client.wait(operations[0].name) == response


def test_outputs_as_version_2_0_names_them(client):
    command = {"output_files": ["f", "l"], "output_directories": ["d"]}
    result = client.run(client.action("touch f; ln -s f l; mkdir d", command=command)).result
    found = [result.output_files, result.output_file_symlinks, result.output_directories]
    assert [[output.path for output in kind] for kind in found] == [["f"], ["l"], ["d"]]
    wrong = client.run(client.action("mkdir f", command=command))
    assert wrong.status.code == Code.FAILED_PRECONDITION.value[0]


def test_what_must_not_be_cached_or_looked_up(client):
    unkept, failing = client.action(RANDOM, do_not_cache=True), client.action(f"{RANDOM}; exit 3")
    for action, status in [(unkept, 0), (failing, 3)]:
        first, second = (client.run(action).result for _ in range(2))
        assert first.exit_code == status and first.stdout_digest != second.stdout_digest
        assert client.look_up(action) is None
    usual = client.action(RANDOM)
    first, fresh = client.run(usual).result, client.run(usual, skip_cache_lookup=True).result
    assert first.stdout_digest != fresh.stdout_digest == client.look_up(usual).stdout_digest


def test_a_bad_action_is_its_own_fault_and_not_the_workers(secure, client):
    late = client.run(client.action("echo so far; sleep 600", timeout={"nanos": 500_000_000}))
    assert late.status.code == Code.DEADLINE_EXCEEDED.value[0]
    absent = client.run(client.action(["no-such-program"])).result
    assert absent.exit_code == 127 and b"no-such-program" in client.get(absent.stderr_digest)
    for command in [{"output_paths": ["../x"]}, {"working_directory": "a"}]:
        response = client.run(client.action("true", {"a": "file"}, command))
        assert response.status.code == Code.INVALID_ARGUMENT.value[0]
    for complaint in ["echo | tee /dev/full", "echo 'cc1plus: out of memory allocating' >&2"]:
        assert client.run(client.action(f"{complaint}; exit 5")).result.exit_code == 5
    flood = client.run(client.action("head -c 100M /dev/zero")).result
    assert 64 << 20 <= flood.stdout_digest.size_bytes < 65 << 20
    [worker] = json.loads(secure.farm.ctl("workers", "--json").stdout)["workers"]
    assert worker["faults"] == 0 and worker["last_fault"] is None


def test_missing_blobs_are_named(client):
    gone = [digest(b"never sent %d" % i) for i in range(100)]
    actions = [(gone[0], 1), (client.action("true", command_digest=gone[0]), 1)]
    actions += [(client.action("true", input_root_digest=gone[0]), 1)]
    actions += [(client.action("true", {"d": {f"{i:02}": d for i, d in enumerate(gone)}}), 40)]
    for action, count in actions:
        error = refusal(client.run, action)
        assert error.code() == Code.FAILED_PRECONDITION
        status = status_pb2.Status.FromString(
            dict(error.trailing_metadata())["grpc-status-details-bin"]
        )
        failure = error_details_pb2.PreconditionFailure()
        assert status.details[0].Unpack(failure)
        expected = [("MISSING", f"blobs/{d.hash}/{d.size_bytes}") for d in gone[:count]]
        assert [(v.type, v.subject) for v in failure.violations] == expected


def test_invalid_requests(client):
    image = {"properties": [{"name": "container-image", "value": "docker://x"}]}
    bad = [client.put(b"\xff"), re.Digest(hash="x"), client.action([])]
    bad += [client.action("true", platform=image), client.action("true", None, {"platform": image})]
    bad += [client.action("true", timeout={"seconds": 10**6}), client.action("true", {"..": "x"})]
    for action in bad:
        assert refusal(client.run, action).code() == Code.INVALID_ARGUMENT
    other = {"digest_function": re.DigestFunction.BLAKE3}
    assert refusal(client.run, client.action("true"), **other).code() == Code.INVALID_ARGUMENT
    request = re.FindMissingBlobsRequest(**other)
    assert refusal(client.cas.FindMissingBlobs, request).code() == Code.INVALID_ARGUMENT
    assert refusal(client.wait, "operations/none").code() == Code.NOT_FOUND
    assert refusal(client.get, digest(b"never sent")).code() == Code.NOT_FOUND


def test_operations_without_a_client_or_a_worker(secure, client):
    farm = secure.farm
    arm = client.start(
        client.action("true", platform={"properties": [{"name": "ISA", "value": "arm-a64"}]})
    )
    left, _ = start_sleeping(farm, client, 701)
    left.cancel()
    broken, name = start_sleeping(farm, client, 702)
    broken.cancel()
    assert refusal(client_of(secure, "untrusted").wait, name).code() == Code.NOT_FOUND
    waiting = client.execution.WaitExecution(re.WaitExecutionRequest(name=name))
    assert stage_of(next(waiting)) == STAGE.EXECUTING
    wait_until(lambda: not sleepers(farm, 701), "the abandoned action to be stopped")
    send_signal(*sleepers(farm, 702), signal.SIGTERM)
    assert client.get(response_of(waiting).result.stdout_digest) == b"woken\n"
    if os.uname().machine == "x86_64":
        assert "no aarch64 worker" in response_of(arm).status.message


def test_a_tokens_actions_are_a_build_that_can_be_cancelled(secure):
    client = client_of(secure, "submit", "--name", "laptop")
    operations, _ = start_sleeping(secure.farm, client, 703)
    build = secure.farm.info()["builds"][0]
    assert build["name"] == "REAPI actions of laptop"
    secure.farm.ctl("cancel", build["id"])
    assert response_of(operations).status.code == Code.CANCELLED.value[0]
    assert client.run(client.action("true")).result.exit_code == 0
    assert secure.farm.ctl("watch", build["id"], check=False).returncode != 0
    assert not sleepers(secure.farm, 703)
    secure.farm.ctl("watch", build["id"] + 1)


def test_a_claim_stays_in_its_scope_and_is_never_run_on(secure, client):
    stranger, other = client_of(secure, "untrusted"), client_of(secure, "untrusted")
    action = client.action("echo true")
    stranger.claim(action, stdout_raw=b"stranger's")
    assert stranger.look_up(action).stdout_raw == b"stranger's"
    assert client.look_up(action) is other.look_up(action) is None
    client.claim(action, stdout_raw=b"trusted")
    assert other.look_up(action) is None  # a digest alone proves nothing
    message = re.Action.FromString(client.get(action))
    for blob in (action, message.command_digest):
        other.put(client.get(blob))
        stranger.put(client.get(blob))
    assert other.look_up(action).stdout_raw == b"trusted"
    assert client.get(stranger.run(action).result.stdout_digest) == b"true\n"
    assert client.get(client.look_up(action).stdout_digest) == b"true\n"

    action = stranger.action(f"{RANDOM} # theirs")
    first = client.run(action).result.stdout_digest
    assert stranger.run(action, skip_cache_lookup=True).result.stdout_digest != first
    assert client.look_up(action).stdout_digest == first


def test_a_result_counts_only_with_all_of_its_folders_files(farm, other_farm):
    farm.start_coordinator()
    client, data = Client(farm.port), os.urandom(200_000)
    tree = client.put(re.Tree(root={"files": [{"name": "f", "digest": digest(data)}]}))
    action, result = digest(b"action"), {"output_directories": [{"path": "d", "tree_digest": tree}]}
    assert refusal(client.claim, action, **result).code() == Code.FAILED_PRECONDITION
    client.put(data)
    assert client.claim(action, **result) == client.look_up(action) == re.ActionResult(**result)

    farm.ctl("cache", "export", farm.root / "archive")
    other_farm.start_coordinator()
    other_farm.ctl("cache", "import", farm.root / "archive")
    assert Client(other_farm.port).look_up(action) == re.ActionResult(**result)
    next((farm.home / "coordinator/store/blobs").glob(f"*/{digest(data).hash}")).unlink()
    assert client.look_up(action) is None


def test_a_claim_of_a_vast_folder_is_refused(client):
    folder = client.folder({"f": "x"})
    for _ in range(3):
        folder = client.put(
            re.Directory(directories=[{"name": f"{i:02}", "digest": folder} for i in range(30)])
        )
    one = [{"path": "d", "root_directory_digest": folder}]
    assert client.claim(digest(b"large"), output_directories=one)
    error = refusal(client.claim, digest(b"vast"), output_directories=one * 10_000)
    assert error.code() == Code.INVALID_ARGUMENT and "200000" in error.details()


def test_get_tree_gives_each_folder_once_in_pages(client):
    absent = {"name": "absent", "digest": digest(b"never sent")}
    inner = client.folder({f"d{i}": {"same": {"f": ""}, "n": str(i)} for i in range(5)})
    root = client.put(re.Directory(directories=[absent, {"name": "inner", "digest": inner}]))

    def pages(**more):
        return list(client.cas.GetTree(re.GetTreeRequest(**{"root_digest": root} | more)))

    [whole], small = pages(), pages(page_size=3)
    assert [len(page.directories) for page in [whole, *small]] == [8, 3, 3, 2]
    assert [folder for page in small for folder in page.directories] == list(whole.directories)
    assert pages(page_size=3, page_token=small[0].next_page_token) == small[1:]
    assert refusal(pages, root_digest=absent["digest"]).code() == Code.NOT_FOUND


@pytest.mark.parametrize("size", [1000, 3_000_000])
def test_a_stream_is_resumed_in_zstd_and_read_in_ranges(client, size):
    data = os.urandom(size)
    blob = digest(data)
    name = f"main/uploads/{size}/compressed-blobs/zstd/{blob.hash}/{size}"

    def write(offset, part, last):
        packed = subprocess.check_output(["zstd"], input=part)
        request = stream.WriteRequest(resource_name=name, write_offset=offset, data=packed)
        request.finish_write = last
        return client.streams.Write(iter([request]))

    refusal(write, 0, data[: size * 2 // 3], False)
    status = client.streams.QueryWriteStatus(stream.QueryWriteStatusRequest(resource_name=name))
    assert not status.complete and (status.committed_size > 0 or size < 1 << 20)
    write(status.committed_size, data[status.committed_size :], True)
    assert client.get(blob) == data
    assert client.get(blob, read_offset=10, read_limit=20) == data[10:30]
    assert client.get(blob, read_offset=size) == b""
    assert refusal(client.get, blob, read_offset=size + 1).code() == Code.OUT_OF_RANGE


def test_a_coordinator_that_stops_ends_its_operations(farm):
    coordinator = farm.start_coordinator()
    farm.start_worker()
    operations, _ = start_sleeping(farm, Client(farm.port), 704)
    coordinator.terminate()
    assert coordinator.wait() == 0
    operations.cancel()
    wait_until(lambda: not sleepers(farm, 704), "the action to be stopped")
