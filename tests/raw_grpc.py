"""Just enough HTTP/2 and protobuf to call a coordinator in ways that farmctl never would."""

import contextlib
import re
import socket
import ssl
import struct
from urllib.parse import unquote

from harness import ROOT, TIMEOUT

DATA, HEADERS, RESET, SETTINGS, PING, WINDOW = 0, 1, 3, 4, 6, 8
OK, INVALID, NOT_FOUND, DENIED, EXHAUSTED, PRECONDITION = 0, 3, 5, 7, 8, 9
UNIMPLEMENTED, UNAVAILABLE, UNAUTHENTICATED = 12, 14, 16
FRAME = 16384


def declared_methods():
    """{name: path} of every method of every service in proto/."""
    found = {}
    for path in (ROOT / "proto").glob("*.proto"):
        text = re.sub(r"//.*", "", path.read_text())
        package = re.search(r"package ([\w.]+);", text)[1]
        for service, body in re.findall(r"^service (\w+) \{(.*?)^\}", text, re.M | re.S):
            for name in re.findall(r"rpc\s+(\w+)", body):
                key = f"{service}.{name}" if service == "Health" else name
                assert key not in found
                found[key] = f"/{package}.{service}/{name}"
    return found


METHODS = declared_methods()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(data, at):
    number = shift = 0
    while data[at] & 128:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def pack(fields):
    """A message from {number: int, str, bytes or such a dict}."""
    out = b""
    for number, value in fields.items():
        if isinstance(value, int):
            out += varint(number << 3) + varint(value)
            continue
        data = pack(value) if isinstance(value, dict) else value
        data = data.encode() if isinstance(data, str) else data
        out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def unpack(data):
    """{number: int or bytes}, with the first of a repeated field."""
    fields, at = {}, 0
    while at < len(data):
        key, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields.setdefault(key >> 3, value)
    return fields


def literal(text):
    size = len(text)
    return (bytes([size]) if size < 127 else b"\x7f" + varint(size - 127)) + text.encode()


class Call:
    def __init__(self, connection, number):
        self.connection, self.number = connection, number
        self.window, self.data, self.text, self.code = connection.first_window, b"", "", None

    def send(self, data, last=True):
        """Raw bytes, as far as the server takes them."""
        link = self.connection
        for at in range(0, len(data), FRAME):
            part = data[at : at + FRAME]
            while self.code is None and min(self.window, link.window) < len(part):
                link.take_frame()
            if self.code is not None:
                break
            self.window -= len(part)
            link.window -= len(part)
            link.put(DATA, last and at + FRAME >= len(data), self.number, part)
        return self

    def reply(self):
        """The next message, or None once the call has ended."""
        while len(self.data) < 5 + int.from_bytes(self.data[1:5], "big"):
            if self.code is not None:
                return None
            self.connection.take_frame()
        end = 5 + int.from_bytes(self.data[1:5], "big")
        message, self.data = self.data[5:end], self.data[end:]
        return unpack(message)

    def status(self):
        while self.code is None:
            self.connection.take_frame()
        return self.code

    def take_headers(self, block):
        """gRPC sends both as literals, since we keep no table."""
        if found := re.search(rb"grpc-status([\x01\x02])(\d+)", block):
            self.code = int(found[2][: found[1][0]])
            self.text = unquote(block.partition(b"grpc-message")[2].decode("latin-1"))


class Connection(contextlib.AbstractContextManager):
    """With TLS if given the authority's file. `identity` is that folder of a worker's home."""

    def __init__(self, port, authority=None, token=None, identity=None, window=1 << 30):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if authority:
            context = ssl.create_default_context(cafile=authority)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            context.set_alpn_protocols(["h2"])
            if identity:
                context.load_cert_chain(identity / "certificate.pem", identity / "key.pem")
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self.file = self.socket.makefile("rb")
        self.token, self.calls = token, {}
        self.window = self.first_window = 65535
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.put(SETTINGS, 0, 0, struct.pack(">HIHI", 1, 0, 4, window))
        self.put(WINDOW, 0, 0, struct.pack(">I", 1 << 30))

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def put(self, kind, flags, stream, body):
        head = len(body).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream)
        self.socket.sendall(head + body)

    def take_settings(self, body):
        for name, value in struct.iter_unpack(">HI", body):
            if name == 4:
                for call in self.calls.values():
                    call.window += value - self.first_window
                self.first_window = value
        self.put(SETTINGS, 1, 0, b"")

    def take_frame(self):
        head = self.file.read(9)
        if len(head) < 9:
            raise ConnectionResetError("the server closed the connection")
        kind, flags, stream = struct.unpack(">BBI", head[3:])
        body = self.file.read(int.from_bytes(head[:3], "big"))
        call = self.calls.get(stream)
        if kind == DATA:
            call.data += body
        elif kind == HEADERS:
            call.take_headers(body)
        elif kind == RESET and call.code is None:
            call.code = "reset"
        elif kind == SETTINGS and not flags:
            self.take_settings(body)
        elif kind == PING and not flags:
            self.put(PING, 1, 0, body)
        elif kind == WINDOW:
            (call or self).window += int.from_bytes(body, "big")

    def open(self, method, **more):
        """A call that has sent only its headers."""
        headers = {":method": "POST", ":scheme": "https", ":path": METHODS.get(method, method)}
        headers |= {":authority": "localhost", "content-type": "application/grpc", "te": "trailers"}
        headers |= {"authorization": f"Bearer {self.token}"} if self.token else {}
        headers |= {name.replace("_", "-"): value for name, value in more.items()}
        number = 2 * len(self.calls) + 1
        block = b"".join(b"\0" + literal(name) + literal(value) for name, value in headers.items())
        self.put(HEADERS, 4, number, block)
        self.calls[number] = Call(self, number)
        return self.calls[number]

    def call(self, method, request=b"", last=True):
        data = pack(request) if isinstance(request, dict) else request
        return self.open(method).send(struct.pack(">BI", 0, len(data)) + data, last)
