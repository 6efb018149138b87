"""A TCP relay on loopback that counts, cuts and holds back what passes through it."""

import contextlib
import socket
import threading


class Relay:
    """Directions are "up" (to `port`) and "down". `seen` has all that each has carried."""

    def __init__(self, port):
        self.port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.seen = {"up": bytearray(), "down": bytearray()}
        self.watch = lambda direction, data: None  # called before each piece goes on
        self.flowing = threading.Event()  # while it is clear, everything waits
        self.flowing.set()
        self.sockets = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                caller = self.listener.accept()[0]
                callee = socket.socket()
                self.sockets += [caller, callee]
                callee.connect_ex(("127.0.0.1", self.port))
                for way in [("up", caller, callee), ("down", callee, caller)]:
                    way[2].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=way, daemon=True).start()

    def carry(self, direction, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.watch(direction, data)
                self.flowing.wait()
                sink.sendall(data)
                self.seen[direction] += data
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        """Breaks the connections that exist now."""
        for end in self.sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def at(self, direction, count, action):
        """Calls `action` once, when that many bytes have gone that way."""
        actions = [action]

        def watch(way, _):
            if way == direction and len(self.seen[way]) >= count and actions:
                actions.pop()()

        self.watch = watch

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sockets.append(self.listener)
        self.cut()
        self.flowing.set()
        for end in self.sockets:
            end.close()
