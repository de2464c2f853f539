"""A loopback relay in front of the test server, so that a test can take the server away."""

import select
import socket
import threading
from contextlib import suppress

from sqlalchemy import make_url


class Relay:
    """`state` is `up`, `down` (connections are closed) or `stalled` (they stay open and silent)."""

    def __init__(self, url):
        self._target = make_url(url)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = self._target.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        self.state = "up"
        self._peers = {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._relay)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        self._thread.join()
        for end in [self._listener, *self._peers]:
            end.close()

    def _relay(self):
        while not self._done.is_set():
            readable = select.select([self._listener, *self._peers], [], [], 0.01)[0]
            if self.state == "stalled":
                self._done.wait(0.01)
                continue
            for end in readable:
                if end is self._listener:
                    self._accept()
                elif end in self._peers:
                    self._forward(end)

    def _accept(self):
        client = self._listener.accept()[0]
        server = socket.create_connection((self._target.host, self._target.port))
        self._peers |= {client: server, server: client}

    def _forward(self, end):
        with suppress(OSError):
            if self.state == "up" and (data := end.recv(65536)):
                return self._peers[end].sendall(data)
        other = self._peers.pop(end)
        self._peers.pop(other).close()
        return other.close()
