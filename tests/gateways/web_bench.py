"""A gateway in a thread, with the test as its supervisor and as its session."""

import asyncio
import http.client
import socket
import threading

from fumehood.gateways.link import GatewayConfig, Link, Peer
from fumehood.protocol.envelope import decode, encode
from tests.lab import wait_for
from tests.machine import PATIENCE


class Bench:
    def __init__(self, serve, policy, **environment):
        self.fetches, self.denials, self.can_log = [], [], True
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        self._ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        theirs.setblocking(False)

        async def run():
            link = Link(theirs, GatewayConfig("session", 0, policy, environment, 0))
            link.admit = lambda connection: Peer()
            listening = asyncio.create_task(link.listen())
            with theirs:
                await serve(listener, link=link)
                listening.cancel()
                await asyncio.wait([listening])

        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (lambda: asyncio.run(run()), self._supervise)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ours.send(encode({"kind": "ending"}))
        for thread in self._threads:
            thread.join(PATIENCE)
            assert not thread.is_alive()
        self._ours.close()

    def _supervise(self):
        while data := self._ours.recv(1 << 17):
            message, _ = decode(data)
            if message["kind"] == "deny":
                self.denials.append(tuple(message["denial"]))
            elif self.can_log:
                self.fetches.append(
                    {name: value for name, value in message["event"].items() if name != "kind"}
                )
            self._ours.send(encode({"kind": "reply", "ticket": message["ticket"], "is_logged": self.can_log}))

    def connect(self):
        return socket.create_connection(self.address, PATIENCE)

    def client(self):
        return http.client.HTTPConnection(*self.address, timeout=PATIENCE)

    def send(self, text):
        """All that comes back, after the client has closed its half."""
        with self.connect() as connection, connection.makefile("rb") as answer:
            connection.sendall(text.encode("latin-1"))
            connection.shutdown(socket.SHUT_WR)
            return answer.read().decode("latin-1")

    def ask(self, line, *headers):
        return self.send("\r\n".join((f"{line} HTTP/1.1", "Host: any", *headers, "", "")))

    def ended(self):
        """The entries of the fetches' ends, once each has one."""

        def ends():
            return [each for each in self.fetches if each["outcome"] != "opened"]

        wait_for(lambda: 2 * len(ends()) == len(self.fetches), "each fetch to end")
        return ends()


def status_of(answer):
    return int(answer.split()[1])
