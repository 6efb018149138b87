"""A REAPI client on grpcio and the protocol's official messages, so it shares nothing with ours."""

import hashlib
import os
import uuid

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # its handlers would run around every subprocess

import grpc
import pytest
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as re
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2_grpc as stubs
from buildgrid._protos.google.bytestream import bytestream_pb2 as stream
from buildgrid._protos.google.bytestream import bytestream_pb2_grpc as stream_stubs

Code = grpc.StatusCode


def digest(data):
    return re.Digest(hash=hashlib.sha256(data).hexdigest(), size_bytes=len(data))


def refusal(call, *args, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **options)
    return caught.value


def response_of(operations):
    *_, last = operations
    response = re.ExecuteResponse()
    assert last.done and last.response.Unpack(response)
    return response


def stage_of(operation):
    metadata = re.ExecuteOperationMetadata()
    assert operation.metadata.Unpack(metadata)
    return metadata.stage


class Client:
    def __init__(self, port, authority=None, token=None):
        options = [("grpc.enable_http_proxy", 0)]
        if authority:
            credentials = grpc.ssl_channel_credentials(authority.read_bytes())
            if token:
                proof = grpc.access_token_call_credentials(token)
                credentials = grpc.composite_channel_credentials(credentials, proof)
            self.channel = grpc.secure_channel(f"127.0.0.1:{port}", credentials, options)
        else:
            self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)
        self.cas = stubs.ContentAddressableStorageStub(self.channel)
        self.cache = stubs.ActionCacheStub(self.channel)
        self.execution = stubs.ExecutionStub(self.channel)
        self.capabilities = stubs.CapabilitiesStub(self.channel)
        self.streams = stream_stubs.ByteStreamStub(self.channel)

    def put(self, data):
        """Bytes, or a message."""
        data = data if isinstance(data, bytes) else data.SerializeToString()
        request = re.BatchUpdateBlobsRequest(requests=[{"digest": digest(data), "data": data}])
        assert self.cas.BatchUpdateBlobs(request).responses[0].status.code == 0
        return digest(data)

    def get(self, blob, **range):
        name = f"any/instance/blobs/{blob.hash}/{blob.size_bytes}"
        pieces = self.streams.Read(stream.ReadRequest(resource_name=name, **range))
        return b"".join(piece.data for piece in pieces)

    def folder(self, files):
        """Of {name: text, a Digest, or such a dict}."""
        folder = re.Directory()
        for name, value in sorted(files.items()):
            if isinstance(value, dict):
                folder.directories.add(name=name, digest=self.folder(value))
            else:
                blob = self.put(value.encode()) if isinstance(value, str) else value
                folder.files.add(name=name, digest=blob)
        return self.put(folder)

    def action(self, script, inputs=None, command=None, **more):
        """A new one. `script` is a line of shell, or a list of words."""
        words = ["sh", "-c", script] if isinstance(script, str) else script
        path = [{"name": "PATH", "value": "/usr/bin:/bin"}]
        command = re.Command(arguments=words, environment_variables=path, **command or {})
        root = self.folder(inputs or {})
        parts = {"command_digest": self.put(command), "input_root_digest": root}
        return self.put(re.Action(**parts | more, salt=uuid.uuid4().bytes))

    def start(self, action, **more):
        return self.execution.Execute(re.ExecuteRequest(action_digest=action, **more))

    def run(self, action, **more):
        return response_of(self.start(action, **more))

    def wait(self, name):
        return response_of(self.execution.WaitExecution(re.WaitExecutionRequest(name=name)))

    def look_up(self, action):
        try:
            return self.cache.GetActionResult(re.GetActionResultRequest(action_digest=action))
        except grpc.RpcError as error:
            assert error.code() == Code.NOT_FOUND
            return None

    def claim(self, action, **result):
        request = re.UpdateActionResultRequest(action_digest=action, action_result=result)
        return self.cache.UpdateActionResult(request)
