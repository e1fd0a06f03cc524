"""A TCP relay on loopback that can go silent, as a link does when a cable is pulled further along."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, endpoint):
        self._target, self._listener = (
            ("127.0.0.1", int(endpoint.rpartition(":")[2])),
            socket.create_server(("127.0.0.1", 0)),
        )
        self.endpoint, self.dead = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}", False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while self._listener.fileno() >= 0:
            with contextlib.suppress(OSError):
                ends, broken = (self._listener.accept()[0], socket.create_connection(self._target)), threading.Event()
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=(*pair, broken), daemon=True).start()

    def _carry(self, source, target, broken):
        """A connection that has lost anything never carries again, and nobody is told."""
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                if self.dead:
                    broken.set()
                if not broken.is_set():
                    target.sendall(data)
        if not broken.is_set():
            with contextlib.suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.close()
